#include "client/local/streams.hpp"

#include <stdio_ext.h>

#include <cstdio>
#include <iostream>

#include "shm/base/cancellation.hpp"

// glibc's list of open streams. No header declares these, but they are in its stable ABI.
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)
extern "C" {
FILE* _IO_iter_begin() noexcept;
FILE* _IO_iter_next(FILE* stream) noexcept;
void _IO_list_lock() noexcept;
void _IO_list_unlock() noexcept;
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)

namespace convene::detail {
namespace {

template <class Visit>
void for_each_c_stream_with_output(Visit visit) {
  _IO_list_lock();
  for (FILE* stream = _IO_iter_begin(); stream != nullptr; stream = _IO_iter_next(stream)) {
    if (__fpending(stream) > 0) visit(stream);
  }
  _IO_list_unlock();
}

template <class Visit>
void for_each_standard_buffer(Visit visit) {
  const auto visit_buffer_of = [&](auto& stream) {
    if (stream.rdbuf() != nullptr) visit(*stream.rdbuf());
  };
  visit_buffer_of(std::cout);
  visit_buffer_of(std::clog);
  visit_buffer_of(std::wcout);
  visit_buffer_of(std::wclog);
}

// A stream buffer has no public way to drop its output.
template <class Char>
struct PutArea : std::basic_streambuf<Char> {
  static void clear(std::basic_streambuf<Char>& buffer) {
    (buffer.*&PutArea::setp)((buffer.*&PutArea::pbase)(), (buffer.*&PutArea::epptr)());
  }
};

}  // namespace

bool flush_streams() noexcept {
  const shm::NoCancellation no_cancellation;
  bool flushed = true;
  for_each_standard_buffer([&](auto& buffer) { flushed &= buffer.pubsync() == 0; });
  for_each_c_stream_with_output([&](FILE* stream) { flushed &= std::fflush(stream) == 0; });
  return flushed;
}

void drop_inherited_output() noexcept {
  for_each_standard_buffer(
      []<class Char>(std::basic_streambuf<Char>& buffer) { PutArea<Char>::clear(buffer); });
  for_each_c_stream_with_output(__fpurge);
}

}  // namespace convene::detail
