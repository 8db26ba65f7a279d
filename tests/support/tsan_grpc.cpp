// Tells ThreadSanitizer the order that gRPC gives: all that a thread did before it started an operation
// happens before another takes that operation's tag from a completion queue. The system's gRPC is not
// instrumented, so without this every call that passes between threads looks like a race.
//
// These functions take the place of gRPC's own, in builds with that sanitizer only.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <sanitizer/tsan_interface.h>

namespace {

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

grpc_event acquired(grpc_event event) {
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

}  // namespace

#define ORIGINAL(name) static const auto call_original = original<decltype(name)>(#name)

extern "C" {

[[gnu::visibility("default")]] grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops,
                                                                     size_t count, void* tag,
                                                                     void* reserved) {
  ORIGINAL(grpc_call_start_batch);
  __tsan_release(tag);
  return call_original(call, ops, count, tag, reserved);
}

[[gnu::visibility("default")]] grpc_event grpc_completion_queue_next(grpc_completion_queue* queue,
                                                                     gpr_timespec deadline, void* reserved) {
  ORIGINAL(grpc_completion_queue_next);
  return acquired(call_original(queue, deadline, reserved));
}
}
