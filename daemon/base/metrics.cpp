#include "daemon/base/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <atomic>

#include "daemon/base/log.hpp"
#include "shm/base/clock.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

using shm::Clock;
using shm::Deadline;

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

}  // namespace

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
