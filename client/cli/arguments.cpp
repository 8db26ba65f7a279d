#include "client/cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <convene/error.hpp>
#include <span>

#include "client/cli/display.hpp"
#include "client/cli/quantities.hpp"

namespace convene::cli {
namespace {

struct Manual {
  Verb verb;
  const char* name;
  const char* operands;
  const char* summary;
  const char* details;
};

constexpr std::array manuals{
    Manual{Verb::create, "create", " [NAME]", "Make a group and print its name",
           R"(Examples:
  g=$(convene create)               # a unique name
  convene create boot --count 8     # expects eight `run` or `done`)"},
    Manual{Verb::add, "add", " NAME [N]", "Add N units, which belong to nobody",
           R"(Examples:
  convene add boot 3
  convene add boot -2               # takes two away)"},
    Manual{Verb::done, "done", " NAME", "Take away one added unit",
           R"(Nobody notices if a worker dies before its `done`. To be told, use `run`.

Example:
  make && convene done boot)"},
    Manual{Verb::go, "go", " NAME -- CMD...", "Start a task, and run CMD in the background",
           R"(The task is on record when `go` returns, and fails if CMD does. CMD reads /dev/null.

Examples:
  convene go "$g" -- gzip a.log
  convene go "$g" --label b -- sh -c 'sort b.txt | uniq >b.out')"},
    Manual{Verb::run, "run", " NAME -- CMD...", "Claim an added unit, and run CMD in the foreground",
           R"(Passes signals on to CMD, and exits as it does. The task fails if CMD does.

Example:
  convene run boot --label database --appear-timeout 1m -- ./migrate)"},
    Manual{Verb::wait, "wait", " NAME", "Block until the count is zero",
           R"(Exits with 1 if a task failed or died and with 124 at the timeout, and lists who.

Example:
  convene wait "$g" --timeout 5m --fail-fast)"},
    Manual{Verb::clear, "clear", " NAME", "Print a group's failures and forget them",
           R"(Until they are cleared, failures make every wait fail.

Example:
  convene wait "$g" || convene clear "$g")"},
    Manual{Verb::ls, "ls", "", "List the objects, and whom each is waiting for",
           R"(Example:
  convene ls --json | jq -r '.[] | select(.count > 0).name')"},
    Manual{Verb::status, "status", " NAME", "Show who holds, who waits and who failed",
           R"(Example:
  convene status boot --watch)"},
    Manual{Verb::rm, "rm", " NAME", "End an object at once",
           R"(Its waiters exit with 3, and the commands of its tasks are killed.

Example:
  convene rm boot)"},
    Manual{Verb::gc, "gc", "", "Delete the files of expired objects",
           R"(A running convened does this by itself.

Example:
  convene gc --dir /run/convene)"},
};

constexpr const char* overview = R"(Example:
  g=$(convene create)
  for f in *.log; do convene go "$g" -- gzip "$f"; done
  convene wait "$g" --timeout 5m

The options above may come before or after the command. A duration D is like
30 (seconds), 0.5, 200ms, 5m, 1h30m, 2d or forever.

Exit codes: 0 success, 1 a task failed or died, 2 bad usage, 3 no such object,
4 another error, 124 timeout, 130 interrupted.

For more, see `convene COMMAND --help` and `man convene`.)";

Verb verb_of(const CLI::App& command) {
  return std::ranges::find(manuals, command.get_name(), &Manual::name)->verb;
}
bool runs_command(Verb verb) { return verb == Verb::go || verb == Verb::run; }
bool needs_name(Verb verb) { return verb != Verb::create && verb != Verb::ls && verb != Verb::gc; }

class HelpFormat final : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    const auto manual = std::ranges::find(manuals, app->get_name(), &Manual::name);
    return "\nUsage: " + name + " [OPTIONS]" + (manual == manuals.end() ? " COMMAND" : manual->operands) +
           "\n";
  }
  std::string make_positionals(const CLI::App* /*app*/) const override { return {}; }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name();
  }
};

class Parser {
 public:
  Parser();
  std::optional<Request> parse(std::span<const char* const> words);

 private:
  void add_shared_options();
  void add_command(const Manual& manual);
  void add_label(CLI::App& to);
  template <class Target>
  CLI::Option* add_duration(CLI::App& to, const char* option, Target& target, const char* help);

  void identify_command();
  void refuse_bare_command() const;
  void take_operands(std::span<const char* const> rest);
  void choose_server();
  [[noreturn]] void refuse(const std::string& cause) const;

