#pragma once

#include <convene/objects.hpp>

#include "shm/owner/object.hpp"

namespace convene::detail {

/// Lets one part of the library reach into the public classes of another.
struct Access {
  static const std::shared_ptr<shm::Object>& object(const Handle& handle) { return handle.object(); }
};

/// A handle's object. Its kind was checked when it was opened.
template <class OfKind>
OfKind& object_of(const Handle& handle) {
  return static_cast<OfKind&>(*Access::object(handle));
}

}  // namespace convene::detail
