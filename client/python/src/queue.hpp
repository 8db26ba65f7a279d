#pragma once

#include <convene/queue.hpp>

#include "client/python/src/interpreter.hpp"

namespace convene::python {

/// An Item on its way to Python, or in its hands. One that is dropped before the program has read its data
/// goes back to the queue: its work has not begun, as when an exception has discarded it.
class HeldItem {
 public:
  explicit HeldItem(Item item) : item_(std::move(item)) {}
  HeldItem(HeldItem&&) = default;
  HeldItem& operator=(HeldItem&&) = default;
  ~HeldItem();

  [[nodiscard]] const Item& item() const { return item_; }
  /// A copy, which outlasts the item's end.
  nb::object data();

  /// What becomes of an item that has been read, also if reading it raised. With the last two, it goes back
  /// to the queue if that was KeyboardInterrupt or SystemExit.
  enum class Then { done, done_unless_interrupted, held_unless_interrupted };
  /// Returns `read` of its bytes. A large one is read where it lies.
  nb::object read_with(nb::handle read, Then then);

  /// For ending it.
  Item& release() { return data(), item_; }

 private:
  Item item_;
  nb::object data_;
  bool was_read_ = false;
};

/// The bytes of a bytes-like object, which cannot be resized meanwhile. Make and destroy it with the GIL.
class Buffer {
 public:
  explicit Buffer(nb::handle object);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  [[nodiscard]] std::string_view bytes() const {
    return {static_cast<const char*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

}  // namespace convene::python
