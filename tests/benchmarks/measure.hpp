#pragma once

// Statistics and table cells that all benchmarks share.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

namespace convene::bench {

/// The value below which `share` of the samples lie.
inline double percentile(std::vector<double> samples, double share) {
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  const auto rank = static_cast<std::size_t>(share * static_cast<double>(samples.size()));
  return samples[std::min(rank, samples.size() - 1)];
}

inline double median(const std::vector<double>& samples) { return percentile(samples, 0.5); }

inline double geometric_mean(const std::vector<double>& samples) {
  double logarithms = 0;
  for (const double sample : samples) logarithms += std::log(sample);
  return std::exp(logarithms / static_cast<double>(samples.size()));
}

/// Half the distance between the quartiles, as a share of the median.
inline double spread(const std::vector<double>& samples) {
  return (percentile(samples, 0.75) - percentile(samples, 0.25)) / 2 / median(samples);
}

/// Three significant digits, without an exponent.
inline std::string figure(double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*f", value < 10 ? 2 : value < 100 ? 1 : 0, value);
  return text.data();
}

/// Such as "13.4 µs".
inline std::string duration_text(double nanoseconds) {
  for (const char* unit : {" ns", " µs", " ms"}) {
    if (nanoseconds < 1000) return figure(nanoseconds) + unit;
    nanoseconds /= 1000;
  }
  return figure(nanoseconds) + " s";
}

/// Such as "13.4 µs ±3%".
inline std::string with_spread(double typical, const std::vector<double>& nanoseconds) {
  return duration_text(typical) + " ±" + std::to_string(static_cast<int>(100 * spread(nanoseconds))) + "%";
}

inline std::string median_and_spread(const std::vector<double>& nanoseconds) {
  return with_spread(median(nanoseconds), nanoseconds);
}

/// Prints one row of a Markdown table.
inline void print_row(const std::vector<std::string>& cells) {
  for (const std::string& cell : cells) std::printf("| %s ", cell.c_str());
  std::puts("|");
  std::fflush(stdout);
}

inline void print_heading(const std::vector<std::string>& cells) {
  std::puts("");
  print_row(cells);
  print_row(std::vector<std::string>(cells.size(), "---"));
}

}  // namespace convene::bench
