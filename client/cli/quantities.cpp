#include "client/cli/quantities.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <convene/error.hpp>
#include <convene/options.hpp>
#include <cstdlib>

namespace convene::cli {
namespace {

struct Unit {
  std::chrono::nanoseconds length;
  std::array<std::string_view, 5> names;
};

constexpr std::array units{
    Unit{std::chrono::days(1), {"d", "day", "days"}},
    Unit{std::chrono::hours(1), {"h", "hr", "hrs", "hour", "hours"}},
    Unit{std::chrono::minutes(1), {"m", "min", "mins", "minute", "minutes"}},
    Unit{std::chrono::seconds(1), {"s", "sec", "secs", "second", "seconds"}},
    Unit{std::chrono::milliseconds(1), {"ms", "msec", "msecs", "millisecond", "milliseconds"}},
    Unit{std::chrono::microseconds(1), {"us", "µs", "μs", "usec"}},
    Unit{std::chrono::nanoseconds(1), {"ns", "nsec"}},
};

[[noreturn]] void refuse_value(std::string_view option, std::string_view text, const std::string& cause) {
  throw Error(Errc::invalid_argument,
              printable(std::string(option) + " \"" + std::string(text) + "\": " + cause));
}

// Takes the text before `end`, and the blanks after it.
std::string_view pop_token(std::string_view& text, std::size_t end) {
  const std::string_view token = text.substr(0, end);
  text.remove_prefix(std::min(text.find_first_not_of(" \t", token.size()), text.size()));
  return token;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  return lower;
}

}  // namespace

std::int64_t parse_count(std::string_view option, std::string_view text) {
  std::string_view rest = text;
  pop_token(rest, 0);  // Some `wc` pad their numbers.
  std::string_view digits = pop_token(rest, rest.find_first_of(" \t"));
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error == std::errc::result_out_of_range) refuse_value(option, text, "a count is at most 2147483647");
  if (error != std::errc{} || end != digits.end() || !rest.empty()) {
    refuse_value(option, text, "it is not a whole number; write one like 8");
  }
  return count;
}

std::int64_t parse_at_least(std::string_view option, std::string_view text, std::int64_t least) {
  const std::int64_t count = parse_count(option, text);
  if (count < least) refuse_value(option, text, "it must be at least " + std::to_string(least));
  return count;
}

std::int64_t parse_bytes(std::string_view option, std::string_view text) {
  std::string_view rest = text;
  const std::string_view digits = pop_token(rest, rest.find_first_not_of("0123456789"));
  const std::string unit = lower_case(rest);
  for (int shift = 0; const std::string prefix : {"", "k", "m", "g", "t"}) {
    if (!digits.empty() && (unit == prefix || unit == prefix + "b" || (shift > 0 && unit == prefix + "ib"))) {
      if (digits.size() > 13 || parse_count(option, digits) > max_capacity >> shift)
        refuse_value(option, text, "a size is at most 1T");
      return parse_count(option, digits) << shift;
    }
    shift += 10;
  }
  refuse_value(option, text, "it is not a size; write one like 4096, 64K or 16M");
}

std::chrono::nanoseconds parse_duration(std::string_view option, std::string_view text) {
  const auto refuse = [&](const std::string& cause) {
    refuse_value(option, text, cause + "; write a duration like 30, 0.5, 200ms, 5m, 1h30m, 2d or forever");
  };
  std::string_view rest = text;
  pop_token(rest, 0);
  const std::string word = lower_case(rest);
  if (word == "forever" || word == "inf" || word == "infinity") return forever;
  if (rest.empty()) refuse("it is empty");
  if (rest.starts_with('-')) refuse("it is negative");
  if (rest.find(':') != rest.npos) refuse("a colon could follow hours or minutes");
  if (rest.find(',') != rest.npos) refuse("a comma could mark decimals or thousands");

  long double total = 0;
  for (const Unit* allowed = units.begin(); !rest.empty();) {
    const std::string number(pop_token(rest, rest.find_first_not_of("0123456789.")));
    const std::string_view name = pop_token(rest, rest.find_first_of("0123456789. \t"));
    char* end = nullptr;
    const long double amount = std::strtold(number.c_str(), &end);
    if (number.empty() || *end != '\0') refuse("it is not a number");
    if (name.empty() && (allowed != units.begin() || !rest.empty())) refuse(number + " has no unit");
    if (name == "M") refuse("M could be minutes or months");
    const std::string wanted = name.empty() ? "s" : lower_case(name);
    const Unit* unit = std::ranges::find_if(
        units, [&](const Unit& one) { return std::ranges::count(one.names, wanted) > 0; });
    if (unit == units.end()) refuse("\"" + std::string(name) + "\" is not a unit");
    if (unit < allowed) refuse("its units repeat or do not go from large to small");
    allowed = unit + 1;
    total += amount * unit->length.count();
  }
  if (total > std::chrono::nanoseconds(std::chrono::years(100)).count()) refuse("it is over 100 years");
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<long double, std::nano>(total));
}

std::string format_duration(std::chrono::nanoseconds length) {
  if (length == forever) return "forever";
  const Unit* unit = std::ranges::find_if(units, [&](const Unit& one) { return length >= one.length; });
  if (unit == units.end()) return "0s";
  std::string text = std::to_string(length / unit->length) + std::string(unit->names[0]);
  const std::chrono::nanoseconds rest = length % unit->length;
  if (++unit != units.end() && rest >= unit->length) {
    text += std::to_string(rest / unit->length) + std::string(unit->names[0]);
  }
  return text;
}

std::string with_commas(const std::vector<std::int64_t>& numbers) {
  std::string text;
  for (const std::int64_t number : numbers)
    text.append(text.empty() ? "" : ",").append(std::to_string(number));
  return text;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string shell_words(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    const bool plain = !word.empty() && word.find_first_of(" \t\n'\"\\|&;<>()$`*?[#~") == word.npos;
    if (!line.empty()) line += ' ';
    if (!plain) line += '\'';
    for (const char byte : word) line += byte == '\'' ? "'\\''" : std::string(1, byte);
    if (!plain) line += '\'';
  }
  return line;
}

}  // namespace convene::cli
