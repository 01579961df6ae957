#include "preload/cap/calls/bare_calls.hpp"

#include <array>
#include <string_view>

#include "preload/core/loaded_object.hpp"

namespace tenure::preload {
namespace {

/// The functions of one source file lie closer together than this.
constexpr std::size_t kReach = std::size_t{1} << 20;
/// From the instruction that loads a call's number to the one that makes the call.
constexpr std::size_t kLongestSetUp = 64;

#if defined(__x86_64__)
constexpr std::string_view kTrap = "\x0f\x05";  // syscall

/// `mov REGISTER, NUMBER`, in its forms for 32 and for 64 bits.
bool loads(std::string_view code, std::uint32_t number) noexcept {
  const auto operation = static_cast<unsigned char>(code[0]);
  const std::array<char, 4> operand{static_cast<char>(number), static_cast<char>(number >> 8)};
  return operation >= 0xb8 && operation <= 0xc7 &&
         code.substr(1).starts_with({operand.data(), operand.size()});
}
#else
constexpr std::string_view kTrap{"\x01\x00\x00\xd4", 4};  // svc 0

/// `movz REGISTER, NUMBER`, of either width.
bool loads(std::string_view code, std::uint32_t number) noexcept {
  std::uint32_t instruction = 0;
  code.copy(reinterpret_cast<char*>(&instruction), sizeof instruction);
  return (instruction & 0x7fff'ffe0) == (0x5280'0000 | number << 5);
}
#endif

}  // namespace

bool makes_bare_system_call(const void* code, std::uint16_t number) noexcept {
  const std::uintptr_t address = detail::address_of(code);
  const LoadedObject object = LoadedObject::at(address);
  const LoadedObject::Segment* const segment = object.segment_at(address);
  if (segment == nullptr || (segment->p_flags & PF_R) == 0) return false;
  const std::string_view whole(reinterpret_cast<const char*>(object.bias + segment->p_vaddr),
                               segment->p_filesz);
  const auto middle = static_cast<std::size_t>(static_cast<const char*>(code) - whole.data());
  const std::string_view near = whole.substr(middle - std::min(middle, kReach), 2 * kReach);
  for (std::size_t trap = near.find(kTrap); trap != near.npos; trap = near.find(kTrap, trap + 1)) {
    for (std::size_t at = trap - std::min(trap, kLongestSetUp); at < trap; ++at) {
      if (loads(near.substr(at), number)) return true;
    }
  }
  return false;
}

}  // namespace tenure::preload
