#include <sys/msg.h>
#include <unistd.h>

#include <boost/interprocess/ipc/message_queue.hpp>
#include <convene/convene.hpp>
#include <cstring>

#include "tests/benchmarks/local/trial.hpp"

namespace convene::bench {
namespace {

// Both queues in shared memory hold this much, or 16 items if that is more.
std::size_t bytes_for(std::size_t length) { return std::max<std::size_t>(1 << 20, 16 * length); }

// Reads each cache line, as the peers do when they copy an item out. False for the item that ends a trial.
bool consume(std::string_view item) {
  char seen = 0;
  for (std::size_t at = 0; at < item.size(); at += 64) seen = static_cast<char>(seen | item[at]);
  return seen != 0;
}

struct ConveneChannel {
  explicit ConveneChannel(std::size_t length) : queue(Queue::create({}, {.capacity = bytes_for(length)})) {}
  void send(std::string_view item) const { queue.put(item); }
  [[nodiscard]] bool receive() const {
    std::optional<Item> item = queue.take();
    const bool more = consume(item->data());
    item->done();
    return more;
  }
  Queue queue;
};

struct BoostChannel {
  explicit BoostChannel(std::size_t length)
      : queue(boost::interprocess::create_only, name.c_str(), bytes_for(length) / length, length),
        buffer(length, 0) {
    boost::interprocess::message_queue::remove(name.c_str());
  }
  void send(std::string_view item) { queue.send(item.data(), item.size(), 0); }
  [[nodiscard]] bool receive() {
    std::size_t length = 0;
    unsigned priority = 0;
    queue.receive(buffer.data(), buffer.size(), length, priority);
    return length != 0;
  }
  std::string name = "convene-bench-" + std::to_string(getpid());
  boost::interprocess::message_queue queue;
  std::string buffer;
};

// The kernel's default limits hold: 8 KiB for an item, and 16 KiB in all.
struct SystemVChannel {
  explicit SystemVChannel(std::size_t /*length*/) {}
  SystemVChannel(const SystemVChannel&) = delete;
  SystemVChannel& operator=(const SystemVChannel&) = delete;
  ~SystemVChannel() { msgctl(id, IPC_RMID, nullptr); }
  void send(std::string_view item) const { msgsnd(id, &message, item.size(), 0); }
  [[nodiscard]] bool receive() { return msgrcv(id, &message, message.text.size(), 0, 0) > 0; }
  int id = msgget(IPC_PRIVATE, 0600);
  struct {
    long type = 1;
    std::array<char, 8192> text{};
  } message;
};

// One operation is one item. Each producer ends by sending one consumer an empty item.
template <class Channel>
Cost pass_items(std::size_t length, int pairs) {
  Channel channel(length);
  return run_together(2 * pairs, [&](int index, Stopwatch& watch) {
    if (index % 2 == 0) {
      const std::string item(length, 'x');
      for (std::size_t warm = 0; warm < 2 * bytes_for(length); warm += length) channel.send(item);
      watch.repeat([&] { channel.send(item); });
      return channel.send({});
    }
    for (watch.start(); channel.receive();) {
    }
  });
}

// One process puts them all, and then takes them all.
Cost pass_backlog(std::int64_t items) {
  const auto queue = Queue::create({}, {.capacity = items * 64});
  const std::string item(64, 'x');
  const auto began = Clock::now();
  for (std::int64_t put = 0; put < items; ++put) queue.put(item);
  while (std::optional<Item> taken = queue.try_take()) taken->done();
  const double each =
      std::chrono::duration<double, std::nano>(Clock::now() - began).count() / static_cast<double>(items);
  return {each, each};
}

}  // namespace

void enter_queue_rows() {
  const std::array<std::pair<const char*, std::size_t>, 4> lengths{
      {{"64 B", 64}, {"4 KiB", 4 << 10}, {"64 KiB", 64 << 10}, {"1 MiB", 1 << 20}}};
  for (const Surroundings surroundings : {Surroundings::idle, Surroundings::busy}) {
    for (const auto& size : lengths) {
      const std::size_t length = size.second;
      if (surroundings == Surroundings::busy && length > 4096) continue;
      for (const int pairs : {1, 4}) {
        const std::string row = "Queue of " + std::string(size.first) + ", " + std::to_string(pairs) + " + " +
                                std::to_string(pairs);
        const auto add = [&](const char* contestant, Cost (*trial)(std::size_t, int)) {
          enter(
              row, contestant, [=] { return trial(length, pairs); }, surroundings);
        };
        add("convene", pass_items<ConveneChannel>);
        add("Boost", pass_items<BoostChannel>);
        if (length <= 4096) add("System V", pass_items<SystemVChannel>);
      }
    }
  }
  enter("Queue, each of a million waiting items", "convene", [] { return pass_backlog(1'000'000); });
  enter("Queue, each of ten million waiting items", "convene", [] { return pass_backlog(10'000'000); });
}

}  // namespace convene::bench
