#include "daemon/service/values.hpp"

#include <xxhash.h>

#include <algorithm>

namespace convene::daemon {

std::uint64_t digest_of(std::string_view value) {
  return std::max<std::uint64_t>(XXH3_64bits(value.data(), value.size()), 1);
}

void check_value(std::string_view name, const shm::Shape& found, std::size_t size, std::uint32_t alignment) {
  shm::check_shape(name, found,
                   {.kind = Kind::shared,
                    .value_size = size != 0 ? static_cast<std::uint32_t>(size) : found.value_size,
                    .value_alignment = alignment != 0 ? alignment : found.value_alignment});
}

std::optional<Answer> answer_to(const op::Get& get, std::string_view value) {
  const std::uint64_t digest = digest_of(value);
  if (digest == get.other_than) return std::nullopt;
  return Answer{.value = std::string(value), .digest = digest};
}

}  // namespace convene::daemon
