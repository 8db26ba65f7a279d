#include "daemon/shm/shm_backend.hpp"

#include "daemon/shm/bus_guard.hpp"
#include "daemon/shm/event_log.hpp"
#include "daemon/shm/exit_monitor.hpp"
#include "daemon/shm/operations.hpp"
#include "daemon/shm/worker_thread.hpp"

namespace convene::daemon {
namespace {

using namespace std::chrono_literals;

// The monitor reports a new name at once. The poll each second is for an event that was dropped.
class FileWait final : public PendingWait {
 public:
  FileWait(ObjectCache& objects, std::string name)
      : PendingWait({}), objects_(objects), name_(std::move(name)) {}

  Progress poll() override {
    return objects_.find(name_) ? Progress{Answer{}} : Progress{.poll_again = Clock::now() + 1s};
  }

 private:
  ObjectCache& objects_;
  std::string name_;
};

class ShmBackend final : public Backend {
 public:
  ShmBackend(Scheduler& scheduler, const shm::Directory& directory, const RuntimeDirectory& runtime)
      : scheduler_(scheduler),
        directory_(directory),
        store_id_(runtime.id()),
        log_(runtime),
        deduplicator_(runtime, directory),
        exits_(directory, runtime) {}

  void start(Changed changed) override {
    changed_ = std::move(changed);
    scheduler_.every(1s, [this] {
      deduplicator_.tick();
      // A process may have died between its change and its touch of the file.
      scheduler_.for_each_key(waits_.by_name(), [this](const std::string& name) { on_file_event(name); });
    });
    monitor_.start();
  }

  void apply(const Call& call, Reply<Answer> reply) override {
    reply(result_of([&] {
      return std::visit([&](const auto& operation) { return operations_.apply(call, operation); },
                        call.operation);
    }));
    changed_(call.name);  // The daemon's own changes touch no file.
  }

  std::shared_ptr<PendingWait> await_name(const std::string& name) override {
    return std::make_shared<FileWait>(objects_, name);
  }

  [[nodiscard]] std::string name_in(const std::string& lease) const override {
    return LeaseToken::parse(lease).name;
  }

  bool is_slow_to_recover(const std::string& name) override {
    const auto object = result_of([&] { return objects_.find(name); });
    return object.index() == 0 && std::get<0>(object) && SegmentOperations::is_large(*std::get<0>(object));
  }

  void renew(std::vector<std::string> leases, Deadline /*deadline*/,
             Reply<std::vector<std::string>> reply) override {
    scheduler_.in_slices([this, leases = std::move(leases), reply = std::move(reply), next = std::size_t{0},
                          expired = std::vector<std::string>(),
                          object = std::shared_ptr<shm::Object>()]() mutable {
      if (next == leases.size()) {
        reply(std::move(expired));
        return false;
      }
      const Result<bool> live = result_of([&] { return renew_one(LeaseToken::parse(leases[next]), object); });
      // One damaged object must not cost a client its other leases. A lack of descriptors says nothing of it.
      if (errc_of(live) == Errc::limit_reached) {
        reply(std::get<1>(live));
        return false;
      }
      if (live != Result<bool>(true)) expired.push_back(std::move(leases[next]));
      ++next;
      return true;
    });
  }

  void status(const std::string& name, Reply<Status> reply) override {
    worker_.submit([this, name] { return status_of(name); }, std::move(reply));
  }

  void list(const std::string& after, std::size_t limit, Reply<Page> reply) override {
    worker_.submit([this, after, limit] { return page_after(after, limit); }, std::move(reply));
  }

  void store_id(Deadline /*deadline*/, Reply<std::string> reply) override { reply(store_id_); }

  Vitals vitals() override { return monitor_.vitals(); }

 private:
  DirectoryMonitor::Hooks hooks() {
    return {
        .changed =
            [this](const std::string& name) {
              bool has_waits = false;
              scheduler_.enter([&] { has_waits = on_file_event(name); });
              return has_waits;
            },
        .gone =
            [this](const std::string& name, const std::exception_ptr& error) {
              scheduler_.enter([&] {
                objects_.forget(name);
                if (error) waits_.fail(name, error);
                on_file_event(name);
              });
            },
        .inherited = [this](const std::string& name) { before_opening(name); },
        .visited = [this](const std::string& name,
                          const shm::Maintained& found) { exits_.track(name, found.id_for_early_notice); },
        .logged = [this] { log_.drain(); }};
  }

  // The waits are polled first, so that the system call does not delay an answer.
  bool on_file_event(const std::string& name) {
    const bool has_waits = changed_(name);
    if (waits_.check_file(name)) changed_(name);
    return has_waits;
  }

  // `object` is that of the lease before, which is often the same.
  bool renew_one(const LeaseToken& token, std::shared_ptr<shm::Object>& object) {
    if (id_of(object) != token.object || !object || object->name() != token.name) {
      object = operations_.find_holder(token);
    }
    if (object && SegmentOperations::renew(*object, token.lease)) return true;
    changed_(token.name);
    return false;
  }

  // The rest runs on the other threads.

  void before_opening(const std::string& name) {
    if (monitor_.is_starting()) scheduler_.enter([&] { objects_.extend_leases_once(name); });
  }

  Status status_of(const std::string& name) {
    before_opening(name);
    const std::shared_ptr<shm::Object> object = shm::open(directory_, name, shm::Object::Role::visitor);
    object->recover(shm::Search::everyone);
    Status status = object->status();
    object->check_intact();
    return status;
  }

  Page page_after(const std::string& after, std::size_t limit) {
    if (after.empty() || listed_names_.empty()) {
      listed_names_ = directory_.names();
      std::ranges::sort(listed_names_);
    }
    Page page;
    auto name = std::ranges::upper_bound(listed_names_, after);
    for (; name != listed_names_.end() && page.objects.size() < limit && !page.is_full(); ++name) {
      try {
        page.add(status_of(*name));
      } catch (const Error& error) {
        if (error.errc() == Errc::limit_reached) throw;  // That says nothing about the file.
      }
    }
    if (name != listed_names_.end()) page.resume_after = page.objects.back().name;
    return page;
  }

  Scheduler& scheduler_;
  const shm::Directory directory_;
  const std::string store_id_;
  Changed changed_;
  const EventLog log_;
  Deduplicator deduplicator_;
  ExitMonitor exits_;
  DirectoryMonitor monitor_{directory_, hooks()};
  ObjectCache objects_{directory_, monitor_};
  SegmentWaits waits_{directory_, deduplicator_};
  SegmentOperations operations_{directory_, objects_, deduplicator_, waits_, monitor_};
  // Only the worker uses this. It is read anew for each first page, so no listing misses an object that
  // existed when it began.
  std::vector<std::string> listed_names_;
  WorkerThread worker_{scheduler_};
};

}  // namespace

std::unique_ptr<Backend> make_shm_backend(Scheduler& scheduler, const shm::Directory& directory,
                                          const RuntimeDirectory& runtime) {
  survive_truncation();
  return std::make_unique<ShmBackend>(scheduler, directory, runtime);
}

}  // namespace convene::daemon
