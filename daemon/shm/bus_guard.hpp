#pragma once

namespace convene::daemon {

/// Lets the process outlive a mapped file that is truncated under it: from then on, the lost pages are
/// private and read as zeros. No thread may block SIGBUS.
void survive_truncation();

}  // namespace convene::daemon
