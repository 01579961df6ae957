#include "preload/cap/bare_calls.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace tenure::preload {
namespace {

/// How a call's number must be loaded to count.
struct SetUp {
  std::size_t most_bytes;  ///< from that instruction to the one that makes the call
  bool takes_any_register;
};

constexpr SetUp kLooseSetUp{.most_bytes = 64, .takes_any_register = true};

#if defined(__x86_64__)
constexpr std::string_view kTrap = "\x0f\x05";  // syscall
constexpr SetUp kConvincingSetUp{.most_bytes = 24, .takes_any_register = false};

/// `mov REGISTER, NUMBER`, in its forms for 32 and for 64 bits. The kernel reads rax.
bool loads(std::string_view code, std::uint32_t number, bool takes_any_register) noexcept {
  const auto operation = static_cast<unsigned char>(code[0]);
  const std::array<char, 4> operand{static_cast<char>(number), static_cast<char>(number >> 8)};
  return operation >= 0xb8 && operation <= 0xc7 && (takes_any_register || operation % 8 == 0) &&
         code.substr(1).starts_with({operand.data(), operand.size()});
}
#else
constexpr std::string_view kTrap{"\x01\x00\x00\xd4", 4};  // svc 0
/// This trap is too long to be there by chance.
constexpr SetUp kConvincingSetUp = kLooseSetUp;

/// `movz REGISTER, NUMBER`, of either width.
bool loads(std::string_view code, std::uint32_t number, bool /*takes_any_register*/) noexcept {
  std::uint32_t instruction = 0;
  code.copy(reinterpret_cast<char*>(&instruction), sizeof instruction);
  return (instruction & 0x7fff'ffe0) == (0x5280'0000 | number << 5);
}
#endif

std::string_view code_in(const LoadedObject& object,
                         const LoadedObject::Segment& segment) noexcept {
  constexpr unsigned kReadableCode = PF_R | PF_X;
  if (segment.p_type != PT_LOAD || (segment.p_flags & kReadableCode) != kReadableCode) return {};
  return {reinterpret_cast<const char*>(object.bias + segment.p_vaddr), segment.p_filesz};
}

bool has_call(std::string_view code, std::uint16_t number, SetUp set_up) noexcept {
  for (std::size_t trap = code.find(kTrap); trap != code.npos; trap = code.find(kTrap, trap + 1)) {
    for (std::size_t at = trap - std::min(trap, set_up.most_bytes); at < trap; ++at) {
      if (loads(code.substr(at), number, set_up.takes_any_register)) return true;
    }
  }
  return false;
}

}  // namespace

bool makes_bare_system_call(const void* code, std::uint16_t number) noexcept {
  constexpr std::size_t kReachOfASourceFile = std::size_t{1} << 20;
  const LoadedObject object = LoadedObject::at(code);
  const LoadedObject::Segment* const segment = object.segment_at(detail::address_of(code));
  const std::string_view whole = segment != nullptr ? code_in(object, *segment) : "";
  if (whole.empty()) return false;
  const auto middle = static_cast<std::size_t>(static_cast<const char*>(code) - whole.data());
  const std::size_t first = middle - std::min(middle, kReachOfASourceFile);
  return has_call(whole.substr(first, 2 * kReachOfASourceFile), number, kLooseSetUp);
}

bool makes_bare_system_call(const LoadedObject& object, std::uint16_t number) noexcept {
  return std::ranges::any_of(object.segments, [&](const LoadedObject::Segment& segment) {
    return has_call(code_in(object, segment), number, kConvincingSetUp);
  });
}

}  // namespace tenure::preload
