#pragma once

// Numbers, durations and commands, as people type and read them.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace convene::cli {

/// These throw `invalid_argument`, naming `option` and the cause.
std::int64_t parse_count(std::string_view option, std::string_view text);
std::int64_t parse_at_least(std::string_view option, std::string_view text, std::int64_t least);
/// Such as 4096, 64K or 16MiB, in powers of 1024.
std::int64_t parse_bytes(std::string_view option, std::string_view text);
std::chrono::nanoseconds parse_duration(std::string_view option, std::string_view text);

/// The two largest units, such as "1h30m". `parse_duration` reads it back.
std::string format_duration(std::chrono::nanoseconds length);

/// Such as "0,3".
std::string with_commas(const std::vector<std::int64_t>& numbers);

/// "1 task" or "2 tasks".
std::string counted(std::int64_t count, std::string_view noun);

/// The words of a command, quoted where a shell would need it.
std::string shell_words(const std::vector<std::string>& words);

}  // namespace convene::cli
