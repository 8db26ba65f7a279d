#include "daemon/shm/shm_backend.hpp"

#include <fcntl.h>

#include <mutex>
#include <unordered_set>

#include "daemon/shm/bus_guard.hpp"
#include "daemon/shm/deduplicator.hpp"
#include "daemon/shm/directory_monitor.hpp"
#include "daemon/shm/lease_token.hpp"
#include "daemon/shm/object_cache.hpp"
#include "daemon/shm/status_worker.hpp"
#include "daemon/shm/waits.hpp"
#include "shm/kinds/table.hpp"

namespace convene::daemon {
namespace {

// A call runs from start to answer on the caller's thread. The mutex, shared with the monitor's hooks, means
// that one change at a time has a receipt in doubt. Recovery itself needs no lock.
class ShmBackend final : public Backend {
 public:
  ShmBackend(const shm::Directory& directory, const RuntimeDirectory& runtime)
      : directory_(directory),
        deduplicator_(runtime, directory),
        groups_(directory),
        waits_(directory, deduplicator_),
        monitor_(directory, hooks()),
        statuses_(directory, [this](const std::string& name) { before_look(name); }) {
    monitor_.start();
  }

  void create(const Call& call, const NewGroup& group, Reply<std::string> reply) override {
    const std::scoped_lock lock(mutex_);
    const auto stub = Deduplicator::stub_of(call, group.name_is_generated ? ".generated" : call.name);
    if (group.name_is_generated) {
      if (const auto first = deduplicator_.first_answer(call, stub, Deduplicator::any_group))
        return reply(std::string(first->answer));
    }
    // Again only if others keep making and ending the group between our two looks.
    for (int tries = 0; tries < 100; ++tries) {
      const auto existing =
          find(call.name, group.exist_ok ? ObjectCache::Use::prolonging : ObjectCache::Use::looking);
      if (deduplicator_.first_answer(call, stub, id_of(existing))) return reply(call.name);
      if (existing && group.exist_ok) {
        shm::as<shm::Group>(*existing);
        deduplicator_.note(stub, id_of(existing), call.name);
        return reply(call.name);
      }
      if (!existing && !group.may_make) throw_too_many_objects(call);
      if (group.may_make && try_make(call, stub, group)) return reply(call.name);
      if (!group.exist_ok) break;
    }
    shm::throw_already_exists(directory_, call.name);
  }

  void add(const Call& call, std::int64_t delta, Reply<std::int64_t> reply) override {
    const std::scoped_lock lock(mutex_);
    const std::string count = change_once(call, [&](shm::Object& group, const auto& receipt_for) {
      return pack(shm::as<shm::Group>(group).add(
          delta, receipt_for([](const shm::Effect& outcome) { return pack(outcome.count); })));
    });
    reply(unpack<std::int64_t>(count));
    waits_.judge(call.name);
  }

  void start(const Call& call, const NewTask& task, Reply<Lease> reply) override {
    const std::scoped_lock lock(mutex_);
    std::string token = change_once(call, [&](shm::Object& group, const auto& receipt_for) {
      const auto token_of = [&](shm::Lease lease) {
        return LeaseToken{group.identity().id, lease, call.name}.text();
      };
      const auto source = task.claim ? shm::Source::claim : shm::Source::start;
      const shm::Lease lease =
          shm::as<shm::Group>(group)
              .try_begin({.source = source, .label = task.label, .lease = {{task.address, task.ttl}}},
                         receipt_for([&](const shm::Effect& outcome) { return token_of(outcome.lease()); }))
              ->lease();
      monitor_.look_soon(call.name);
      return token_of(lease);
    });
    reply(Lease{std::move(token), task.ttl});
  }

  void clear_failures(const Call& call, Reply<std::vector<Failure>> reply) override {
    const std::scoped_lock lock(mutex_);
    const std::string failures = change_once(call, [&](shm::Object& group, const auto& receipt_for) {
      recover(group);
      std::vector<Failure> cleared;
      shm::as<shm::Group>(group).clear(
          receipt_for([&](const shm::Effect&) { return pack_failures(cleared, 0); }), &cleared);
      return pack_failures(cleared, 0);
    });
    reply(unpack_failures(call.name, failures).failures());
  }

