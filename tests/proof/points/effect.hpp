#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "tests/proof/points/tracee.hpp"

namespace convene::proof {

/// Decodes the instructions of a traced process as it reaches them.
class Decoder {
 public:
  explicit Decoder(pid_t pid) : pid_(pid) {}

  /// What the next instruction will do. Errs towards more effect.
  Effect effect_at(const user_regs_struct& registers);
  /// Whether that instruction ends the process.
  [[nodiscard]] bool exits() const { return exits_; }

 private:
  [[nodiscard]] bool is_shared(std::uint64_t address, std::uint64_t size);

  pid_t pid_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> shared_;  // Emptied by every system call.
  bool exits_ = false;
};

}  // namespace convene::proof
