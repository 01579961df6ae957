#include "trace/snapshot/snapshot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "trace/block_rules.hpp"

namespace tenure::detail {
namespace {

/// Nothing for an action that changes no memory, such as `snapshot`, or that is yet to be invented.
std::optional<Snapshot::Action> action_named(std::string_view name) {
  using Action = Snapshot::Action;
  constexpr auto kActions = std::to_array<std::pair<std::string_view, Action>>({
      {"alloc", Action::Allocate},
      {"free_requested", Action::RequestFree},
      {"free_completed", Action::CompleteFree},
      {"segment_alloc", Action::Reserve},
      {"segment_map", Action::Reserve},
      {"segment_free", Action::Release},
      {"segment_unmap", Action::Release},
      {"oom", Action::Fail},
  });
  for (const auto& [known, action] : kActions) {
    if (name == known) return action;
  }
  return std::nullopt;
}

class SnapshotReader {
 public:
  using Id = Pickle::Id;

  SnapshotReader(const Pickle& pickle, const InputFile& file, Snapshot& snapshot)
      : pickle_(pickle), file_(file), snapshot_(snapshot) {}

  void add_segment(Id segment) {
    count_record();
    Snapshot::Device& device = device_at(size_in(segment, "device", "a segment"));
    device.reserved_bytes += size_in(segment, "total_size", "a segment");
    if (device.reserved_bytes > kMaxBlockBytes) refuse_field("total_size", "a segment");
    // Blocks lie end to end, and those of PyTorch 2.0 have no address of their own.
    std::uint64_t address = number_in(segment, "address", "a segment");
    for (const Id block : pickle_.list(pickle_.field(segment, "blocks"))) {
      count_record();
      const std::size_t size = size_in(block, "size", "a block");
      const std::string_view state = pickle_.text(pickle_.field(block, "state"));
      if (state.starts_with("active")) {
        device.active.push_back(active_block(block, address, size, state != "active_allocated"));
      }
      address += size;
    }
  }

  void add_entry(std::size_t device_index, Id entry) {
    count_record();
    constexpr std::string_view kWhat = "an entry of the history";
    const std::string_view name = pickle_.text(pickle_.field(entry, "action"));
    if (name.empty()) refuse_field("action", kWhat);
    const std::optional<Snapshot::Action> action = action_named(name);
    if (!action) return;
    const std::uint64_t address = action == Snapshot::Action::Fail
                                      ? size_in(entry, "device_free", kWhat)
                                      : number_in(entry, "addr", kWhat);
    device_at(device_index)
        .history.push_back({*action, pickle_.field(entry, "frames"), address,
                            size_in(entry, "size", kWhat), time_of(entry)});
  }

  /// A step begins where the profiler's does, or else where the first optimizer's ends.
  void add_steps(Id annotations) {
    std::vector<double> optimizer_ends;
    std::string_view optimizer;
    for (const Id annotation : pickle_.list(annotations)) {
      const std::string_view name = pickle_.text(pickle_.field(annotation, "name")).substr(0, 256);
      const bool is_end = pickle_.text(pickle_.field(annotation, "stage")) == "END";
      if (!is_end && name.starts_with("ProfilerStep#")) {
        snapshot_.step_times.push_back(time_of(annotation));
      }
      if (optimizer.empty() && name.starts_with("Optimizer.step#")) optimizer = name;
      if (is_end && !optimizer.empty() && name == optimizer) {
        optimizer_ends.push_back(time_of(annotation));
      }
    }
    if (snapshot_.step_times.empty()) snapshot_.step_times = std::move(optimizer_ends);
    std::sort(snapshot_.step_times.begin(), snapshot_.step_times.end());
  }

 private:
  [[nodiscard]] Snapshot::ActiveBlock active_block(Id block, std::uint64_t address,
                                                   std::size_t size, bool is_being_freed) const {
    if (pickle_.field(block, "requested_size") != Pickle::kNothing) {
      size = size_in(block, "requested_size", "a block");
    }
    // PyTorch 2.0 keeps the frames one level further down.
    const std::span<const Id> past = pickle_.list(pickle_.field(block, "history"));
    return {address, size, pickle_.field(past.empty() ? block : past.front(), "frames"),
            is_being_freed};
  }

  Snapshot::Device& device_at(std::size_t index) {
    constexpr std::size_t kMostDevices = 128;  // PyTorch keeps the index in a signed byte
    if (index >= kMostDevices) refuse_field("device", "a segment or a history");
    if (by_index_.size() <= index) by_index_.resize(index + 1);
    if (by_index_[index] == nullptr) {
      by_index_[index] = &snapshot_.devices[fmt::format("cuda:{}", index)];
    }
    return *by_index_[index];
  }

  /// A small file can name one list many times. A real one has an object for each record.
  void count_record() {
    if (++records_ > pickle_.object_count()) {
      file_.refuse("the snapshot repeats its records, which PyTorch never does; dump it again");
    }
    if (records_ > kMaxBlocks) {
      file_.refuse(
          fmt::format("it has more records than the limit of {}; record with a smaller max_entries",
                      kMaxBlocks));
    }
  }

  [[nodiscard]] double time_of(Id record) const {
    return static_cast<double>(pickle_.integer(pickle_.field(record, "time_us")).value_or(0));
  }

  [[nodiscard]] std::uint64_t number_in(Id record, std::string_view key,
                                        std::string_view what) const {
    const std::optional<std::int64_t> number = pickle_.integer(pickle_.field(record, key));
    if (!number) refuse_field(key, what);
    return static_cast<std::uint64_t>(*number);
  }

  [[nodiscard]] std::size_t size_in(Id record, std::string_view key, std::string_view what) const {
    const std::uint64_t size = number_in(record, key, what);
    if (size > kMaxBlockBytes) refuse_field(key, what);
    return size;
  }

  [[noreturn]] void refuse_field(std::string_view key, std::string_view what) const {
    file_.refuse(fmt::format(
        "the '{}' of {} is missing or out of range; dump the snapshot again, with PyTorch 2", key,
        what));
  }

  const Pickle& pickle_;
  const InputFile& file_;
  Snapshot& snapshot_;
  std::vector<Snapshot::Device*> by_index_;
  std::size_t records_ = 0;
};

}  // namespace

Snapshot::Snapshot(const Pickle& pickle, const InputFile& file) {
  const Pickle::Id root = pickle.root();
  // torch.cuda.memory_snapshot() gives the list of segments alone.
  const std::span<const Pickle::Id> bare = pickle.list(root);
  const bool is_bare =
      !bare.empty() && pickle.field(bare.front(), "total_size") != Pickle::kNothing;
  const Pickle::Id segments = is_bare ? root : pickle.field(root, "segments");
  if (pickle.kind(segments) != Pickle::Kind::List) {
    file.refuse(
        "this pickle has no segments, so it is no memory snapshot; give what "
        "torch.cuda.memory._dump_snapshot writes");
  }
  SnapshotReader reader(pickle, file, *this);
  for (const Pickle::Id segment : pickle.list(segments)) reader.add_segment(segment);
  const std::span<const Pickle::Id> histories = pickle.list(pickle.field(root, "device_traces"));
  for (std::size_t device = 0; device < histories.size(); ++device) {
    for (const Pickle::Id entry : pickle.list(histories[device])) reader.add_entry(device, entry);
  }
  reader.add_steps(pickle.field(root, "external_annotations"));
}

}  // namespace tenure::detail
