#include "record/stack_table.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <functional>

#include "base/source_owner.hpp"
#include "journal/files.hpp"

namespace tenure::detail::journal {
namespace {

constexpr std::size_t kFewNativeFrames = 6;

std::uint64_t pair_of(Id first, Id second) noexcept { return std::uint64_t{first} << 32 | second; }

/// Remembers what `append()` returns, unless the journal has had no room.
template <class Table, class Key, class Append>
Id interned(Table& table, const Key& key, Append append) {
  if (const auto found = table.find(key); found != table.end()) return found->second;
  const Id id = append();
  if (id != 0) table.emplace(key, id);
  return id;
}

}  // namespace

StackTable::StackTable(JournalFile& file) : file_(file) {
  for (const Kind kind : {Kind::Large, Kind::Small, Kind::Object, Kind::Mapping})
    sites_[pair_of(0, static_cast<Id>(kind))] =
        file_.append(RecordType::Site, SiteRecord{.kind = kind});
}

bool StackTable::is_short_of_room() noexcept { return file_.header().used_bytes > kMostBytes / 2; }

Id StackTable::text_of(const std::string& text) {
  if (text.empty()) return 0;
  return interned(texts_, text, [&] { return file_.append_bytes(RecordType::Text, text); });
}

/// The text of a line is read now, since a report may be made where the file is not.
Id StackTable::frame_of(const PythonStack& python, const PythonStack::Frame& frame) {
  const std::string path = python.file_of(frame);
  FrameRecord record{.file = text_of(path),
                     .function = text_of(python.function_of(frame)),
                     .line = python.line_of(frame)};
  return interned(python_frames_, std::tuple(record.file, record.function, record.line), [&] {
    if (is_users_source(path) && file_.header().gap == Gap::None)
      record.code = text_of(RegularFile(path.c_str()).line(record.line));
    return file_.append(RecordType::Frame, record);
  });
}

/// It asks the kernel, because a thread that holds the loader's lock may be waiting for this one.
StackTable::Binary StackTable::binary_at(std::uintptr_t address) {
  const auto known = binaries_.upper_bound(address);
  if (known != binaries_.end() && known->second.code.contains(address)) return known->second;
  Binary binary{.code = {address, 1}};
  std::string path;
  const auto look = [&](const Mapping& mapping, std::string_view name) {
    if (!mapping.pages.contains(address)) return;
    binary = {mapping.pages, mapping.offset};
    path = name.starts_with('/') ? name : "";
  };
  (void)maps_.for_each_named(std::ref(look));
  binary.path = text_of(path);
  binary.fingerprint = RegularFile(path.c_str()).fingerprint();
  return binaries_[binary.code.end()] = binary;
}

Id StackTable::frame_of(std::uintptr_t return_address) {
  return interned(native_frames_, return_address, [&] {
    if (file_.header().gap != Gap::None) return Id();
    const Binary binary = binary_at(return_address);
    return file_.append(RecordType::Frame,
                        FrameRecord{.file = binary.path,
                                    .is_native = 1,
                                    .offset = return_address - binary.code.address + binary.offset,
                                    .fingerprint = binary.fingerprint});
  });
}

/// Without room for it, the stack is cut short.
Id StackTable::extended(Id caller, Id frame) {
  const Id node = frame == 0 ? 0 : interned(nodes_, pair_of(caller, frame), [&] {
    return file_.append(RecordType::Node, NodeRecord{.caller = caller, .frame = frame});
  });
  return node != 0 ? node : caller;
}

Id StackTable::node_of(const PythonStack& python, std::span<const PythonStack::Frame> frames) {
  Id node = 0;
  if (is_short_of_room()) {
    const auto users = std::ranges::find_if(
        frames, [&](const auto& frame) { return is_users_source(python.file_of(frame)); });
    if (users != frames.end() && users != frames.begin())
      node = extended(0, frame_of(python, *users));
    frames = frames.first(1);
  }
  std::for_each(frames.rbegin(), frames.rend(),
                [&](const auto& frame) { node = extended(node, frame_of(python, frame)); });
  return node;
}

Id StackTable::node_of(Id caller, std::span<const std::uintptr_t> return_addresses) {
  if (is_short_of_room())
    return_addresses = return_addresses.first(std::min(return_addresses.size(), kFewNativeFrames));
  std::for_each(return_addresses.rbegin(), return_addresses.rend(),
                [&](std::uintptr_t address) { caller = extended(caller, frame_of(address)); });
  return caller;
}

Id StackTable::site_of(Id node, Kind kind) {
  const Id site = interned(sites_, pair_of(node, static_cast<Id>(kind)), [&] {
    return file_.append(RecordType::Site, SiteRecord{.node = node, .kind = kind});
  });
  return site != 0 ? site : sites_[pair_of(0, static_cast<Id>(kind))];
}

}  // namespace tenure::detail::journal
