// Puts each line of its input into a queue, for any number of job_consumer:
//
//   job_consumer & job_consumer &
//   seq 1000 | job_producer
//
// Kill a consumer at any time, and start another. No job is lost: the one that it was working on is done
// again.

#include <convene/convene.hpp>
#include <iostream>
#include <string>

int main() try {
  const auto jobs = convene::Queue::open_or_create("jobs");
  for (std::string line; std::getline(std::cin, line);) jobs.put(line);
  jobs.close();
  jobs.wait();  // Throws if a job has failed, or has killed three consumers.
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
