#include "shm/kinds/failure_records.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "shm/base/reports.hpp"

namespace convene::shm {
namespace {

struct Record {
  u32 slot;
  Pair cell;
};

// Oldest first.
template <class Wanted>
std::vector<Record> records_if(const Object& object, Wanted wanted) {
  std::vector<Record> records;
  for (u32 slot = 1; slot <= object.capacity(); ++slot) {
    const Pair cell = object.slot(slot).cell.load();
    if (wanted(Cell::from(cell.value), cell.stamp)) records.push_back({slot, cell});
  }
  std::ranges::sort(records, {}, [](const Record& record) { return record.cell.stamp; });
  return records;
}

std::vector<Record> records_between(const Object& object, u64 after, u64 through) {
  if (after >= through) return {};
  return records_if(
      object, [&](Cell cell, u64 stamp) { return cell.is_record() && stamp > after && stamp <= through; });
}

std::string cause_of_loss(const Slot& slot, bool remote) {
  if (remote) return "its lease ran out";
  const u32 ending = Process::Ending::get32(slot.process);
  if (ending >= Process::killed) return describe_exit(static_cast<int>(ending - Process::killed));
  if (ending >= Process::exited) {
    return "its process exited with status " + std::to_string(ending - Process::exited) +
           " before the task ended, or after an exec";
  }
  if (ending == Process::watched) return "the process that started it died, exited or called exec";
  return "its process died, exited or called exec";
}

// Nothing if the slot was freed while it was read.
std::optional<Failure> read_record(const Object& object, const Record& record) {
  const Slot& slot = object.slot(record.slot);
  const Holder who = object.holder_of(record.slot);
  const bool lost = Cell::from(record.cell.value).use == Use::lost;
  Failure failure{who.pid, who.label, lost ? cause_of_loss(slot, !who.address.empty()) : slot.reason.load(),
                  lost, who.address};
  // Programs of version 0.2 note no time.
  if (const Pair time = slot.links.load(); time.stamp == record.cell.stamp)
    failure.time += std::chrono::nanoseconds(time.value);
  if (slot.cell.load() != record.cell) return std::nullopt;
  return failure;
}

void note_process(const Object& object, u32 slot, u64 seat, pid_t pid, u32 ending) {
  std::atomic<u64>& process = object.slot(slot).process;
  const u64 noted =
      Process::Seat::put(seat) | Process::Ending::put(ending) | Process::Pid::put(static_cast<u64>(pid));
  u64 seen = process;
  while (Process::Seat::get(seen) == Process::Seat::get(noted) &&
         !process.compare_exchange_weak(seen, noted)) {
  }
}

}  // namespace

i64 count_failures(const FailureSpan& span) {
  return static_cast<i64>(Totals::Tasks::get(span.through.value - span.after.value));
}

std::vector<Failure> read_failures(const Object& object, const FailureSpan& span) {
  std::vector<Record> records = records_between(object, span.after.stamp, span.through.stamp);
  std::stable_partition(records.begin(), records.end(),
                        [&](const Record& record) { return !holds_second_hand(object.slot(record.slot)); });
  records.resize(std::min<std::size_t>(records.size(), max_records));
  std::size_t spare = max_records - records.size();
  std::vector<Failure> failures;
  for (const Record& record : records) {
    const std::optional<Failure> failure = read_record(object, record);
    if (!failure) continue;
    const std::size_t repeats = std::min<std::size_t>(Cell::from(record.cell.value).count - 1, spare);
    spare -= repeats;
    failures.insert(failures.end(), repeats + 1, *failure);
  }
  return failures;
}

std::vector<Failure> read_vacancies(const Object& object) {
  std::vector<Failure> vacancies;
  if (object.header().vacancies.value() == 0) return vacancies;
  for (const Record& record : records_if(object, [](Cell cell, u64) { return cell.is_vacancy(); })) {
    if (std::optional<Failure> failure = read_record(object, record))
      vacancies.push_back(std::move(*failure));
  }
  return vacancies;
}

bool holds_second_hand(const Slot& slot) { return slot.reason.starts_with(second_hand_prefix); }

Failure coming_loss(const Object& object, u32 slot) {
  const Holder who = object.holder_of(slot);
  return {who.pid, who.label, cause_of_loss(object.slot(slot), false),
          true,    {},        std::chrono::system_clock::now()};
}

void free_old_records(const Object& object) {
  const std::vector<Record> cleared = records_between(object, 0, object.header().cleared.stamp());
  for (std::size_t old = 0; old + max_records < cleared.size(); ++old) {
    object.free_slot(cleared[old].slot, cleared[old].cell);
  }
}

void note_child(const Object& object, u32 slot, u64 seat, pid_t pid) {
  note_process(object, slot, seat, pid, 0);
}

void note_program(const Object& object, u32 slot, u64 seat, pid_t pid) {
  note_process(object, slot, seat, pid, Process::watched);
}

void note_child_exit(const Object& object, u32 slot, u64 seat, pid_t pid, int status) {
  const int ending = WIFSIGNALED(status) ? int{Process::killed} + WTERMSIG(status)
                                         : int{Process::exited} + WEXITSTATUS(status);
  note_process(object, slot, seat, pid, static_cast<u32>(ending));
  ++object.header().exits_noted;
}

bool is_child_running(const Object& object, u32 slot, u64 seat) {
  const Cell cell = object.cell(slot);
  return cell.seat == seat && cell.use == Use::running;
}

}  // namespace convene::shm
