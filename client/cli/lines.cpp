#include "client/cli/lines.hpp"

#include <unistd.h>

#include <array>
#include <convene/error.hpp>
#include <string>
#include <system_error>

namespace convene::cli {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

// Empty for a blank one. Any line may have a byte order mark, since `cat` joins files that begin with one.
std::string_view text_of_line(std::string_view line) {
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (line.find('\0') != line.npos) {
    throw Error(Errc::invalid_argument,
                "it has a NUL byte; add -0 if those end the items, or convert UTF-16 with iconv");
  }
  if (line.find('\r') != line.npos) {
    throw Error(Errc::invalid_argument,
                "it has a carriage return inside; if those end the lines, convert them with tr '\\r' '\\n'");
  }
  return line.find_first_not_of(" \t") == line.npos ? std::string_view() : line;
}

}  // namespace

void for_each_line(bool nul, std::int64_t longest, const std::function<void(std::string_view)>& use) {
  std::int64_t number = 1;
  std::string line;
  const auto end_line = [&] {
    const std::string_view item = nul ? line : text_of_line(line);
    if (nul || !item.empty()) use(item);
    line.clear();
    ++number;
  };
  try {
    for (std::array<char, 1 << 16> block{};;) {
      const ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block.data(), block.size()));
      if (got < 0) throw std::system_error(errno, std::generic_category(), "cannot read the input");
      if (got == 0) break;
      std::string_view rest(block.data(), static_cast<std::size_t>(got));
      for (std::size_t end = 0; (end = rest.find(nul ? '\0' : '\n')) != rest.npos;
           rest.remove_prefix(end + 1)) {
        line += rest.substr(0, end);
        end_line();
      }
      line += rest;
      if (std::ssize(line) > longest + std::ssize(block))
        throw Error(Errc::limit_reached,
                    "it is longer than the capacity of " + std::to_string(longest) + " bytes");
    }
    if (!line.empty()) end_line();
  } catch (const Error& error) {
    throw Error(error.errc(), (nul ? "item " : "line ") + std::to_string(number) +
                                  " and the rest were not put: " + error.what());
  }
}

}  // namespace convene::cli