  void renew(const Call& /*call*/, std::vector<std::string> leases,
             Reply<std::vector<std::string>> reply) override {
    std::vector<LeaseToken> tokens;
    tokens.reserve(leases.size());
    for (const std::string& lease : leases) tokens.push_back(LeaseToken::parse(lease));
    std::vector<std::string> expired;
    for (std::size_t index = 0; index < tokens.size(); ++index) {
      const std::scoped_lock lock(mutex_);
      if (!renew_one(tokens[index])) expired.push_back(std::move(leases[index]));
    }
    reply(std::move(expired));
  }

  void finish(const Call& /*call*/, const std::string& lease, const std::string& error,
              Reply<Nothing> reply) override {
    const LeaseToken token = LeaseToken::parse(lease);
    const Deduplicator::ReceiptKey stub{.key = ReceiptLog::key_of(".lease", token.text()),
                                        .room = ReceiptLog::Room::reserved};
    const std::scoped_lock lock(mutex_);
    if (deduplicator_.first_answer({.name = token.name}, stub, token.group)) return reply(Nothing{});
    const bool finished = with_lease(token, [&](shm::Group& group) {
      return deduplicator_.transact(stub, token.name, [&](const auto& draft) {
        return group.finish(token.lease,
                            error.empty() ? std::nullopt : std::optional<std::string_view>(error),
                            [&](const shm::Effect& outcome) { draft(token.group, outcome.version, {}); });
      });
    });
    if (!finished) {
      shm::throw_error(
          Errc::lease_expired, token.name,
          "the lease ran out or its group is gone, so the task counts as lost; renew more often, or ask "
          "for a longer ttl");
    }
    reply(Nothing{});
    waits_.judge(token.name);
    monitor_.look_soon(token.name);  // The linger may begin.
  }

  void wait(const Call& call, bool fail_fast, Reply<Nothing> reply) override {
    const std::scoped_lock lock(mutex_);
    waits_.wait(call, find(call.name), fail_fast, std::move(reply));
  }

  void await_name(const Call& call, Reply<Nothing> reply) override {
    const std::scoped_lock lock(mutex_);
    if (find(call.name)) return reply(Nothing{});
    waits_.await_name(call, std::move(reply));
  }

  void cancel(std::uint64_t call_id) override {
    const std::scoped_lock lock(mutex_);
    waits_.cancel(call_id);
  }

  void remove(const Call& call, Reply<Nothing> reply) override {
    const std::scoped_lock lock(mutex_);
    const Deduplicator::ReceiptKey stub = Deduplicator::stub_of(call, call.name);
    const std::shared_ptr<shm::Object> object = find(call.name, ObjectCache::Use::looking);
    if (deduplicator_.first_answer(call, stub, id_of(object))) return reply(Nothing{});
    if (!object) shm::throw_not_found(directory_, call.name);
    deduplicator_.transact(stub, call.name, [&](const auto& draft) {
      draft(id_of(object), Deduplicator::removed, {});
      shm::remove(*object);
      return true;
    });
    monitor_.count_out(call.name);
    reply(Nothing{});
    waits_.judge(call.name);
  }

  void status(const Call& call, Reply<Status> reply) override { statuses_.status(call, std::move(reply)); }

  void list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply) override {
    statuses_.list(call, after, limit, std::move(reply));
  }

  Vitals vitals() override { return monitor_.vitals(); }

 private:
  DirectoryMonitor::Hooks hooks() {
    const auto locked = [this](auto hook) {
      return [this, hook](const auto&... arguments) {
        const std::scoped_lock lock(mutex_);
        return hook(arguments...);
      };
    };
    return {.changed = locked([this](const std::string& name) { return waits_.review(name); }),
            .gone = locked([this](const std::string& name, const std::exception_ptr& error) {
              groups_.forget(name);
              if (error) waits_.fail_all(name, error);
              waits_.review(name);
            }),
            .inherited = locked([this](const std::string& name) { extend_leases(name); }),
            .tick = locked([this] {
              deduplicator_.tick();
              waits_.tick();
            })};
  }

  std::shared_ptr<shm::Object> find(const std::string& name,
                                    ObjectCache::Use use = ObjectCache::Use::prolonging) {
    if (monitor_.is_starting()) extend_leases(name);
    return groups_.find(name, use);
  }

