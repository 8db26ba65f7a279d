#include "daemon/etcd/etcd_backend.hpp"

#include <boost/algorithm/string/join.hpp>

#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/heartbeat.hpp"
#include "daemon/etcd/queries.hpp"
#include "daemon/etcd/reaper.hpp"
#include "daemon/etcd/waits.hpp"
#include "daemon/process/report.hpp"

namespace convene::daemon {
namespace etcd {
namespace {

constexpr std::chrono::seconds close_interval{10};
constexpr std::chrono::seconds first_contact_limit{2};
constexpr std::size_t tasks_per_renewal = 64;
// etcd renews one lease at a time. With thousands under way at once, every attempt would time out.
constexpr std::size_t renewals_at_once = 8;

bool is_refusal(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& known) {
    return known.errc() != Errc::unavailable;
  }
}

// Each method hands its call to the loop's thread, where the rest happens.
class EtcdBackend final : public Backend {
 public:
  explicit EtcdBackend(const EtcdOptions& options)
      : store_(options),
        reaper_(store_, [this](const std::string& key) { reap(key); }),
        heartbeat_(store_, [this](const EtcdError& error) {
          for (auto& entry : objects_) entry.second.waits.fail_all(error);
        }) {
    close_unused();
    refile_tickets();
    store_.loop.start();
    heartbeat_.await_first(first_contact_limit);
  }
  ~EtcdBackend() override { store_.loop.stop(); }

  void create(const Call& call, const NewGroup& group, Reply<std::string> reply) override {
    submit(call, std::move(reply), [group](const auto& answer) { return create_job(answer, group); });
  }

  void add(const Call& call, i64 delta, Reply<i64> reply) override {
    submit(call, std::move(reply), [delta](const auto& answer) { return add_job(answer, delta); });
  }

  void wait(const Call& call, bool fail_fast, Reply<Nothing> reply) override {
    store_.loop.post([=, this] { open(call.name).waits.wait(call, fail_fast, cancellable(call, reply)); });
  }

  void await_name(const Call& call, Reply<Nothing> reply) override {
    store_.loop.post([=, this] { open(call.name).waits.await_name(call, cancellable(call, reply)); });
  }

  void cancel(std::uint64_t call_id) override {
    store_.loop.post([this, call_id] {
      if (const auto found = blocked_.find(call_id); found != blocked_.end()) found->second->cancel(call_id);
    });
  }

  void start(const Call& call, const NewTask& task, Reply<Lease> reply) override {
    store_.loop.post([=, this] {
      const auto lease = std::make_shared<Token>(Token{0, call.name});
      const auto answer = pending_reply<Lease>(call, [this, lease, reply](const Outcome<Lease>& outcome) {
        const bool unused = outcome.index() == 0 ? std::get<0>(outcome).token != lease->text()
                                                 : is_refusal(std::get<1>(outcome));
        if (unused && lease->lease != 0) store_.client.revoke(lease->lease);
        reply(outcome);
      });
      run(answer, grant_and_start(answer, task, lease));
    });
  }

  void renew(const Call& call, std::vector<std::string> leases,
             Reply<std::vector<std::string>> reply) override {
    const auto renewal = std::make_shared<Renewal>();
    for (std::size_t index = 0; index < leases.size(); ++index) {
      if (index % tasks_per_renewal == 0) renewal->parts.emplace_back();
      renewal->parts.back().push_back(Token::parse(leases[index]));
    }
    if (leases.empty()) return reply(std::move(leases));
    renewal->ended.resize(renewal->parts.size());
    store_.loop.post([=, this] {
      renewal->answer = pending_reply(call, reply);
      for (std::size_t worker = 0; worker < std::min(renewals_at_once, renewal->parts.size()); ++worker) {
        run(renewal->answer, renew_parts(renewal));
      }
    });
  }

  void finish(const Call& call, const std::string& lease, const std::string& error,
              Reply<Nothing> reply) override {
    const Token token = Token::parse(lease);
    Call named = call;
    named.name = token.name;
    submit(named, std::move(reply),
           [this, token, error](const auto& answer) { return finish_job(store_, answer, token, error); });
  }

  void clear_failures(const Call& call, Reply<std::vector<Failure>> reply) override {
    submit(call, std::move(reply), clear_job);
  }

  void status(const Call& call, Reply<Status> reply) override {
    store_.loop.post([=, this] { describe_soon(pending_reply(call, reply), true); });
  }

  void list(const Call& call, const std::string& after, std::size_t limit, Reply<Page> reply) override {
    store_.loop.post([=, this] {
      const ReplyPtr<Page> answer = pending_reply(call, reply);
      run(answer, list_page(answer, after, limit));
    });
  }

  void remove(const Call& call, Reply<Nothing> reply) override { submit(call, std::move(reply), remove_job); }

