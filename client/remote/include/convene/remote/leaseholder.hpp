#pragma once

#include <convene/export.hpp>
#include <convene/options.hpp>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

namespace convene::remote {

struct Lease;

/// Holds something under a lease, which a background thread renews. If the process dies, or is cut off for
/// `Options::ttl`, the lease is lost. A holder may outlive its object's handle and move between threads. A
/// forked child's copy does nothing.
class CONVENE_API Leaseholder {
 public:
  Leaseholder(const Leaseholder&) = delete;
  Leaseholder& operator=(const Leaseholder&) = delete;

  /// Stops when the lease is lost: the daemon said so, or has confirmed nothing for a whole `ttl` by this
  /// process's own clock. The holder should then stop working. Callbacks run on the thread that renews the
  /// other leases, so keep them short. The token of a lease that was ended in time never stops.
  [[nodiscard]] std::stop_token lost() const;

  /// When the lease runs out unless it is renewed, on the steady clock. The daemon counts it as run out no
  /// sooner. In the past once the holder has ended it.
  [[nodiscard]] detail::Deadline held_until() const;

 protected:
  Leaseholder() = default;
  explicit Leaseholder(std::shared_ptr<Lease> lease) : lease_(std::move(lease)) {}
  Leaseholder(Leaseholder&&) noexcept = default;
  Leaseholder& operator=(Leaseholder&& other) noexcept;
  ~Leaseholder() { abandon(); }

  /// Ends the lease, as a failure unless `error` is empty. Later calls do nothing.
  void finish(const std::string& error);
  /// Ends it as a failure, with the reason cut to size.
  void finish_failed(std::string_view reason);
  /// Ends it as a failure, and reports no error.
  void abandon() noexcept;

  std::shared_ptr<Lease> lease_;  ///< Null once ended.
};

}  // namespace convene::remote
