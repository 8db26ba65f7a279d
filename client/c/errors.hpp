#pragma once

// Where exceptions become codes, and the thread's last error.

#include <convene/convene.h>

#include <convene/error.hpp>
#include <exception>
#include <string>
#include <type_traits>

namespace convene::c {

/// Makes `error` this thread's last, and returns its code.
int record(const std::exception& error) noexcept;

/// The same for a try that found its object busy and wants no report. It allocates nothing.
int record_busy() noexcept;

/// The reason to record for a task that gives this one, which may be the message of the thread's last error.
std::string reason_of(const char* given);

/// Runs `call`, which returns nothing or a code. A thread's cancellation is no `std::exception`, and so
/// unwinds through.
template <class Call>
int guarded(Call call) {
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return 0;
    } else {
      return call();
    }
  } catch (const std::exception& error) {
    return record(error);
  }
}

[[noreturn]] void throw_null(const char* argument);

template <class T>
T& required(T* pointer, const char* argument) {
  if (pointer == nullptr) throw_null(argument);
  return *pointer;
}

/// Where a call puts its result. It is emptied first, so that it is empty after an error.
template <class T>
T& output(T* place) {
  return required(place, "the place for the result") = T{};
}

/// For a result that the caller may not want.
template <class T>
void give(T* place, std::type_identity_t<T> value) {
  if (place != nullptr) *place = value;
}

}  // namespace convene::c
