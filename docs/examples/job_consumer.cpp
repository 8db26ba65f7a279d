// Squares the numbers that job_producer puts. The queue stays until `convene rm jobs` removes it.

#include <charconv>
#include <convene/convene.hpp>
#include <cstdint>
#include <iostream>

int main() try {
  const auto jobs = convene::Queue::open_or_create("jobs");
  while (std::optional<convene::Item> job = jobs.take("job_consumer")) {
    const std::string_view text = job->data();
    std::uint32_t number = 0;
    if (const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
        error != std::errc() || end != text.end()) {
      job->fail("it is not a number");
      continue;
    }
    std::cout << "job " << job->id() << ": " << std::uint64_t{number} * number << '\n' << std::flush;
    job->done();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
