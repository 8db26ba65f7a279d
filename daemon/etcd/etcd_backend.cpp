#include "daemon/etcd/etcd_backend.hpp"

#include <boost/algorithm/string/join.hpp>

#include "daemon/base/log.hpp"
#include "daemon/etcd/heartbeat.hpp"
#include "daemon/etcd/jobs.hpp"
#include "daemon/etcd/queries.hpp"
#include "daemon/etcd/reaper.hpp"
#include "daemon/etcd/waits.hpp"

namespace convene::daemon {
namespace etcd {
namespace {

constexpr std::chrono::seconds close_interval{10};
constexpr std::size_t tasks_per_renewal = 64;
// etcd renews one lease at a time. With thousands under way at once, every attempt would time out.
constexpr std::size_t renewals_at_once = 8;

// A transaction that got no answer may have committed all the same, and left a waiter on record for whom
// nobody waits. A Begin sees to that itself.
Reply<Answer> withdraw_if_unanswered(const ObjectPtr& object, const Call& call, Reply<Answer> reply) {
  const bool joins_line = std::holds_alternative<op::AwaitSignal>(call.operation);
  if (!joins_line && !std::holds_alternative<op::Wait>(call.operation) &&
      !std::holds_alternative<op::Arrive>(call.operation))
    return reply;
  return [object, joins_line, id = call.request_id, reply = std::move(reply)](Result<Answer> result) {
    if (errc_of(result) == Errc::unavailable) {
      submit_exit(*object, id, {});
      if (joins_line) object->batcher.submit(leave_line_job(id));
    }
    reply(std::move(result));
  };
}

class EtcdBackend final : public Backend {
 public:
  EtcdBackend(EventLoop& loop, const EtcdOptions& options)
      : store_(loop, options),
        reaper_(store_, [this](const std::string& key) { reap(key); }),
        heartbeat_(store_, [this](const EtcdError& error) {
          for_each_object([error](const auto& entry) { entry->second->fail_waits(error); });
        }) {}

  void start(Changed changed) override {
    store_.changed = std::move(changed);
    store_.loop.every(close_interval, [this] { close_unused(); });
  }

  void apply(const Call& call, Reply<Answer> reply) override {
    const ObjectPtr object = open(call.name);
    reply = withdraw_if_unanswered(object, call, std::move(reply));
    std::visit([&](const auto& operation) { submit(object, call, operation, std::move(reply)); },
               call.operation);
  }

  std::shared_ptr<PendingWait> await_name(const std::string& name) override {
    return wait_for_name(open(name));
  }

  [[nodiscard]] std::string name_in(const std::string& lease) const override {
    return Token::parse(lease).name;
  }

  void renew(std::vector<std::string> leases, Deadline deadline,
             Reply<std::vector<std::string>> reply) override {
    if (leases.empty()) return reply(std::move(leases));
    const auto renewal = std::make_shared<Renewal>(store_.loop, "etcd", deadline, std::move(reply));
    for (std::size_t index = 0; index < leases.size(); ++index) {
      if (index % tasks_per_renewal == 0) renewal->parts.emplace_back();
      renewal->parts.back().push_back(Token::parse(leases[index]));
    }
    renewal->ended.resize(renewal->parts.size());
    for (std::size_t worker = 0; worker < std::min(renewals_at_once, renewal->parts.size()); ++worker) {
      spawn(renew_parts(renewal), "etcd", [renewal](const auto& error) { renewal->give(error); });
    }
  }

  void status(const std::string& name, Reply<Status> reply) override { describe_soon(name, reply, true); }

  void list(const std::string& after, std::size_t limit, Reply<Page> reply) override {
    spawn(list_page(after, limit, reply), "etcd", reply);
  }

  void store_id(Deadline deadline, Reply<std::string> reply) override {
    const auto caller = std::make_shared<PendingReply<std::string>>(store_.loop, "etcd", deadline, reply);
    spawn(read_store_id(caller), "etcd", [caller](const auto& error) { caller->give(error); });
  }

  Vitals vitals() override { return heartbeat_.vitals(); }

 private:
  using Objects = std::unordered_map<std::string, ObjectPtr>;

  struct Renewal : PendingReply<std::vector<std::string>> {
    using PendingReply::PendingReply;
    std::vector<std::vector<Token>> parts;
    std::vector<std::vector<std::string>> ended;
    std::size_t parts_begun = 0;
    std::size_t parts_done = 0;
  };

  template <class Operation>
  void submit(const ObjectPtr& object, const Call& call, const Operation& /*operation*/,
              Reply<Answer> reply) {
    const auto caller = std::make_shared<PendingCall>(store_.loop, object, call, std::move(reply));
    object->batcher.submit(make_job(caller, std::get<Operation>(caller->call.operation)));
  }

  static void submit(const ObjectPtr& object, const Call& call, const op::Begin& /*begin*/,
                     Reply<Answer> reply) {
    submit_begin(object, call, std::move(reply));
  }

