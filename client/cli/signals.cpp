#include "client/cli/signals.hpp"

#include <unistd.h>

#include "client/cli/exit_codes.hpp"
#include "client/cli/output/display.hpp"

namespace convene::cli {

void handle_signal(int number, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(number, &action, nullptr);
}

void exit_on_signals() {
  for (const int ending : ending_signals) {
    handle_signal(ending, [](int number, siginfo_t* info, void* /*context*/) {
      erase_progress();
      end_by(number, info->si_code == SI_KERNEL);
    });
  }
}

void end_by(int number, bool from_terminal) {
  if (number == SIGINT && !from_terminal) _exit(exit_signalled(number));
  die_of(number);
}

void die_of(int number) {
  sigset_t none;
  sigemptyset(&none);
  signal(number, SIG_DFL);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  raise(number);
  _exit(exit_signalled(number));
}

}  // namespace convene::cli
