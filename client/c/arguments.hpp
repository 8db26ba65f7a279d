#pragma once

// Reads C's strings, lists and option structs.

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "client/c/handles.hpp"

namespace convene::c {

/// A null pointer is an empty string.
inline std::string_view text(const char* given) { return given != nullptr ? given : std::string_view(); }

/// Throws for a negative one.
std::chrono::nanoseconds duration(std::int64_t nanoseconds, const char* field);

inline std::string_view bytes(const void* data, std::size_t length) {
  return {length != 0 ? &required(static_cast<const char*>(data), "the data") : "", length};
}

std::vector<std::string> strings(const char* const* list, const char* argument);

Options read_options(const convene_options* given);
ExecOptions read_options(const convene_exec_options* given);

struct HowToWait {
  std::chrono::nanoseconds timeout;
  const std::stop_token& stop;
  const WaitGroup* peers;
  bool fail_fast;
  bool keep_going;
  bool quiet;
  bool until_failure;
  std::function<bool()> cancelled;
};
HowToWait read_options(const convene_wait_options* given);

/// Records that a wait on `object` timed out, and unless it is `quiet`, who is outstanding.
int record_timeout(const detail::Handle& object, const HowToWait& how);

/// Records that a permit, a lock or room in a group was not to be had in time. A mere try stays cheap, and so
/// does not look up who holds it.
int record_refusal(const detail::Handle& object, const HowToWait& how);

/// Hands out what `attempt` takes of `object`, if it takes anything in time.
template <class AnyBox, class Object, class Attempt>
int hand_out_in_time(AnyBox** place, Object* object, const convene_wait_options* options, Attempt attempt) {
  return guarded([&] {
    AnyBox*& handle = output(place);
    const HowToWait how = read_options(options);
    auto box = std::make_unique<AnyBox>([] { return decltype(AnyBox::value){}; });
    auto taken = attempt(value_of(object), how);
    if (!taken) return record_refusal(object->value, how);
    box->value = std::move(*taken);
    handle = box.release();
    return 0;
  });
}

}  // namespace convene::c