  void before_look(const std::string& name) {
    if (!monitor_.is_starting()) return;
    const std::scoped_lock lock(mutex_);
    extend_leases(name);
  }

  // Once for each group. Opening it in the usual way might end it, for the very leases that we are to extend.
  void extend_leases(const std::string& name) {
    try {
      shm::File file = shm::File::open(directory_.path_of(name), O_RDONLY);
      if (!file) return;
      const auto reader = shm::map_object(file, shm::Object::Role::reader);
      if (reader->leases().count == 0 || !extended_.insert(reader->identity().id).second) return;
      if (shm::File writable = reader->reopen(O_RDWR))
        shm::map_object(writable, shm::Object::Role::visitor)->extend_leases();
    } catch (const Error&) {
      return;  // Whoever looks next reports it.
    }
  }

  bool try_make(const Call& call, const Deduplicator::ReceiptKey& stub, const NewGroup& group) {
    shm::Blueprint blueprint = shm::Group::blueprint(call.name, group.count);
    blueprint.identity.id = shm::random_number() | 1;
    const bool made = deduplicator_.transact(stub, call.name, [&](const auto& draft) {
      draft(blueprint.identity.id, Deduplicator::made, call.name);
      // The directory afresh, whose permissions the file takes.
      return shm::try_create(shm::Directory::find(directory_.path()), call.name, blueprint, group.linger,
                             shm::Patience::brief) != nullptr;
    });
    if (made) monitor_.look_soon(call.name);
    return made;
  }

  // The answer of `change(group, receipt_for)`, or the first answer if the call is a repeat. `change` commits
  // with `receipt_for(answer)`, where `answer` turns an outcome into what `change` would return.
  template <class Change>
  std::string change_once(const Call& call, Change change) {
    const Deduplicator::ReceiptKey stub = Deduplicator::stub_of(call, call.name);
    const std::shared_ptr<shm::Object> group = find(call.name);
    if (const auto first = deduplicator_.first_answer(call, stub, id_of(group)))
      return std::string(first->answer);
    if (!group) shm::throw_not_found(directory_, call.name);
    shm::as<shm::Group>(*group);
    std::string result;
    deduplicator_.transact(stub, call.name, [&](const auto& draft) {
      result = change(*group, [&](auto answer) -> shm::Receipt {
        if (!stub.key) return {};
        return [&, answer](const shm::Effect& outcome) {
          draft(id_of(group), outcome.version, answer(outcome));
        };
      });
      check_intact(*group);
      return true;
    });
    return result;
  }

  // Whether `act(group)` found the lease alive. If it has only just run out, it is recorded as lost before
  // its holder hears so, or a restart could extend it after all.
  template <class Act>
  bool with_lease(const LeaseToken& token, Act act) {
    const std::shared_ptr<shm::Object> group = find(token.name, ObjectCache::Use::by_lease);
    if (!group || id_of(group) != token.group || group->kind() != Kind::wait_group) return false;
    const bool alive = act(shm::as<shm::Group>(*group));
    check_intact(*group);
    const shm::u32 slot = token.lease.slot;
    if (!alive && slot - 1 < group->capacity() && group->slot(slot).cell.stamp() == token.lease.version)
      recover(*group);
    return alive;
  }

  // One damaged group must not cost a client its other leases.
  bool renew_one(const LeaseToken& token) {
    try {
      return with_lease(token, [&](shm::Group& group) { return group.renew(token.lease); });
    } catch (const Error& error) {
      if (error.errc() == Errc::limit_reached) throw;
      return false;
    }
  }

  void recover(shm::Object& group) {
    report_recoveries(group.name(), group.recover(shm::Search::blockers));
    waits_.judge(group.name());
  }

  const shm::Directory directory_;
  std::mutex mutex_;
  Deduplicator deduplicator_;
  ObjectCache groups_;
  Waits waits_;
  std::unordered_set<std::uint64_t> extended_;
  // Last, so that their threads end first. The worker's asks the monitor.
  DirectoryMonitor monitor_;
  StatusWorker statuses_;
};

}  // namespace

std::unique_ptr<Backend> make_shm_backend(const shm::Directory& directory, const RuntimeDirectory& runtime) {
  survive_truncation();
  return std::make_unique<ShmBackend>(directory, runtime);
}

}  // namespace convene::daemon
