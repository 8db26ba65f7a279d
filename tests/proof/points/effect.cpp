#include "tests/proof/points/effect.hpp"

#include <Zydis/Zydis.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <stdexcept>
#include <string>

#include "tests/proof/points/simulation.hpp"

namespace convene::proof {
namespace {

std::uint64_t value_of(ZydisRegister name, const user_regs_struct& in) {
  if (name == ZYDIS_REGISTER_NONE || name == ZYDIS_REGISTER_RIP) return 0;  // The program's data is private.
  const std::array values{in.rax, in.rcx, in.rdx, in.rbx, in.rsp, in.rbp, in.rsi, in.rdi,
                          in.r8,  in.r9,  in.r10, in.r11, in.r12, in.r13, in.r14, in.r15};
  return values.at(static_cast<std::size_t>(name - ZYDIS_REGISTER_RAX));  // Throws for any other register.
}

}  // namespace

bool Decoder::is_shared(std::uint64_t address, std::uint64_t size) {
  if (shared_.empty()) {
    std::ifstream maps("/proc/" + std::to_string(pid_) + "/maps");
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    char dash = 0;
    for (std::string mode, rest; std::getline(maps >> std::hex >> start >> dash >> end >> mode, rest);) {
      if (mode.back() == 's') shared_.emplace_back(start, end);
    }
    if (shared_.empty()) throw std::runtime_error("cannot read the mappings of the traced process");
  }
  return std::ranges::any_of(
      shared_, [&](const auto& range) { return address < range.second && address + size > range.first; });
}

Effect Decoder::effect_at(const user_regs_struct& registers) {
  const std::array code{ptrace(PTRACE_PEEKTEXT, pid_, registers.rip, nullptr),
                        ptrace(PTRACE_PEEKTEXT, pid_, registers.rip + sizeof(long), nullptr)};
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  if (ZYAN_FAILED(
          ZydisDecoderDecodeFull(&decoder, code.data(), sizeof code, &instruction, operands.data()))) {
    throw std::runtime_error("cannot decode an instruction");
  }
  if (instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
    shared_.clear();
    exits_ = registers.rax == SYS_exit_group;
    return Effect::changes;
  }
  if (instruction.mnemonic == ZYDIS_MNEMONIC_NOP) return Effect::none;

  Effect effect = Effect::none;
  for (std::size_t number = 0; number < instruction.operand_count; ++number) {
    const ZydisDecodedOperand& operand = operands[number];
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN) continue;
    const std::uint64_t address = (operand.mem.segment == ZYDIS_REGISTER_FS ? registers.fs_base : 0) +
                                  value_of(operand.mem.base, registers) +
                                  value_of(operand.mem.index, registers) * operand.mem.scale +
                                  static_cast<std::uint64_t>(operand.mem.disp.value);
    if (!is_shared(address, std::max(operand.size / 8U, 1U))) continue;
    const bool writes = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    effect = std::max(effect, writes && address - clock_page() >= 4096 ? Effect::changes : Effect::reads);
  }
  return effect;
}

}  // namespace convene::proof
