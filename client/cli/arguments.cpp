#include "client/cli/arguments.hpp"

#include <getopt.h>

#include <algorithm>
#include <convene/error.hpp>
#include <cstdlib>

#include "client/cli/help.hpp"
#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"

namespace convene::cli {
namespace {

using Words = std::span<char* const>;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_negative_number(std::string_view word) {
  return word.size() > 1 && word != "-0" && word[0] == '-' && word[1] >= '0' && word[1] <= '9';
}

// Options may come before the verb, so all of them are read, and checked against the verb afterwards.
class Parser {
 public:
  Parser();
  std::optional<Request> parse(Words words);

 private:
  void read_options(Words words);
  void take_word(const std::string& word);
  void store_options();
  void take_operands(Words after_dashes);
  void choose_server();
  [[noreturn]] void refuse(const std::string& cause) const;

  std::vector<const Option*> known_;  // The first `common_` are for every verb.
  std::size_t common_ = 0;
  std::vector<std::pair<std::size_t, std::string>> given_;  // An index into `known_`, and the value.
  std::vector<std::string> operands_;
  bool wants_help_ = false;
  bool wants_version_ = false;
  Request request_;
};

Parser::Parser() {
  for (const auto& options : {general_options(), server_options()}) {
    for (const Option& option : options) known_.push_back(&option);
  }
  common_ = known_.size();
  for (const Verb* verb : all_verbs()) {
    for (const Option* option : verb->options) {
      if (std::ranges::count(known_, option) == 0) known_.push_back(option);
    }
  }
}

void Parser::refuse(const std::string& cause) const {
  const std::string verb = request_.verb != nullptr ? std::string(request_.verb->name) + " " : "";
  throw Error(Errc::invalid_argument, printable(cause) + "; see `convene " + verb + "--help`");
}

// The program is started once for each task, and getopt costs nothing to load or to set up.
void Parser::read_options(Words words) {
  constexpr int plain_word = 1;     // What getopt returns for a word that is no option,
  constexpr int first_known = 256;  // and what we have it return for `known_[0]`.
  std::vector<option> table{{"help", no_argument, nullptr, 'h'}, {"version", no_argument, nullptr, 'V'}};
  std::string letters = "-:hV";
  for (int code = first_known; const Option* known : known_) {
    if (known->letter != 0) letters += std::string{known->letter} + (known->value != nullptr ? ":" : "");
    table.push_back(
        {known->name, known->value != nullptr ? required_argument : no_argument, nullptr, code++});
  }
  table.push_back({});
  const int count = static_cast<int>(words.size());
  while (optind < count) {
    const std::string word = words[static_cast<std::size_t>(optind)];
    if (is_negative_number(word)) {
      take_word(word);
      ++optind;
      continue;
    }
    const int code = getopt_long(count, words.data(), letters.c_str(), table.data(), nullptr);
    const auto index = static_cast<std::size_t>(code - first_known);
    if (code == plain_word) {
      take_word(word);
    } else if (code == 'h' || code == 'V') {
      (code == 'h' ? wants_help_ : wants_version_) = true;
    } else if (const auto lettered = std::ranges::find(known_, code, &Option::letter);
               lettered != known_.end()) {
      given_.emplace_back(lettered - known_.begin(), optarg != nullptr ? optarg : "");
    } else if (code == ':') {
      refuse(word + " needs a value");
    } else if (code == '?' && optopt >= first_known) {
      refuse(word.substr(0, word.find('=')) + " takes no value");
    } else if (code == '?' || !word.substr(2).starts_with(known_[index]->name)) {
      refuse("unknown option \"" + word + '"');  // Also an abbreviation, which a new option could break.
    } else {
      given_.emplace_back(index, optarg != nullptr ? optarg : "");
    }
  }
}

void Parser::take_word(const std::string& word) {
  if (request_.verb != nullptr) {
    // Refused at once, since in `go NAME ls -h` the options that follow were not meant for us.
    if (request_.verb->command != Presence::none && !operands_.empty()) refuse("put -- between NAME and CMD");
    operands_.push_back(word);
  } else if (word == "help") {
    wants_help_ = true;
  } else {
    const auto found = std::ranges::find(all_verbs(), word, &Verb::name);
    if (found == all_verbs().end()) refuse("unknown command \"" + word + '"');
    request_.verb = *found;
  }
}

void Parser::store_options() {
  for (const auto& [index, value] : given_) {
    const Option* option = known_[index];
    const std::string name = std::string("--") + option->name;
    const auto takes_it = [&](const Verb* verb) { return std::ranges::count(verb->options, option) > 0; };
    if (index >= common_ && !takes_it(request_.verb)) {
      std::string takers;
      for (const Verb* verb : all_verbs()) {
        if (takes_it(verb)) takers += (takers.empty() ? "`" : ", `") + std::string(verb->name) + "`";
      }
      refuse(takers.insert(0, name + " is only for "));
    }
    option->store(request_, name, value);
  }
}

// What follows the first "--" may begin with a NAME that looks like an option.
void Parser::take_operands(Words after_dashes) {
  const Verb& verb = *request_.verb;
  if (verb.command == Presence::none) {
    operands_.insert(operands_.end(), after_dashes.begin(), after_dashes.end());
  } else if (operands_.empty() && after_dashes.size() > 1 && std::string_view(after_dashes[1]) == "--") {
    operands_.emplace_back(after_dashes[0]);
    request_.command.assign(after_dashes.begin() + 2, after_dashes.end());
  } else if (operands_.empty() && after_dashes.size() == 1 && verb.command == Presence::optional) {
    operands_.emplace_back(after_dashes[0]);
  } else {
    request_.command.assign(after_dashes.begin(), after_dashes.end());
  }

  const std::size_t most = verb.object == Presence::none             ? 0
                           : verb.operand.presence == Presence::none ? 1
                                                                     : 2;
  if (operands_.size() > most) refuse("unexpected \"" + operands_[most] + '"');
  if (operands_.empty() && verb.object == Presence::required) refuse("NAME is missing");
  if (!operands_.empty()) request_.name = operands_.front();
  if (!operands_.empty() && request_.name.empty()) refuse("NAME is empty, as from an unset variable");
  if (operands_.size() > 1) request_.operand = operands_[1];
  if (!request_.operand && verb.operand.presence == Presence::required)
    refuse(verb.operand.name + std::string(" is missing"));
  if (request_.command.empty() && verb.command == Presence::required) refuse("CMD is missing after --");
}

// An option beats the environment, so `--dir` is local even where $CONVENE_SERVER is set.
void Parser::choose_server() {
  if (!request_.directory.empty() && !request_.server.empty())
    refuse("a daemon serves its own directory, so give --dir or --server, not both");
  if (request_.directory.empty() && request_.server.empty()) request_.server = environment("CONVENE_SERVER");
}

std::optional<Request> Parser::parse(Words words) {
  // CMD is never shown to the option parser.
  const auto dashes = std::ranges::find(words, std::string_view("--"));
  read_options({words.begin(), dashes});
  if (wants_help_ || wants_version_) {
    print(wants_help_ ? help_for(request_.verb) : "convene " CONVENE_VERSION "\n");
    return std::nullopt;
  }
  if (request_.verb == nullptr) refuse("no command was given");
  store_options();
  take_operands({dashes == words.end() ? dashes : dashes + 1, words.end()});
  choose_server();
  return request_;
}

}  // namespace

std::optional<Request> parse_arguments(int argc, char* const* argv) {
  return Parser().parse({argv, argv + argc});
}

}  // namespace convene::cli
