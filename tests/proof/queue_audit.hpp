#pragma once

#include <gtest/gtest.h>

#include <set>
#include <string_view>

#include "shm/kinds/queue/queue.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::proof {

/// For a queue whose items have all ended, and whose other users are gone: all its room is free, every extent
/// but the list's last chunks is in one free list, and no slot is left but the records and this process's.
inline void expect_all_space_back(std::string_view name) {
  using namespace shm::queue;
  const auto object = shm::open(shm::Directory::find({}), name, shm::Object::Role::visitor);
  auto& queue = shm::as<shm::queue::Queue>(*object);
  const Control& control = queue.control();
  queue.want(put_sweep);
  queue.recover(shm::Search::everyone);
  EXPECT_TRUE(queue.is_drained());
  EXPECT_EQ(control.charged, control.refunded);
  EXPECT_EQ(control.returned, 0U);

  std::set<shm::u64> seen;
  shm::u64 bytes = 0;
  const auto count = [&](shm::u64 extent) {
    bytes += shm::u64{1} << queue.heap().extent(extent).size_class;
    return seen.insert(extent).second;
  };
  shm::u64 spare = 0;
  for (const auto* lists : {&control.warm, &control.cold}) {
    for (const Atomic& list : *lists) {
      for (shm::u64 extent = list; extent != 0; extent = queue.heap().extent(extent).next) {
        ASSERT_TRUE(count(extent)) << "an extent was freed twice";
        if (lists == &control.warm) spare += queue.heap().extent(extent).memory;
      }
    }
  }
  EXPECT_EQ(control.spare, spare);
  if (control.tail != 0) {
    shm::u64 chunk = control.head != 0 ? Position::from(control.head).extent : control.first_chunk.load();
    for (;; chunk = queue.heap().extent(chunk).next) {
      ASSERT_TRUE(count(chunk)) << "a chunk of the list is free";
      if (chunk == Position::from(control.tail).extent) break;
    }
  }
  EXPECT_EQ(bytes, control.heap_used - (seen.empty() ? 0 : *seen.begin())) << "an extent has leaked";
  EXPECT_TRUE(seen.empty() || *seen.begin() == static_cast<shm::u64>(getpagesize()));

  for (shm::u32 slot = 1; slot <= queue.capacity(); ++slot) {
    if (queue.cell(slot).use == shm::Use::free || queue.state_of(slot).stage >= shm::queue::Stage::recorded)
      continue;
    EXPECT_EQ(queue.holder_of(slot).pid, getpid()) << "slot " << slot << " has leaked";
    EXPECT_NE(queue.cell(slot).seat, 0U) << "slot " << slot << " was never swept";
  }
}

}  // namespace convene::proof
