#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "daemon/service/errors.hpp"
#include "shm/kinds/tasks.hpp"

namespace convene::daemon {

/// A lease as clients hold it: "<object id>/<slot>/<version>/<name>". Clients keep it across upgrades.
struct LeaseToken {
  std::uint64_t object = 0;
  shm::Lease lease{};
  std::string name{};

  [[nodiscard]] std::string text() const {
    return std::to_string(object) + '/' + std::to_string(lease.slot) + '/' + std::to_string(lease.version) +
           '/' + name;
  }

  static LeaseToken parse(std::string_view text) {
    LeaseToken token;
    const char* next = text.data();
    const char* const end = next + text.size();
    const auto read = [&](auto& number) {
      const auto [stop, error] = std::from_chars(next, end, number);
      if (error != std::errc() || stop == end || *stop != '/') throw_not_a_lease(text);
      next = stop + 1;
    };
    read(token.object);
    read(token.lease.slot);
    read(token.lease.version);
    token.name.assign(next, end);
    check_name_in_lease(token.name, text);
    return token;
  }
};

}  // namespace convene::daemon
