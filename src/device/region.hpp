#pragma once

#include <tenure/device/context.hpp>

#include <cstddef>
#include <filesystem>
#include <memory>

namespace tenure::detail {

/// The unit in which memory is counted: a small page on most machines.
inline constexpr std::size_t kPageBytes = 4096;
/// A *frame* is the unit in which memory is moved or made huge: a huge page on most machines.
inline constexpr std::size_t kFrameBytes = std::size_t{2} << 20;

/// Reserved addresses, in whole frames, that hold memory only where it is committed. Offsets and
/// sizes are multiples of kFrameBytes, except as noted. Not thread-safe.
///
/// In the driver's memory, each run of frames that one `commit` has filled is a *chunk*, which can
/// only be released or moved whole.
class Region {
 public:
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region() = default;

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// Makes the bytes safe to touch, or throws. Their number may be any.
  virtual void commit(std::size_t offset, std::size_t bytes) = 0;

  /// Gives the memory back, and returns whether the system took it. The contents are lost, except
  /// in a named file. Within one frame, the range may be in units of `release_bytes`.
  [[nodiscard]] virtual bool release(std::size_t offset, std::size_t bytes) noexcept = 0;

  /// Commits the frame at `offset`, which holds no memory, with that of a frame of `source`, a
  /// region of the same Backing. Returns false if it cannot, and the source is then as it was.
  /// If a chunk starts at the source, all of it moves.
  virtual bool move_frame_from(Region& source, std::size_t source_offset, std::size_t offset) = 0;

  /// Gives up the addresses of frames that hold no memory. They may then be anyone's.
  virtual void unmap(std::size_t offset, std::size_t bytes) noexcept = 0;

  /// Says whether the first touch of committed frames is to bring huge pages, and returns whether
  /// it will.
  virtual bool advise_huge(std::size_t /*offset*/, std::size_t /*bytes*/,
                           bool /*wants_huge*/) noexcept {
    return false;
  }

  /// The share of a range of pages that has been touched, from a sample, or 1 if that is unknown.
  [[nodiscard]] virtual double touched_share(std::size_t /*offset*/,
                                             std::size_t /*bytes*/) const noexcept {
    return 1;
  }

 protected:
  Region(std::byte* data, std::size_t size) noexcept : data_(data), size_(size) {}

 private:
  std::byte* data_;
  std::size_t size_;
};

/// Under `ulimit -v`, addresses that we reserve on speculation are taken from everyone else.
[[nodiscard]] std::size_t most_to_reserve_ahead() noexcept;
[[nodiscard]] bool are_addresses_scarce() noexcept;
/// From now on, as under the lowest limit. `mlockall` charges for addresses too.
void reserve_nothing_ahead() noexcept;

/// When the kernel backs a frame with a huge page.
enum class HugePages { Never, OnRequest, Always };

/// How one kind of memory behaves.
struct MemoryTraits {
  /// Only the process's own RAM is supplied on first touch. The other kinds are also shared: a
  /// forked child gets no copy of them.
  bool is_private_ram = false;
  /// The least that can be committed or released.
  std::size_t release_bytes = kFrameBytes;
  /// Whether memory that has just been committed reads as zeros.
  bool is_zero_when_fresh = false;
  /// Whether it is the driver's, whose chunks may be moved or released only after
  /// `wait_for_device`.
  bool remap_stalls_device = false;
  HugePages huge_pages = HugePages::Never;
};

/// Where a workspace's regions come from. Regions may outlive it. Not thread-safe.
class Backing {
 public:
  virtual ~Backing() = default;

  /// A region of `wanted` bytes or, where addresses are scarce, of as few as `needed`, which the
  /// caller is about to commit.
  [[nodiscard]] std::unique_ptr<Region> reserve(std::size_t needed, std::size_t wanted);

  [[nodiscard]] virtual MemoryTraits traits() const noexcept = 0;

  /// Returns once all the work that has been queued on the memory is done, or false if the device
  /// has failed. Any thread may call it at any time, and should hold no lock.
  [[nodiscard]] virtual bool wait_for_device() const noexcept { return true; }

  /// The size that a named file had when it was opened.
  [[nodiscard]] virtual std::size_t existing_bytes() const noexcept { return 0; }

  /// The nearest equivalent that shares nothing with this one, for a forked child.
  [[nodiscard]] virtual std::unique_ptr<Backing> make_separate() const = 0;

 private:
  /// Throws if committing this much cannot succeed.
  virtual void check_room(std::size_t bytes) const = 0;
  virtual std::unique_ptr<Region> make_region(std::size_t bytes) = 0;
};

/// The memory of a context: one of the next three. A missing device is reported by `reserve`.
std::unique_ptr<Backing> backing_of(Context context);
std::unique_ptr<Backing> ram_backing();
std::unique_ptr<Backing> shared_memory_backing();
std::unique_ptr<Backing> driver_backing(Context context);

/// A file that keeps its data, locked until the Backing and its regions have gone.
/// `directory` is as for a nameless file, which a forked child gets instead.
std::unique_ptr<Backing> named_file_backing(const std::filesystem::path& file,
                                            const std::filesystem::path& directory);

/// A file that never has a name, in `directory` or, if that is empty, the system's temporary one.
std::unique_ptr<Backing> nameless_file_backing(const std::filesystem::path& directory);

}  // namespace tenure::detail