  CLI::App app_{"Wait for processes, and be told which of them failed or died.", "convene"};
  Request request_;
  std::vector<std::string> operands_;
  std::optional<std::string> label_;
  std::optional<std::string> server_;
  std::optional<std::string> directory_;
};

Parser::Parser() {
  app_.formatter(std::make_shared<HelpFormat>());
  app_.get_formatter()->column_width(24);
  app_.option_defaults()->take_last();
  app_.set_help_flag("-h,--help", "Print the help");
  app_.set_version_flag("-V,--version", "convene " CONVENE_VERSION, "Print the version");
  app_.require_subcommand(0, 1)->allow_extras()->fallthrough()->group("Commands")->footer(overview);
  add_shared_options();
  for (const Manual& manual : manuals) add_command(manual);
}

template <class Target>
CLI::Option* Parser::add_duration(CLI::App& to, const char* option, Target& target, const char* help) {
  const auto store = [option, &target](const std::string& text) { target = parse_duration(option, text); };
  return to.add_option_function<std::string>(option, store, help)->type_name("D");
}

void Parser::add_label(CLI::App& to) {
  to.add_option_function<std::string>(
        "--label", [this](const std::string& text) { label_ = text; },
        "Name the task of `go` or `run` (default: CMD)")
      ->type_name("TEXT");
}

void Parser::add_shared_options() {
  app_.add_option_function<std::string>(
          "--dir", [this](const std::string& text) { directory_ = text; },
          "Where objects live ($CONVENE_DIR, else /dev/shm/convene-UID)")
      ->type_name("DIR");
  add_duration(app_, "--appear-timeout", request_.appear_timeout, "Wait this long for NAME to exist");
  add_label(app_);

  app_.option_defaults()->group("Through a daemon");
  app_.add_option_function<std::string>(
          "--server", [this](const std::string& text) { server_ = text; },
          "HOST:PORT, unix:PATH, or several with commas ($CONVENE_SERVER)")
      ->type_name("ADDRESS");
  app_.add_option("--tls-cert", request_.tls_certificate, "Your certificate ($CONVENE_TLS_CERT)")
      ->type_name("FILE")
      ->envname("CONVENE_TLS_CERT");
  app_.add_option("--tls-key", request_.tls_key, "Its key ($CONVENE_TLS_KEY)")
      ->type_name("FILE")
      ->envname("CONVENE_TLS_KEY");
  app_.add_option("--tls-ca", request_.tls_authority, "Who signed the daemon's ($CONVENE_TLS_CA)")
      ->type_name("FILE")
      ->envname("CONVENE_TLS_CA");
  app_.add_flag("--insecure", request_.insecure, "Use TCP without TLS");
  add_duration(app_, "--ttl", request_.ttl, "A task that is cut off this long is lost (10s)");
  add_duration(app_, "--retry-for", request_.retry_for, "Keep trying while no daemon answers (10s)");
  app_.option_defaults()->group("Options");
}

void Parser::add_command(const Manual& manual) {
  CLI::App& command = *app_.add_subcommand(manual.name, manual.summary);
  // Only the command that was typed pays for its options.
  command.preparse_callback([this, &command, &manual](std::size_t /*words*/) {
    command.footer(std::string(manual.details) +
                   "\n\nFor --dir, --appear-timeout and --server, see `convene --help`.");
    // One option each, since CLI11 would split a list's "[a,b]".
    for (const char* operand : {"first", "second", "third"}) {
      command.add_option_function<std::string>(
          operand, [this](const std::string& text) { operands_.push_back(text); });
    }
    if (manual.verb == Verb::create) {
      command
          .add_option_function<std::string>(
              "--count", [this](const std::string& text) { request_.count = parse_count("--count", text); },
              "Start with N added units")
          ->type_name("N");
      add_duration(command, "--linger", request_.linger, "Outlive the last user by this long (24h)");
      command.add_flag("--exist-ok", request_.exist_ok, "Leave an existing group as it is, and succeed");
    } else if (manual.verb == Verb::wait) {
      add_duration(command, "--timeout", request_.timeout,
                   "Give up after this long, such as 30, 200ms or 5m");
      command.add_flag("--fail-fast", request_.fail_fast, "End at the first failure, while others still run");
    } else if (manual.verb == Verb::ls || manual.verb == Verb::status) {
      command.add_flag("--json", request_.json, "Print one line of JSON");
      command.add_flag("--watch", request_.watch, "Refresh until interrupted");
    } else if (runs_command(manual.verb)) {
      add_label(command);
    }
  });
}

