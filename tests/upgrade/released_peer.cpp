// A user of a released version of the library. It runs each verb on the name after it, and prints "ok" or the
// error. With `stay` it then keeps what it holds until it is killed.
//
//   released_peer (VERB NAME)... [stay]

#include <unistd.h>

#include <convene/convene.hpp>
#include <functional>
#include <iostream>
#include <map>

namespace {

using namespace convene;
using Name = const std::string&;

template <class Held>
Held& keep(Held held) {
  return *new Held(std::move(held));
}

// Takes the odd turns of 200.
void count(Name name) {
  const auto turn = Shared<int>::open(name);
  const auto changed = Cond::open("changed");
  for (int i = 1; i < 200; i += 2) {
    auto guard = turn.lock();
    changed.wait(guard, [&] { return *guard == i; });
    ++*guard;
    changed.broadcast();
  }
}

void increment(Name name) {
  const auto total = Shared<int>::open(name);
  for (int i = 0; i < 1000; ++i, usleep(100)) ++*total.lock();
}

const std::map<std::string, std::function<void(Name)>> verbs {
  {"create", [](Name name) { WaitGroup::open_or_create(name, 1); }},
      {"open", [](Name name) { WaitGroup::open(name); }},
      {"claim", [](Name name) { keep(WaitGroup::open(name).claim("old")); }},
      {"fail", [](Name name) { WaitGroup::open(name).start("bad").fail("no disk"); }},
      {"done", [](Name name) { WaitGroup::open(name).done(); }},
      {"wait", [](Name name) { WaitGroup::open(name).wait(); }},
      {"lock", [](Name name) { keep(Mutex::open_or_create(name)).lock(); }},
      {"change", [](Name name) { *keep(keep(Shared<int>::open_or_create(name, 7)).lock()) = 8; }},
      {"count", count}, {"increment", increment}, {"collect", [](Name) { collect_garbage(); }},
#if __has_include(<convene/barrier.hpp>)  // From version 0.2.
      {"create-team",
       [](Name name) {
         WaitGroup::open_or_create(name, {"old", "new"}, {.limit = 1});
       }},
      {"join",
       [](Name name) {
         keep(Barrier::open_or_create(name, {"old", "new"}, {.linger = forever}).join("old"));
       }},
      {"step",
       [](Name name) {
         Member me = Barrier::open_or_create(name, {"old", "new"}).join("old");
         for (int phase = 0; phase < 200; ++phase) me.arrive_and_wait();
         me.arrive_and_drop();
       }},
      {"acquire",
       [](Name name) { std::cout << keep(Semaphore::open_or_create(name, 2).acquire("old")).slot() << ' '; }},
      {"acquire-often", [](Name name) {
         const auto semaphore = Semaphore::open(name);
         semaphore.acquire().release();
         std::cout << "open" << std::endl;
         for (int round = 0; round < 60'000; ++round, usleep(1000)) semaphore.acquire().release();
       }},
#endif
};

}  // namespace

int main(int argc, char** argv) try {
  int next = 1;
  for (; next + 1 < argc; next += 2) verbs.at(argv[next])(argv[next + 1]);
  std::cout << "ok" << std::endl;
  if (next < argc) sleep(600);
} catch (const Error& error) {
  std::cout << to_string(error.errc()) << ": " << error.what() << std::endl;
  return 1;
}
