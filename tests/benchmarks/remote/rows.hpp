#pragma once

// What the rows of the remote benchmark share.

#include <atomic>
#include <convene/options.hpp>

#include "tests/benchmarks/measure.hpp"
#include "tests/benchmarks/remote/servers.hpp"

namespace convene::bench {

using namespace std::chrono_literals;
using detail::Clock;
using Samples = std::vector<double>;

inline bool quick = false;
inline std::atomic<std::int64_t> requests = 0;

inline int scaled(int full) { return quick ? std::max(1, full / 100) : full; }

inline double nanoseconds_since(Clock::time_point start) {
  return static_cast<double>((Clock::now() - start).count());
}

inline double time_of(const std::function<void()>& call) {
  const auto start = Clock::now();
  call();
  return nanoseconds_since(start);
}

inline std::string ratio(double ours, double theirs) { return figure(ours / theirs) + "x"; }

inline void print_comparison(const std::string& work, const std::vector<Samples>& samples,
                             const std::function<double(const Samples&)>& value,
                             const std::function<std::string(const Samples&)>& text) {
  std::vector<std::string> cells{work, text(samples[0])};
  for (std::size_t i = 1; i < samples.size(); ++i) {
    cells.push_back(text(samples[i]) + " (" + ratio(value(samples[0]), value(samples[i])) + ")");
  }
  print_row(cells);
}

template <class Request>
Request named(const std::string& name) {
  Request request;
  request.set_name(name);
  return request;
}

template <class Request>
Request once(const std::string& name) {
  auto request = named<Request>(name);
  request.set_request_id("a-prefix-as-long-as-a-uuid-" + std::to_string(++requests));
  return request;
}

/// A Shared in the daemon at `address`, beside the peers.
void time_values(const std::string& address, const Peers& peers);

/// The daemon with very many callers or tasks.
void time_crowds();

/// For `time_crowds`, which runs this program with the option, an address and a group. Calls on the group
/// until its count is not zero, and prints the nanoseconds of the slowest call.
inline constexpr const char* bystander_option = "--bystander";
void run_bystander(const std::string& address, const std::string& group);

}  // namespace convene::bench
