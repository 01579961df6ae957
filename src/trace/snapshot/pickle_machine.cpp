// A pickle is a program for a stack machine. This one knows only the instructions that make data.

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "trace/snapshot/pickle.hpp"

namespace tenure::detail {
namespace {

/// Named as in Python's `pickletools`.
enum class Opcode : std::uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  Long4 = 0x8b,
  ShortBinUnicode = 0x8c,
  BinUnicode8 = 0x8d,
  BinBytes8 = 0x8e,
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

/// GLOBAL, INST, OBJ, REDUCE, BUILD, PERSID, BINPERSID, NEWOBJ, EXT1, EXT2, EXT4, NEWOBJ_EX and
/// STACK_GLOBAL. They are known only to give the right message.
constexpr std::string_view kOpcodesOfCode = "cioRbPQ\x81\x82\x83\x84\x92\x93";

}  // namespace

class PickleMachine {
 public:
  PickleMachine(InputFile& file, const PickleLimits& limits) : file_(file), limits_(limits) {}

  Pickle run() && {
    for (std::uint8_t code = take_byte(); Opcode{code} != Opcode::Stop; code = take_byte()) {
      execute(code);
    }
    if (stack_.size() != 1 || !marks_.empty()) refuse_as_damaged();
    pickle_.root_ = stack_.back();
    return std::move(pickle_);
  }

 private:
  using Id = Pickle::Id;
  using Kind = Pickle::Kind;

  static constexpr Id kUnset = UINT32_MAX;

  void execute(std::uint8_t code) {
    // clang-format off
    switch (Opcode{code}) {
      case Opcode::Proto: return require_protocol(take_byte());
      case Opcode::Frame: return skip(8);

      case Opcode::None: case Opcode::NewTrue: case Opcode::NewFalse: return push_other(0);
      case Opcode::BinFloat: return push_other(8);
      case Opcode::ShortBinBytes: return push_other(take_size(1));
      case Opcode::BinBytes: return push_other(take_size(4));
      case Opcode::BinBytes8: case Opcode::ByteArray8: return push_other(take_size(8));

      case Opcode::BinInt1: return push_new(Kind::Integer, take_unsigned(1));
      case Opcode::BinInt2: return push_new(Kind::Integer, take_unsigned(2));
      case Opcode::BinInt: return push_signed(4);
      case Opcode::Long1: return push_signed(take_size(1));
      case Opcode::Long4: return push_signed(take_size(4));

      case Opcode::ShortBinUnicode: case Opcode::ShortBinString: return push_text(take_size(1));
      case Opcode::BinUnicode: case Opcode::BinString: return push_text(take_size(4));
      case Opcode::BinUnicode8: return push_text(take_size(8));

      case Opcode::EmptyDict: return gather(Kind::Dictionary, 0);
      case Opcode::EmptyList: case Opcode::EmptyTuple: case Opcode::EmptySet:
        return gather(Kind::List, 0);
      case Opcode::Tuple1: return gather(Kind::List, 1);
      case Opcode::Tuple2: return gather(Kind::List, 2);
      case Opcode::Tuple3: return gather(Kind::List, 3);
      case Opcode::Tuple: case Opcode::FrozenSet: return gather(Kind::List, close_mark());
      case Opcode::Append: return extend(Kind::List, 1);
      case Opcode::Appends: case Opcode::AddItems: return extend(Kind::List, close_mark());
      case Opcode::SetItem: return extend(Kind::Dictionary, 2);
      case Opcode::SetItems: return extend(Kind::Dictionary, close_mark());

      case Opcode::Mark: return open_mark();
      case Opcode::Pop: return drop(1);
      case Opcode::PopMark: return drop(close_mark());
      case Opcode::Memoize: return remember(memo_.size());
      case Opcode::BinPut: return remember(take_unsigned(1));
      case Opcode::LongBinPut: return remember(take_unsigned(4));
      case Opcode::BinGet: return recall(take_unsigned(1));
      case Opcode::LongBinGet: return recall(take_unsigned(4));
      default: break;
    }
    // clang-format on
    if (kOpcodesOfCode.find(static_cast<char>(code)) == std::string_view::npos) refuse_as_damaged();
    file_.refuse(fmt::format(
        "at byte {} this pickle asks to import or run Python code, which Tenure never does; give "
        "what torch.cuda.memory._dump_snapshot writes, which is plain data",
        position_));
  }

  void require_protocol(unsigned protocol) const {
    if (protocol >= 2 && protocol <= 5) return;
    file_.refuse(fmt::format(
        "this pickle has protocol {}, and only 2 to 5 are read; write it with protocol=4",
        protocol));
  }

  // The file.

  std::string_view take_some(std::size_t most) {
    if (piece_.empty()) piece_ = file_.take();
    if (piece_.empty()) {
      file_.refuse(
          "the pickle is truncated; wait until it has been written, or copy or dump it again");
    }
    const std::string_view taken = piece_.substr(0, most);
    piece_.remove_prefix(taken.size());
    position_ += taken.size();
    return taken;
  }

  std::uint8_t take_byte() { return static_cast<std::uint8_t>(take_some(1).front()); }

  std::uint64_t take_unsigned(std::size_t bytes) {
    std::uint64_t value = 0;
    for (std::size_t index = 0; index < bytes; ++index) {
      value |= std::uint64_t{take_byte()} << (8 * index);
    }
    return value;
  }

