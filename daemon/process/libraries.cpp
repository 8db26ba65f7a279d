#include "daemon/process/libraries.hpp"

#include <absl/synchronization/mutex.h>
#include <google/protobuf/message_lite.h>
#include <grpcpp/grpcpp.h>

#include <convene/status.hpp>
#include <cstdlib>

#include "daemon/base/log.hpp"

// Protobuf has logged through Abseil since version 22, and gRPC since 1.65. Before, each had a hook of its
// own.
#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#else
#include <google/protobuf/stubs/logging.h>
#endif

namespace convene::daemon {
namespace {

#if GOOGLE_PROTOBUF_VERSION >= 4022000
class AbseilLog final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    // A caller's malformed request makes Protobuf complain, which is no trouble of the daemon's.
    const bool is_protobuf = entry.source_filename().find("google/protobuf") != std::string_view::npos;
    const std::string message = (is_protobuf ? "Protobuf: " : "gRPC: ") + printable(entry.text_message());
    is_protobuf || entry.log_severity() == absl::LogSeverity::kInfo ? log_debug(message)
                                                                    : log_warning(message);
  }
};
#endif

void redirect_logs() {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new AbseilLog);
#else
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& message) {
        log_debug("Protobuf: " + printable(message));
      });
#endif
#if GRPC_CPP_VERSION_MINOR < 65
  gpr_set_log_function([](gpr_log_func_args* entry) { log_warning("gRPC: " + printable(entry->message)); });
#endif
}

}  // namespace

void prepare_libraries() {
  // Debian's Abseil records the order of gRPC's locks unless told not to, at a tenth of each call's time.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // The names of etcd's members then go through the system's name services, as for any other program.
  setenv("GRPC_DNS_RESOLVER", "native", 0);
  redirect_logs();
}

}  // namespace convene::daemon
