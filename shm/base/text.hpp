#pragma once

#include <convene/error.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace convene::shm {

inline constexpr std::size_t max_name_bytes = 200;

/// Throws `invalid_argument` unless `name` can name an object. A valid name stays inside its directory.
void check_name(std::string_view name);

std::uint64_t random_number();

/// A name that nobody else will pick.
std::string unique_name();
/// Whether `name` has the form of one.
bool is_unique_name(std::string_view name);

/// Valid UTF-8 of at most `limit` bytes: cut at a character boundary, with U+FFFD for NUL and invalid bytes.
std::string cut(std::string_view text, std::size_t limit);

/// The same without allocating. Returns the length.
std::size_t cut_into(std::span<char> space, std::string_view text) noexcept;

/// `printable`, in double quotes.
std::string quote(std::string_view text);

/// "exited with status 3" or "killed by SIGTERM", for a status from `waitpid`.
std::string describe_exit(int status);

/// Throws an Error that reads `"subject": cause_and_cure`, or only the latter if there is no subject.
[[noreturn]] void throw_error(Errc code, std::string_view subject, std::string_view cause_and_cure);

/// Throws the Error that fits `errno` after `action` (such as "open it") failed on `subject`.
[[noreturn]] void throw_errno(std::string_view subject, std::string_view action);

/// For a clean-up, or for work that only saves time. An object that is damaged or removed makes the next call
/// throw anyway.
template <class Work>
void ignoring_errors(Work work) {
  try {
    work();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace convene::shm
