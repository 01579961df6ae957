#include "record/python_stack.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "base/align.hpp"

namespace tenure::detail::journal {

/// Offsets in CPython's structures, which stay the same within a minor version. -1 is for a field
/// that it lacks.
struct PythonStack::Layout {
  int minor;
  int type;  // in any object. It is the last word of the head, which is longer without a GIL
  int thread_frame, c_frame_frame;       // the way to the innermost frame
  int caller, code, instruction, owner;  // in a frame
  int instructions, first_traced, file, function, first_line, lines;  // in a code object
  int ascii_letters, other_letters;                                   // in a string
  int kind_bit;                                                       // in a string's state
  /// Without a GIL, each thread runs a copy of the instructions: its number in a frame, and their
  /// list in a code object.
  int copy_number = -1, copies = -1;
};

namespace {

constexpr int kTypeWithGil = 8;
constexpr int kTypeWithoutGil = 24;
constexpr int kInstructionBytes = 2;

template <class Field>
Field field_at(const std::byte* object, int offset) noexcept {
  Field field{};
  std::memcpy(static_cast<void*>(&field), object + offset, sizeof field);
  return field;
}

const std::byte* link_at(const std::byte* object, int offset) noexcept {
  return field_at<const std::byte*>(object, offset);
}

}  // namespace

std::optional<PythonStack> PythonStack::of_interpreter(void* (*find)(const char*)) noexcept {
  // clang-format off
  static constexpr auto kLayouts = std::to_array<Layout>({
      { 9,  8,   24, -1,   24, 32, 104, -1,    -1,  -1, 104, 112, 40, 120,   48, 72, 2},
      {10,  8,   24, -1,   24, 32,  96, -1,    -1,  -1, 104, 112, 40, 120,   48, 72, 2},
      {11,  8,   56,  8,   48, 32,  56, 69,   184, 168, 112, 128, 72, 136,   48, 72, 2},
      {12,  8,   56,  0,    8,  0,  56, 70,   192, 176, 112, 128, 68, 136,   40, 56, 2},
      {13,  8,   72, -1,    8,  0,  56, 70,   200, 184, 112, 128, 68, 136,   40, 56, 2},
      {14,  8,   72, -1,    8,  0,  56, 74,   208, 192, 112, 128, 68, 136,   40, 56, 2},
      {15,  8,   72, -1,    8,  0,  56, 74,   208, 192, 112, 128, 68, 136,   40, 56, 2},
      {13, 24,   72, -1,    8,  0,  56, 70,   216, 200, 128, 144, 84, 152,   56, 72, 2},
      {14, 24,   72, -1,    8,  0,  56, 78,   232, 208, 128, 144, 84, 152,   56, 72, 8,   72, 224},
      {15, 24,   72, -1,    8,  0,  56, 78,   232, 208, 128, 144, 84, 152,   56, 72, 8,   72, 224}});
  // clang-format on
  PythonStack stack;
  const auto look_up = [&]<class Symbol>(Symbol& symbol, const char* name) {
    return (symbol = reinterpret_cast<Symbol>(find(name))) != nullptr;
  };
  const char* (*version_text)() = nullptr;
  // Before 3.13, a build that traces references has other structures.
  if (!look_up(version_text, "Py_GetVersion") || find("PyModule_Create2TraceRefs") != nullptr ||
      !look_up(stack.is_initialized_, "Py_IsInitialized") ||
      !look_up(stack.thread_state_, "PyGILState_GetThisThreadState") ||
      !look_up(stack.line_at_, "PyCode_Addr2Line") || !look_up(stack.code_type_, "PyCode_Type") ||
      !look_up(stack.string_type_, "PyUnicode_Type"))
    return std::nullopt;
  std::string_view version = version_text();
  version = version.substr(0, version.find(' '));
  if (!version.starts_with("3.") || version.find_first_of("ab") != version.npos)
    return std::nullopt;
  const long minor = std::strtol(&version[2], nullptr, 10);
  const int type = find("_Py_DecRefShared") != nullptr ? kTypeWithoutGil : kTypeWithGil;
  stack.layout_ = std::ranges::find_if(
      kLayouts, [&](const Layout& layout) { return layout.minor == minor && layout.type == type; });
  return stack.layout_ != kLayouts.end() ? std::optional(stack) : std::nullopt;
}

bool PythonStack::is_free_threaded() const noexcept { return layout_->type == kTypeWithoutGil; }

const std::byte* PythonStack::innermost() const noexcept {
  const std::byte* frame = is_running() ? thread_state_() : nullptr;
  for (const int link : {layout_->thread_frame, layout_->c_frame_frame}) {
    if (frame != nullptr && link >= 0) frame = link_at(frame, link);
  }
  return frame;
}

const std::byte* PythonStack::caller_of(const std::byte* frame) const noexcept {
  return link_at(frame, layout_->caller);
}

const std::byte* PythonStack::instructions_of(const std::byte* frame,
                                              const std::byte* code) const noexcept {
  const Layout& at = *layout_;
  const int copy = at.copy_number < 0 ? 0 : field_at<int>(frame, at.copy_number);
  // The list starts with its length.
  return copy == 0 ? code + at.instructions : link_at(link_at(code, at.copies), 8 * (copy + 1));
}

/// Nothing for a frame that is the interpreter's own, or has not started.
std::optional<PythonStack::Frame> PythonStack::frame_at(const std::byte* frame) const noexcept {
  constexpr int kOwnedByGenerator = 1;
  constexpr int kFirstOwnerWithoutCode = 3;
  constexpr std::uintptr_t kTagOfReference = 3;
  const Layout& at = *layout_;
  const int owner = at.owner < 0 ? 0 : field_at<std::uint8_t>(frame, at.owner);
  if (owner >= kFirstOwnerWithoutCode) return std::nullopt;
  const std::byte* const code =
      pointer_to(field_at<std::uintptr_t>(frame, at.code) & ~kTagOfReference);
  if (code == nullptr || link_at(code, at.type) != code_type_) return std::nullopt;
  if (at.instructions < 0)
    return Frame{code,
                 field_at<int>(frame, at.instruction) * (at.minor < 10 ? 1 : kInstructionBytes)};
  const auto offset =
      static_cast<int>(link_at(frame, at.instruction) - instructions_of(frame, code));
  const bool has_started = offset >= field_at<int>(code, at.first_traced) * kInstructionBytes;
  return has_started || owner == kOwnedByGenerator ? std::optional(Frame{code, offset})
                                                   : std::nullopt;
}

std::size_t PythonStack::walk(std::span<Frame> frames, std::uint64_t& hash) const noexcept {
  const Layout& at = *layout_;
  std::size_t count = 0;
  for_each_frame([&](const Frame& frame) {
    frames[count++] = frame;
    const std::byte* const code = frame.code;
    const std::uint64_t identity = address_of(code) + 3 * address_of(link_at(code, at.file)) +
                                   5 * address_of(link_at(code, at.function)) +
                                   7 * address_of(link_at(code, at.lines)) +
                                   (field_at<std::uint64_t>(code, at.first_line) << 48);
    hash = mixed(mixed(hash, identity), static_cast<unsigned>(frame.offset));
    return count < frames.size();
  });
  return count;
}

/// In UTF-8. Python's own conversion needs the GIL.
std::string PythonStack::text_of(const std::byte* string) const {
  constexpr int kLengthAfterType = 8;
  constexpr int kStateAfterType = 24;
  constexpr unsigned kIsCompact = 1 << 3;
  constexpr unsigned kIsAscii = 1 << 4;
  constexpr std::size_t kMostLetters = 1024;
  const int type = layout_->type;
  if (string == nullptr || link_at(string, type) != string_type_) return "";
  const auto state = field_at<unsigned>(string, type + kStateAfterType) >> layout_->kind_bit;
  if ((state & kIsCompact) == 0) return "";
  const std::size_t length =
      std::min(field_at<std::size_t>(string, type + kLengthAfterType), kMostLetters);
  if ((state & kIsAscii) != 0)
    return {reinterpret_cast<const char*>(string + layout_->ascii_letters), length};
  const std::size_t letter_bytes = std::min(state & 7, 4U);
  std::string text;
  for (std::size_t index = 0; index < length; ++index) {
    char32_t letter = 0;
    std::memcpy(&letter, string + layout_->other_letters + index * letter_bytes, letter_bytes);
    // This is how Python holds a byte of a file's name that is not UTF-8.
    const bool is_raw_byte = letter >= 0xDC80 && letter <= 0xDCFF;
    const int more = letter < 0x80 || is_raw_byte ? 0
                     : letter < 0x800             ? 1
                     : letter < 0x10000           ? 2
                                                  : 3;
    text += static_cast<char>((more != 0 ? 0xFF80 >> more : 0) | letter >> 6 * more);
    for (int part = more - 1; part >= 0; --part)
      text += static_cast<char>(0x80 | (letter >> 6 * part & 0x3F));
  }
  return text;
}

std::string PythonStack::file_of(const Frame& frame) const {
  return text_of(link_at(frame.code, layout_->file));
}

std::string PythonStack::function_of(const Frame& frame) const {
  return text_of(link_at(frame.code, layout_->function));
}

std::uint32_t PythonStack::line_of(const Frame& frame) const noexcept {
  const int line = line_at_(frame.code, frame.offset);
  return line > 0 ? line : field_at<int>(frame.code, layout_->first_line);
}

}  // namespace tenure::detail::journal
