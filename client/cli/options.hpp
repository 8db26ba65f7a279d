#pragma once

#include "client/cli/quantities.hpp"
#include "client/cli/verb.hpp"

namespace convene::cli {

/// An option whose value `parse` reads into a field of the Request.
template <auto field, auto parse>
constexpr Option valued(const char* name, const char* value, const char* help, char letter = 0) {
  return {name, value, help,
          [](Request& request, std::string_view option, std::string_view text) {
            request.*field = parse(option, text);
          },
          letter};
}

template <auto field>
constexpr Option duration(const char* name, const char* help) {
  return valued<field, parse_duration>(name, "D", help);
}

template <bool Request::*field>
constexpr Option flag(const char* name, const char* help, char letter = 0) {
  return {name, nullptr, help,
          [](Request& request, std::string_view, std::string_view) { request.*field = true; }, letter};
}

/// For `valued`, beside those of quantities.hpp.
std::string not_empty(std::string_view option, std::string_view text);
template <std::int64_t least>
std::int64_t at_least(std::string_view option, std::string_view text) {
  return parse_at_least(option, text, least);
}

/// The options that every verb takes: for any object, and for working through a daemon.
std::span<const Option> general_options();
std::span<const Option> server_options();

/// Those that several verbs take. An option of one verb is defined beside it.
extern const Option timeout_option, label_option, member_option, grace_option, leftovers_option,
    linger_option;

}  // namespace convene::cli