  const ObjectPtr& open(const std::string& name) {
    ObjectPtr& object = objects_[name];
    if (!object) object = std::make_shared<OpenObject>(store_, name);
    object->used = true;
    return object;
  }

  void for_each_object(std::function<void(Objects::iterator)> visit) {
    store_.loop.for_each_key(objects_, [this, visit = std::move(visit)](const std::string& name) {
      if (const auto entry = objects_.find(name); entry != objects_.end()) visit(entry);
    });
  }

  void close_unused() {
    for_each_object([this](Objects::iterator entry) {
      OpenObject& object = *entry->second;
      const bool has_waits = entry->second.use_count() > 1 || object.is_timing_idleness();
      if (!std::exchange(object.used, false) && !object.batcher.busy() && !has_waits) objects_.erase(entry);
    });
  }

  // `key` is a record under `Keys::held` whose lease may have run out.
  void reap(const std::string& key) {
    open(store_.keys.holder(key))
        ->batcher.submit(key.starts_with(store_.keys.tasks())       ? reap_task_job(key)
                         : key.starts_with(store_.keys.vacancies()) ? reap_vacancy_job(key)
                         : key.starts_with(store_.keys.stagings())  ? reap_staging_job(key)
                                                                    : reap_timer_job(key));
  }

  // Runs `work` in the background, and tells `on_error` if etcd does not serve it.
  void spawn(Async<> work, std::string subject, std::function<void(std::exception_ptr)> on_error) {
    store_.loop.spawn(catch_error(std::move(work), std::move(subject), std::move(on_error)));
  }

  static Async<> catch_error(Async<> work, std::string subject,
                             std::function<void(std::exception_ptr)> on_error) {
    try {
      co_await std::move(work);
    } catch (const EtcdError& error) {
      on_error(make_error(error.code, subject, error.what()));
    }
  }

  // Goes on after the caller has given up, since the last leases in its list would otherwise never be
  // renewed.
  Async<> renew_parts(std::shared_ptr<Renewal> renewal) {
    while (renewal->parts_begun < renewal->parts.size()) {
      const std::size_t part = renewal->parts_begun++;
      std::vector<std::string> ended = co_await renew_tasks(store_, renewal->parts[part]);
      renewal->ended[part] = std::move(ended);
      ++renewal->parts_done;
    }
    if (renewal->parts_done < renewal->parts.size()) co_return;
    std::vector<std::string> all;
    for (const auto& some : renewal->ended) all.insert(all.end(), some.begin(), some.end());
    renewal->give(std::move(all));
  }

  // After the jobs that are in line, so that a wait which has been answered no longer shows.
  void describe_soon(const std::string& name, const Reply<Status>& reply, bool recover) {
    const auto describe = [=, this](const Snapshot&) {
      spawn(describe_now(name, reply, recover), name, reply);
    };
    open(name)->batcher.submit({.build = [describe](TxnBuilder&) { return Effect(describe); }});
  }

  Async<> describe_now(std::string name, Reply<Status> reply, bool recover) {
    const std::vector<std::string> names(1, name);
    std::vector<StatusResult> results = co_await query_statuses(store_, names);
    if (recover && !results[0].lost.empty()) {
      for (const std::string& key : results[0].lost) reap(key);
      describe_soon(name, reply, false);
    } else {
      open(name)->hear(results[0].snapshot);
      reply(std::move(results[0].status));
    }
  }

  Async<> list_page(std::string after, std::size_t limit, Reply<Page> reply) {
    Page page = co_await list_groups(store_, after, limit);
    reply(std::move(page));
  }

  // The first daemon to be asked picks it. etcd's own id would not do: clusters with equal settings share it.
  Async<> read_store_id(std::shared_ptr<PendingReply<std::string>> caller) {
    const std::string key = store_.keys.store_id();
    api::TxnRequest read;
    add_get(*read.mutable_success(), key);
    const api::TxnResponse response = co_await store_.client.txn(read);
    // The put goes in a request of its own, since an etcd at its quota refuses every request that has one.
    if (range_at(response, 0).kvs().empty()) {
      api::TxnRequest pick;
      require_revision(pick, key, 0);
      add_put(*pick.mutable_success(), key, std::to_string(store_.keys.daemon()), 0);
      co_await store_.client.txn(pick);
      co_await read_store_id(caller);
      co_return;
    }
    caller->give(range_at(response, 0).kvs(0).value());
  }

  Store store_;
  Objects objects_;
  Reaper reaper_;
  Heartbeat heartbeat_;
};

}  // namespace
}  // namespace etcd

std::unique_ptr<Backend> make_etcd_backend(EventLoop& loop, const EtcdOptions& options) {
  const std::string members = boost::algorithm::join(options.endpoints, ", ");
  log_info(printable("keeping the groups in etcd at " + members + ", under " + options.prefix));
  return std::make_unique<etcd::EtcdBackend>(loop, options);
}

}  // namespace convene::daemon
