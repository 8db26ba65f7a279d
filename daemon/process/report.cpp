#include "daemon/process/report.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>

#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr std::size_t max_queued_lines = 16'384;

constexpr std::array recovery_names{"task", "lease", "waiter", "lock", "object"};
constexpr std::array code_names{
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

struct Metrics {
  Metrics() {
    for (const char* kind : recovery_names) recoveries.Add({{"kind", kind}});
  }

  prometheus::Family<prometheus::Gauge>& gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  prometheus::Gauge& gauge(const char* name, const char* help) { return gauges(name, help).Add({}); }
  prometheus::Family<prometheus::Counter>& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  prometheus::Gauge& objects = gauge("convene_objects", "Objects of every kind.");
  prometheus::Gauge& leases = gauge("convene_leases", "Tasks that remote workers hold.");
  prometheus::Gauge& waiters = gauge("convene_waiters", "Remote calls that are blocked.");
  prometheus::Gauge& oldest_wait =
      gauge("convene_oldest_wait_seconds", "How long the oldest of them has been.");
  prometheus::Gauge& failed = gauge("convene_objects_with_failures", "Objects with a failure on record.");
  prometheus::Gauge& serving = gauge("convene_serving", "0 while etcd does not serve this daemon, else 1.");
  prometheus::Family<prometheus::Gauge>& expiries =
      gauges("convene_certificate_expiry_timestamp_seconds", "When a certificate in use expires.");
  std::atomic<Deadline> alive_until{};
  prometheus::Family<prometheus::Counter>& recoveries =
      counters("convene_recoveries_total", "What the daemon recovered after deaths and expiries.");
  prometheus::Family<prometheus::Counter>& calls = counters("convene_calls_total", "Calls that have ended.");
  prometheus::Family<prometheus::Histogram>& latencies = prometheus::BuildHistogram()
                                                             .Name("convene_call_duration_seconds")
                                                             .Help("From a call's arrival to its answer.")
                                                             .Register(registry);
  prometheus::Histogram::BucketBoundaries buckets{25e-6, 1e-4, 25e-5, 1e-3, 25e-4, 0.01,
                                                  0.1,   1,    10,    100,  1000};
};

// Null until asked for, and then never destroyed: other threads report until the process ends.
std::atomic<Metrics*> metrics = nullptr;

// The journal reads a syslog priority such as "<4>" at the start of a line.
class JournalPriority final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    line.push_back(std::string_view("7764327").at(static_cast<std::size_t>(message.level)));
  }
  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JournalPriority>();
  }
};

// The variable is inherited, so systemd.exec(5) says to compare it with the descriptor.
bool logging_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file {};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         stream == std::to_string(file.st_dev) + ':' + std::to_string(file.st_ino);
}

}  // namespace

void start_log(const std::string& level) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<JournalPriority>('*').set_pattern(logging_to_journal() ? "<%*>%v"
                                                                             : "%Y-%m-%d %T.%e %l: %v");
  spdlog::init_thread_pool(max_queued_lines, 1);
  spdlog::set_default_logger(spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>("convened"));
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(level));
}

void flush_log() {
  const auto writer = spdlog::thread_pool();
  if (!writer) return;
  spdlog::default_logger_raw()->flush();  // The writer takes this from the queue after its last line.
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (writer->queue_size() != 0 && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void report_dropped_lines() {
  static std::size_t reported = 0;
  const auto writer = spdlog::thread_pool();
  const std::size_t dropped = writer->overrun_counter();
  if (dropped == reported || writer->queue_size() > max_queued_lines / 2) return;
  log_error(std::to_string(dropped - std::exchange(reported, dropped)) +
            " lines of this log were dropped, because its reader was too slow");
}

void log_debug(std::string_view text) { spdlog::log(spdlog::level::debug, text); }
void log_info(std::string_view text) { spdlog::log(spdlog::level::info, text); }
void log_warning(std::string_view text) { spdlog::log(spdlog::level::warn, text); }
void log_error(std::string_view text) { spdlog::log(spdlog::level::err, text); }

void start_metrics(const std::string& version) {
  metrics = new Metrics;
  metrics.load()->gauges("convene_build_info", "The daemon's version.").Add({{"version", version}}).Set(1);
}

std::string metrics_text() {
  return prometheus::TextSerializer().Serialize(metrics.load()->registry.Collect());
}

void report_recovery(Recovery kind, std::string_view object, std::string_view what) {
  if (Metrics* counted = metrics) {
    counted->recoveries.Add({{"kind", recovery_names.at(static_cast<std::size_t>(kind))}}).Increment();
  }
  (kind == Recovery::object ? log_info : log_warning)(shm::quote(object) + ": " + std::string(what));
}

void report_failure(std::string_view object, const Failure& failure, std::string_view remark) {
  log_warning(shm::quote(object) + ": " + to_string(failure) + std::string(remark));
}

void report_call(const char* method, int code, std::chrono::nanoseconds latency) {
  Metrics* counted = metrics;
  if (counted == nullptr) return;
  counted->calls.Add({{"method", method}, {"code", code_names.at(static_cast<std::size_t>(code))}})
      .Increment();
  counted->latencies.Add({{"method", method}}, counted->buckets)
      .Observe(std::chrono::duration<double>(latency).count());
}

void report_vitals(const Vitals& vitals, std::size_t waiters, std::chrono::nanoseconds oldest_wait) {
  Metrics* counted = metrics;
  if (counted == nullptr) return;
  counted->objects.Set(static_cast<double>(vitals.objects));
  counted->leases.Set(static_cast<double>(vitals.leases));
  counted->waiters.Set(static_cast<double>(waiters));
  counted->oldest_wait.Set(std::chrono::duration<double>(oldest_wait).count());
  counted->serving.Set(vitals.serving ? 1 : 0);
  if (vitals.turning) counted->alive_until = Clock::now() + std::chrono::seconds(5);
}

void report_objects_with_failures(std::int64_t count) {
  if (Metrics* counted = metrics) counted->failed.Set(static_cast<double>(count));
}

void report_certificate(const std::string& file, std::time_t expiry) {
  Metrics* counted = metrics;
  if (counted != nullptr && !file.empty())
    counted->expiries.Add({{"file", printable(file)}}).Set(static_cast<double>(expiry));
}

bool is_alive() { return Clock::now() < metrics.load()->alive_until.load(); }
bool is_ready() { return is_alive() && metrics.load()->serving.Value() != 0; }

}  // namespace convene::daemon
