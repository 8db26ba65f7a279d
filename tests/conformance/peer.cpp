// A process for the scenarios to kill. It makes one call, says "holding", and keeps what it got.
//
//   peer ADDRESS CALL NAME LABEL

#include <iostream>

#include DRIVER

namespace convene::test::conformance {
namespace {

template <class Held>
[[noreturn]] void hold(const Held& /*held*/) {
  std::cout << "holding" << std::endl;
  hang();
}

void make_call(const std::string& call, const std::string& name, const std::string& label,
               const Options& options) {
  if (call == "start") hold(WaitGroup::open(name, options).start(label));
  if (call == "claim") hold(WaitGroup::open(name, options).claim(label));
  if (call == "acquire") hold(Semaphore::open(name, options).acquire(label));
  if (call == "acquire-two") hold(Semaphore::open(name, options).acquire(2, label));
  if (call == "join" || call == "arrive") {
    Member member = Barrier::open(name, options).join(label);
    if (call == "arrive") static_cast<void>(member.arrive_and_wait_for(std::chrono::seconds(0)));
    hold(member);
  }
  if (call == "once")
    hold(once(
        name, [] { hold(0); }, options));
  if (call == "rerun") hold(Barrier::open_or_create(name, {"a", "b"}, options).join(label));
  if (call == "wait") return WaitGroup::open(name, options).wait();
  throw std::invalid_argument("no such call: " + call);
}

}  // namespace
}  // namespace convene::test::conformance

int main(int argc, char** argv) try {
  using namespace convene::test::conformance;
  const std::vector<std::string> words(argv + 1, argv + argc);
  constexpr std::chrono::seconds short_lease{2};
  make_call(words.at(1), words.at(2), words.at(3), options_for(words.at(0), short_lease));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
