#pragma once

#include <memory>

#include "shm/owner/object.hpp"

namespace convene::shm {

/// Maps a file as the class of its kind. Throws `corrupt` or `incompatible`.
[[nodiscard]] std::unique_ptr<Object> map_object(File& file, Object::Role role);

/// What an opener with this blueprint asks of an object that exists.
[[nodiscard]] Shape shape_of(const Blueprint& blueprint);

}  // namespace convene::shm
