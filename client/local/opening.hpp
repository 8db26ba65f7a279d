#pragma once

#include <convene/objects.hpp>
#include <memory>
#include <string_view>

#include "shm/segment/segment.hpp"

namespace convene::detail {

/// The three factories, for every kind.
std::shared_ptr<shm::Object> open_object(Opening how, std::string_view name, shm::Blueprint blueprint,
                                         const Options& options);

}  // namespace convene::detail
