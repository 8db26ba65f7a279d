// A user of version 0.1 of the library. Its last line is "ok", or the error.
//
//   released_peer create|claim|wait|count|open|collect NAME

#include <unistd.h>

#include <convene/convene.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& verb = words.at(0);
  const std::string& name = words.at(1);
  if (verb == "create") convene::WaitGroup::open_or_create(name, 1);
  if (verb == "wait") convene::WaitGroup::open(name).wait();
  if (verb == "open") convene::WaitGroup::open(name);
  if (verb == "collect") convene::collect_garbage();
  if (verb == "claim") {
    const convene::Task task = convene::WaitGroup::open(name).claim("old");
    sleep(600);
  }
  if (verb == "count") {  // Takes the odd turns of 200.
    const auto turn = convene::Shared<int>::open(name);
    const auto changed = convene::Cond::open("changed");
    for (int i = 1; i < 200; i += 2) {
      auto guard = turn.lock();
      changed.wait(guard, [&] { return *guard == i; });
      ++*guard;
      changed.broadcast();
    }
  }
  std::cout << "ok" << std::endl;
} catch (const convene::Error& error) {
  std::cout << to_string(error.errc()) << ": " << error.what() << std::endl;
  return 1;
}
