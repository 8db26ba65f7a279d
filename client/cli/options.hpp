#pragma once

#include "client/cli/verb.hpp"

namespace convene::cli {

/// The options that every verb takes: for any object, and for working through a daemon.
std::span<const Option> general_options();
std::span<const Option> server_options();

/// Returns the value, or throws `invalid_argument`.
const std::string& not_empty(const std::string& option, const std::string& value);

/// Those that several verbs take. An option of one verb is defined beside it.
extern const Option timeout_option, label_option, member_option, grace_option, leftovers_option,
    linger_option;

}  // namespace convene::cli
