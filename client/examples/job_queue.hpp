#pragma once

// A bounded queue of numbered jobs between unrelated programs:
//
//   job_producer 1000 &
//   job_consumer 1000
//
// Start them in any order, kill either at any time, and start it again. No job is lost; the one that a
// consumer was working on when it died is done again. The objects stay until `convene rm` removes them.

#include <array>
#include <charconv>
#include <convene/convene.hpp>
#include <cstdint>
#include <iostream>
#include <span>
#include <string_view>

struct Job {
  std::uint64_t number;
  std::uint64_t input;
};

struct Ring {
  std::uint64_t put;       // Jobs ever put in.
  std::uint64_t finished;  // Jobs ever finished. The ones in between are in `jobs`.
  std::array<Job, 8> jobs;
};

struct JobQueue {
  convene::Shared<Ring> ring = convene::Shared<Ring>::open_or_create("jobs");
  convene::Cond not_full = convene::Cond::open_or_create("jobs.not-full");
  convene::Cond not_empty = convene::Cond::open_or_create("jobs.not-empty");
};

/// The `main` of both programs. Their one argument is how many jobs there are in all.
inline int run_on_queue(std::span<char*> arguments, void (*work)(const JobQueue&, std::uint64_t total)) try {
  const std::string_view text = arguments.size() == 2 ? arguments[1] : "";
  std::uint64_t total = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), total);
  if (error != std::errc() || end != text.end()) {
    std::cerr << "usage: " << arguments[0] << " NUMBER_OF_JOBS\n";
    return 2;
  }
  work(JobQueue(), total);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