void Parser::refuse(const std::string& cause) const {
  const auto typed = app_.get_subcommands();
  const std::string command = typed.empty() ? "" : typed.front()->get_name() + " ";
  throw Error(Errc::invalid_argument, printable(cause) + "; see `convene " + command + "--help`");
}

// In `go NAME ls -l` or `go NAME ls -h`, the option was not meant for us.
void Parser::refuse_bare_command() const {
  for (const CLI::App* command : app_.get_subcommands()) {
    if (runs_command(verb_of(*command)) && command->count("second") > 0)
      refuse("put -- between NAME and CMD");
  }
}

void Parser::identify_command() {
  refuse_bare_command();
  const auto typed = app_.get_subcommands();
  if (const std::vector<std::string> unknown = app_.remaining(true); !unknown.empty()) {
    const std::string& word = unknown.front();
    const char* what = word.starts_with('-') ? "unknown option"
                       : typed.empty()       ? "unknown command"
                                             : "unexpected";
    refuse(std::string(what) + " \"" + word + '"');
  }
  if (typed.empty()) refuse("no command was given");
  request_.verb = verb_of(*typed.front());
}

// `rest` is what follows the first "--". It may begin with a NAME that looks like an option.
void Parser::take_operands(std::span<const char* const> rest) {
  const Verb verb = request_.verb;
  if (!runs_command(verb)) {
    operands_.insert(operands_.end(), rest.begin(), rest.end());
  } else if (operands_.empty() && rest.size() > 1 && std::string_view(rest[1]) == "--") {
    operands_.emplace_back(rest[0]);
    request_.command.assign(rest.begin() + 2, rest.end());
  } else {
    request_.command.assign(rest.begin(), rest.end());
  }

  const std::size_t most = verb == Verb::add ? 2 : verb == Verb::ls || verb == Verb::gc ? 0 : 1;
  if (operands_.size() > most) refuse("unexpected \"" + operands_[most] + '"');
  if (operands_.empty() && needs_name(verb)) refuse("NAME is missing");
  if (!operands_.empty()) request_.name = operands_.front();
  if (!operands_.empty() && request_.name.empty()) refuse("NAME is empty, as from an unset variable");
  if (verb == Verb::add) request_.count = operands_.size() > 1 ? parse_count("N", operands_[1]) : 1;
  if (runs_command(verb) && request_.command.empty()) refuse("CMD is missing after --");
  if (request_.ttl.count() == 0) refuse("--ttl is zero, so the task would be lost at once");
  if (label_ && !runs_command(verb)) refuse("--label names a task, and only `go` and `run` make one");
  request_.label = label_.value_or(shell_words(request_.command));
}

// An option beats the environment, so `--dir` is local even where $CONVENE_SERVER is set.
void Parser::choose_server() {
  if (directory_ && directory_->empty()) refuse("--dir is empty, as from an unset variable");
  if (server_ && server_->empty()) refuse("--server is empty, as from an unset variable");
  if (directory_ && server_) refuse("a daemon serves its own directory, so give --dir or --server, not both");
  const char* usual = directory_ ? nullptr : std::getenv("CONVENE_SERVER");
  request_.server = server_.value_or(usual != nullptr ? usual : "");
  request_.directory = directory_.value_or("");
}

std::optional<Request> Parser::parse(std::span<const char* const> words) {
  // CMD is never shown to the option parser.
  const auto mark = std::ranges::find(words, std::string_view("--"));
  std::vector<std::string> options(std::make_reverse_iterator(mark), words.rend());
  // CLI11 would take it for the end of a subcommand, and drop it.
  if (std::ranges::count(options, "++") != 0) refuse("\"++\" is ambiguous here; as a name it goes after --");
  if (!options.empty() && options.back() == "help") {
    options.pop_back();
    options.insert(options.begin(), "--help");
  }
  try {
    app_.parse(options);
  } catch (const CLI::CallForHelp&) {
    refuse_bare_command();
    print(app_.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& version) {
    refuse_bare_command();
    print(std::string(version.what()) + "\n");
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    refuse(error.what());
  }
  identify_command();
  take_operands({mark == words.end() ? mark : mark + 1, words.end()});
  choose_server();
  return request_;
}

}  // namespace

std::optional<Request> parse_arguments(int argc, const char* const* argv) {
  return Parser().parse({argv + std::min(argc, 1), argv + argc});
}

}  // namespace convene::cli
