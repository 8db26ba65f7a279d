#include "client/c/arguments.hpp"

using namespace convene;
using namespace convene::c;

namespace {

template <class Open>
int hand_out_barrier(convene_barrier** barrier, Open open) {
  return hand_out(barrier, [&] { return std::make_shared<const Barrier>(open()); });
}

template <class Call>
int leave(convene_member* member, Call last_call) {
  return guarded([&] {
    Member& leaving = idle_membership(member).member;
    return finish(member, [&](const Membership& /*same*/) { last_call(leaving); });
  });
}

}  // namespace

int convene_barrier_create(const char* name, int64_t parties, const convene_options* options,
                           convene_barrier** barrier) {
  return hand_out_barrier(barrier,
                          [&] { return Barrier::create(text(name), parties, read_options(options)); });
}

int convene_barrier_open_or_create(const char* name, int64_t parties, const convene_options* options,
                                   convene_barrier** barrier) {
  return hand_out_barrier(
      barrier, [&] { return Barrier::open_or_create(text(name), parties, read_options(options)); });
}

int convene_barrier_create_with_members(const char* name, const char* const* members,
                                        const convene_options* options, convene_barrier** barrier) {
  return hand_out_barrier(barrier, [&] {
    return Barrier::create(text(name), strings(members, "the list of members"), read_options(options));
  });
}

int convene_barrier_open_or_create_with_members(const char* name, const char* const* members,
                                                const convene_options* options, convene_barrier** barrier) {
  return hand_out_barrier(barrier, [&] {
    return Barrier::open_or_create(text(name), strings(members, "the list of members"),
                                   read_options(options));
  });
}

int convene_barrier_open(const char* name, const convene_options* options, convene_barrier** barrier) {
  return hand_out_barrier(barrier, [&] { return Barrier::open(text(name), read_options(options)); });
}

int convene_barrier_close(convene_barrier* barrier) { return close_handle(barrier); }

int convene_barrier_parties(convene_barrier* barrier, int64_t* parties) {
  return read_into(parties, [&] { return value_of(barrier)->parties(); });
}

int convene_barrier_join(convene_barrier* barrier, const char* label, convene_member** member) {
  return hand_out(member, [&] {
    const std::shared_ptr<const Barrier>& joined = value_of(barrier);
    return Membership{joined, joined->join(text(label))};
  });
}

int convene_member_arrive_and_wait(convene_member* member, const convene_wait_options* how, uint64_t* phase) {
  return guarded([&] {
    Membership& own = idle_membership(member);
    const std::uint64_t number = own.member.phase();
    const HowToWait wait = read_options(how);
    if (!own.member.arrive_and_wait_for(wait.timeout, wait.stop)) {
      return record_timeout(*own.barrier, wait);
    }
    give(phase, number);
    return 0;
  });
}

int convene_member_phase(convene_member* member, uint64_t* phase) {
  return read_into(phase, [&] { return idle_membership(member).member.phase(); });
}

int convene_member_replacements(convene_member* member, int64_t* replacements) {
  return read_into(replacements, [&] { return idle_membership(member).member.replacements(); });
}

int convene_member_arrive_and_drop(convene_member* member) {
  return leave(member, [](Member& leaving) { leaving.arrive_and_drop(); });
}

int convene_member_fail(convene_member* member, const char* reason) {
  return leave(member, [&](Member& leaving) { leaving.fail(reason_of(reason)); });
}
