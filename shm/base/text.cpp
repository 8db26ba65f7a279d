#include "shm/base/text.hpp"

#include <sys/random.h>
#include <sys/wait.h>

#include <array>
#include <boost/nowide/utf/utf.hpp>
#include <cerrno>
#include <cinttypes>
#include <convene/status.hpp>
#include <cstdio>
#include <cstring>

#include "shm/base/cancellation.hpp"

namespace convene {
namespace {

constexpr std::string_view replacement = "\xef\xbf\xbd";  // U+FFFD

struct Character {
  std::string_view bytes;
  bool valid;
  char32_t code;

  [[nodiscard]] bool control() const { return code < 0x20 || (code >= 0x7f && code < 0xa0); }
  // Separators and direction overrides, which let text rearrange what stands around it.
  [[nodiscard]] bool layout() const {
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  }
};

// Takes one character off `text`, or one byte where it is not UTF-8.
Character pop_character(std::string_view& text) {
  namespace utf = boost::nowide::utf;
  const char* end = text.data();
  const char32_t code = utf::utf_traits<char>::decode(end, text.data() + text.size());
  const bool valid = code != utf::illegal && code != utf::incomplete;
  const auto bytes = text.substr(0, valid ? static_cast<std::size_t>(end - text.data()) : 1);
  text.remove_prefix(bytes.size());
  return {bytes, valid, code};
}

// For a Failure or a Holder.
template <class Worker>
std::string describe_worker(const Worker& worker) {
  const std::string place =
      worker.address.empty() ? "pid " + std::to_string(worker.pid) : printable(worker.address);
  std::string who = worker.label.empty() ? place : shm::quote(worker.label) + " (" + place + ")";
  if (worker.item_id == 0) return who;
  return who + " with item " + std::to_string(worker.item_id) +
         (worker.item.empty() ? "" : " " + shm::quote(worker.item));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Character next = pop_character(text);
    if (next.valid && !next.control() && !next.layout()) {
      result += next.bytes;
      continue;
    }
    for (const char byte : next.bytes) {
      std::array<char, 5> escaped{};
      std::snprintf(escaped.data(), escaped.size(), "\\x%02x", static_cast<unsigned char>(byte));
      result += escaped.data();
    }
  }
  return result;
}

std::string to_string(const std::vector<std::string>& names) {
  constexpr std::size_t most = 32;
  std::string text;
  for (std::size_t index = 0; index < std::min(names.size(), most); ++index) {
    text += (index == 0 ? "" : ", ") + shm::quote(names[index]);
  }
  return names.size() > most ? text + " and " + std::to_string(names.size() - most) + " more" : text;
}

std::string to_string(const Failure& failure) {
  return describe_worker(failure) + (failure.lost ? " was lost" : " failed") +
         (failure.reason.empty() ? "" : ": ") + printable(failure.reason);
}

std::string to_string(const Holder& holder) {
  return describe_worker(holder) + (holder.tasks > 1 ? " with " + std::to_string(holder.tasks) +
                                                           (holder.slots.empty() ? " tasks" : " slots")
                                                     : "");
}

void shm::check_name(std::string_view name) {
  const auto refuse = [&](const std::string& cause) {
    throw_error(
        Errc::invalid_argument, name.substr(0, max_name_bytes),
        "the name " + cause + "; use 1 to 200 bytes of UTF-8 with no '/', control character or leading '.'");
  };
  if (name.empty()) refuse("is empty");
  if (name.size() > max_name_bytes) refuse("is " + std::to_string(name.size()) + " bytes long");
  if (name.front() == '.') refuse("starts with '.'");
  for (std::string_view rest = name; !rest.empty();) {
    const Character next = pop_character(rest);
    if (!next.valid) refuse("is not UTF-8");
    if (next.control()) refuse("has a control character");
    if (next.code == '/') refuse("has a '/'");
  }
}

std::uint64_t shm::random_number() {
  const NoCancellation no_cancellation;
  std::uint64_t random = 0;
  if (getrandom(&random, sizeof random, 0) != sizeof random) throw_errno("a new object", "draw random bytes");
  return random;
}

std::string shm::unique_name() {
  std::array<char, 20> name{};
  std::snprintf(name.data(), name.size(), "c-%016" PRIx64, random_number());
  return name.data();
}

bool shm::is_unique_name(std::string_view name) { return name.size() == 18 && name.starts_with("c-"); }

std::string shm::describe_exit(int status) {
  if (!WIFSIGNALED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return name != nullptr ? "killed by SIG" + std::string(name)
                         : "killed by signal " + std::to_string(WTERMSIG(status));
}

std::size_t shm::cut_into(std::span<char> space, std::string_view text) noexcept {
  std::size_t length = 0;
  while (!text.empty()) {
    const Character next = pop_character(text);
    const std::string_view bytes = next.valid && next.code != 0 ? next.bytes : replacement;
    if (length + bytes.size() > space.size()) break;
    for (const char byte : bytes) space[length++] = byte;
  }
  return length;
}

std::string shm::cut(std::string_view text, std::size_t limit) {
  std::string result(std::min(limit, text.size() * replacement.size()), '\0');
  result.resize(cut_into(result, text));
  return result;
}

std::string shm::quote(std::string_view text) { return '"' + printable(text) + '"'; }

void shm::throw_error(Errc code, std::string_view subject, std::string_view cause_and_cure) {
  throw Error(code, (subject.empty() ? "" : quote(subject) + ": ") + std::string(cause_and_cure));
}

void shm::throw_errno(std::string_view subject, std::string_view action) {
  const int error = errno;
  const auto with = [&](std::string_view cure) {
    return "cannot " + std::string(action) + ": " + std::generic_category().message(error) + "; " +
           std::string(cure);
  };
  switch (error) {
    case EACCES:
    case EPERM:
    case EROFS:
      throw_error(Errc::permission_denied, subject, with("use a directory that you own, or join its group"));
    case ENOSPC:
    case EDQUOT:
      throw_error(Errc::no_space, subject, with("free space on the tmpfs, for example with `convene gc`"));
    case EMFILE:
    case ENFILE:
      throw_error(Errc::limit_reached, subject, with("close some files or raise `ulimit -n`"));
    case ENOMEM:
    case ENOLCK:
    case EAGAIN:
    case EFBIG:
      throw_error(Errc::limit_reached, subject,
                  with("free memory, or check `ulimit -a` and vm.max_map_count"));
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
      throw_error(Errc::invalid_argument, subject, with("check the directory's path"));
    case ENOENT:
      throw_error(Errc::not_found, subject, with("check the directory's path, and that /proc is mounted"));
    default:
      throw_error(Errc::unavailable, subject, with("convene needs Linux 5.14 or later and a tmpfs"));
  }
}

}  // namespace convene
