#include "daemon/base/log.hpp"

#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <thread>
#include <utility>

#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr std::size_t max_queued_lines = 16'384;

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

void log_failure(std::string_view object, const Failure& failure, std::string_view remark) {
  log_warning(shm::quote(object) + ": " + to_string(failure) + std::string(remark));
}

}  // namespace convene::daemon