  std::size_t take_size(std::size_t bytes) {
    const std::uint64_t size = take_unsigned(bytes);
    if (size > limits_.text_bytes) refuse_past(format_bytes(limits_.text_bytes) + " for one text");
    return size;
  }

  void skip(std::size_t bytes) {
    while (bytes > 0) bytes -= take_some(bytes).size();
  }

  // The objects.

  /// An object stays on the stack or moves into one container, so this pays for either place.
  void push(Id id) {
    spend(sizeof id);
    stack_.push_back(id);
  }

  void push_new(Kind kind, std::uint64_t value, std::size_t size = 0) {
    if (pickle_.objects_.size() > limits_.objects) {
      refuse_past(fmt::format("{} objects", limits_.objects));
    }
    spend(sizeof(Pickle::Object));
    push(static_cast<Id>(pickle_.objects_.size()));
    pickle_.objects_.push_back({kind, static_cast<std::uint32_t>(size), value});
  }

  void push_other(std::size_t bytes) {
    skip(bytes);
    push(Pickle::kNothing);
  }

  void push_signed(std::size_t bytes) {
    if (bytes > 9) return push_other(bytes);
    std::uint64_t value = take_unsigned(std::min<std::size_t>(bytes, 8));
    // An address in the upper half takes a ninth byte, to say that it is not negative.
    if (bytes == 9 && take_byte() != 0) return push(Pickle::kNothing);
    if (bytes > 0 && bytes < 8 && (value >> (8 * bytes - 1)) != 0)
      value |= UINT64_MAX << (8 * bytes);
    push_new(Kind::Integer, value);
  }

  void push_text(std::size_t bytes) {
    spend(bytes);
    push_new(Kind::Text, pickle_.letters_.size(), bytes);
    const std::size_t end = pickle_.letters_.size() + bytes;
    while (pickle_.letters_.size() < end) {
      pickle_.letters_ += take_some(end - pickle_.letters_.size());
    }
  }

  /// Replaces the top of the stack with a container of it.
  void gather(Kind kind, std::size_t count) {
    constexpr std::size_t kHeapBlockBytes = 32;  // the least that its members take
    spend(sizeof(std::vector<Id>) + kHeapBlockBytes);
    const std::span<const Id> members = top(count);
    pickle_.members_.emplace_back(members.begin(), members.end());
    drop(count);
    push_new(kind, pickle_.members_.size() - 1);
  }

  /// Moves the top of the stack into the container below it.
  void extend(Kind kind, std::size_t count) {
    const std::span<const Id> ids = top(count + 1);
    const Pickle::Object& container = pickle_.objects_[ids.front()];
    if (container.kind != kind || (kind == Kind::Dictionary && count % 2 != 0)) refuse_as_damaged();
    std::vector<Id>& members = pickle_.members_[container.value];
    members.insert(members.end(), ids.begin() + 1, ids.end());
    drop(count);
  }

  // The stack and the memo.

  [[nodiscard]] std::span<const Id> top(std::size_t count) const {
    if (count > stack_.size() - (marks_.empty() ? 0 : marks_.back())) refuse_as_damaged();
    return std::span(stack_).last(count);
  }

  void drop(std::size_t count) { stack_.resize(stack_.size() - top(count).size()); }

  void open_mark() {
    if (marks_.size() >= limits_.depth) refuse_past(fmt::format("{} levels", limits_.depth));
    marks_.push_back(stack_.size());
  }

  /// Returns how many objects lie above it.
  std::size_t close_mark() {
    if (marks_.empty()) refuse_as_damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void remember(std::size_t index) {
    // Writers count upwards from 0 or 1. A leap would take memory for nothing.
    if (index > memo_.size() + 1) refuse_as_damaged();
    while (memo_.size() <= index) {
      spend(sizeof(Id));
      memo_.push_back(kUnset);
    }
    memo_[index] = top(1).front();
  }

  void recall(std::size_t index) {
    if (index >= memo_.size() || memo_[index] == kUnset) refuse_as_damaged();
    push(memo_[index]);
  }

  void spend(std::size_t bytes) {
    spent_bytes_ += bytes;
    if (spent_bytes_ > limits_.memory_bytes) [[unlikely]] {
      refuse_past(format_bytes(limits_.memory_bytes) + " in memory");
    }
  }

  [[noreturn]] void refuse_past(std::string_view limit) const {
    file_.refuse(fmt::format(
        "at byte {} the pickle passes the limit of {}; record with a smaller max_entries, or "
        "with stacks=\"python\"",
        position_, limit));
  }

  [[noreturn]] void refuse_as_damaged() const {
    file_.refuse(fmt::format(
        "the pickle is damaged at byte {}; copy it again in binary mode, or dump it again",
        position_));
  }

  InputFile& file_;
  PickleLimits limits_;
  std::string_view piece_;
  std::size_t position_ = 0;
  std::size_t spent_bytes_ = 0;

  Pickle pickle_;
  std::vector<Id> stack_;
  std::vector<std::size_t> marks_;  // heights of the stack
  std::vector<Id> memo_;
};

bool starts_as_pickle(std::string_view start) {
  // In Windows' code page that byte is the euro sign, but no text goes on with one below a tab.
  return start.size() >= 2 && start[0] == static_cast<char>(Opcode::Proto) &&
         static_cast<unsigned char>(start[1]) < '\t';
}

Pickle read_pickle(InputFile& file, const PickleLimits& limits) {
  return PickleMachine(file, limits).run();
}

}  // namespace tenure::detail