  Vitals vitals() override { return heartbeat_.vitals(); }

 private:
  // What the daemon has in memory for one name. It holds nothing that is not in etcd, but for its callers.
  struct OpenObject {
    OpenObject(Store& store, const std::string& name) : batcher(store, name), waits(store, batcher) {}
    TxnBatcher batcher;
    Waits waits;
    bool used = true;
  };

  struct Renewal {
    ReplyPtr<std::vector<std::string>> answer;
    std::vector<std::vector<Token>> parts;
    std::vector<std::vector<std::string>> ended;
    std::size_t parts_begun = 0;
    std::size_t parts_done = 0;
  };

  OpenObject& open(const std::string& name) {
    OpenObject& found = objects_.try_emplace(name, store_, name).first->second;
    found.used = true;
    return found;
  }

  void close_unused() {
    for (auto entry = objects_.begin(); entry != objects_.end();) {
      OpenObject& each = entry->second;
      const bool keep = std::exchange(each.used, false) || each.batcher.busy() || !each.waits.empty();
      entry = keep ? std::next(entry) : objects_.erase(entry);
    }
    store_.loop.at(Clock::now() + close_interval, [this] { close_unused(); });
  }

  void refile_tickets() {
    for (auto& entry : objects_) entry.second.waits.refile_tickets();
    store_.loop.at(Clock::now() + receipt_lifetime / 2, [this] { refile_tickets(); });
  }

  void reap(const std::string& key) { open(store_.keys.holder(key)).batcher.submit(reap_job(store_, key)); }

  template <class Value>
  ReplyPtr<Value> pending_reply(const Call& call, Reply<Value> reply) {
    return std::make_shared<PendingReply<Value>>(store_.loop, call, std::move(reply));
  }

  template <class Value, class MakeJob>
  void submit(const Call& call, Reply<Value> reply, MakeJob make_job) {
    store_.loop.post([this, call, reply = std::move(reply), make_job] {
      open(call.name).batcher.submit(make_job(pending_reply(call, reply)));
    });
  }

  Reply<Nothing> cancellable(const Call& call, Reply<Nothing> reply) {
    blocked_[call.id] = &open(call.name).waits;
    return [this, id = call.id, reply = std::move(reply)](const Outcome<Nothing>& outcome) {
      blocked_.erase(id);
      reply(outcome);
    };
  }

  void run(std::shared_ptr<PendingCall> caller, Async<> work) {
    store_.loop.spawn(fail_on_etcd_error(std::move(caller), std::move(work)));
  }

  static Async<> fail_on_etcd_error(std::shared_ptr<PendingCall> caller, Async<> work) {
    try {
      co_await std::move(work);
    } catch (const EtcdError& error) {
      caller->fail(error.code, error.what());
    }
  }

  Async<> grant_and_start(ReplyPtr<Lease> answer, NewTask task, std::shared_ptr<Token> token) {
    const auto ttl = std::chrono::ceil<std::chrono::seconds>(task.ttl);
    const api::LeaseGrantResponse granted = co_await store_.client.grant(ttl);
    token->lease = granted.id();
    open(token->name).batcher.submit(start_job(answer, task, granted));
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
    renewal->answer->give(std::move(all));
  }

  // After the jobs that are in line, so that a wait which has been answered no longer shows.
  void describe_soon(const ReplyPtr<Status>& answer, bool recover) {
    open(answer->call().name)
        .batcher.submit({answer, 0, true, [this, answer, recover](TxnBuilder&) -> Effect {
                           return [this, answer, recover](const Snapshot&) {
                             run(answer, describe_now(answer, recover));
                           };
                         }});
  }

  Async<> describe_now(ReplyPtr<Status> answer, bool recover) {
    const std::vector<std::string> names(1, answer->call().name);
    std::vector<StatusResult> results = co_await query_statuses(store_, names);
    if (recover && !results[0].lost.empty()) {
      for (const std::string& key : results[0].lost) reap(key);
      describe_soon(answer, false);
    } else {
      answer->give(std::move(results[0].status));
    }
  }

  Async<> list_page(ReplyPtr<Page> answer, std::string after, std::size_t limit) {
    Page page = co_await list_groups(store_, after, limit);
    answer->give(std::move(page));
  }

  Store store_;
  std::unordered_map<std::string, OpenObject> objects_;
  std::unordered_map<std::uint64_t, Waits*> blocked_;
  Reaper reaper_;
  Heartbeat heartbeat_;
};

}  // namespace
}  // namespace etcd

std::unique_ptr<Backend> make_etcd_backend(const EtcdOptions& options) {
  const std::string members = boost::algorithm::join(options.endpoints, ", ");
  log_info(printable("keeping the groups in etcd at " + members + ", under " + options.prefix));
  return std::make_unique<etcd::EtcdBackend>(options);
}

}  // namespace convene::daemon
