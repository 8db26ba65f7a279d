#include <unistd.h>

#include <convene/convene.hpp>
#include <cstring>

#include "client/cli/commands.hpp"

namespace convene::cli {
namespace {

class LocalBackend final : public BackendOver<WaitGroup, Task, Options> {
 public:
  using BackendOver::BackendOver;

  void remove() override { convene::remove(name_, options_); }
  Status status() override { return convene::status(name_, options_); }
  std::vector<Status> list() override { return convene::list(options_); }
  std::optional<std::size_t> collect_garbage() override { return convene::collect_garbage(options_); }

  std::chrono::nanoseconds check_task() override {
    static_cast<void>(group_->failed());  // The cheapest call that notices a removal.
    return forever;
  }
};

[[noreturn]] void become_remote_program(char** argv) {
  const std::filesystem::path home = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::filesystem::path installed = (home / CONVENE_LIBEXEC / "convene-remote").lexically_normal();
  execv((home / "convene-remote").c_str(), argv);
  execv(installed.c_str(), argv);
  throw Error(Errc::unavailable, "cannot use a daemon without \"" + printable(installed.native()) +
                                     "\": " + std::strerror(errno) + "; install convene again");
}

}  // namespace
}  // namespace convene::cli

int main(int argc, char** argv) {
  using namespace convene::cli;
  // Without static destructors, which threads that are still looking at the group might trip over.
  _exit(convene::cli::main(argc, argv, [argv](const Request& request) {
    if (!request.server.empty()) become_remote_program(argv);
    return std::make_unique<LocalBackend>(request.name, request.count, request.exist_ok,
                                          convene::Options{.directory = request.directory,
                                                           .linger = request.linger,
                                                           .appear_timeout = request.appear_timeout});
  }));
}
