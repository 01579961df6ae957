#include "os/shared_segment.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <new>

namespace tenure::detail {
namespace {

constexpr int kOwnerOnly = 0600;

/// Processes that start together must not each make a segment. They lock a folder that they all
/// have. The wait has an end, because the holder may have been stopped.
class MakersTurn {
 public:
  MakersTurn() noexcept {
    constexpr int kMostMilliseconds = 1000;
    for (int waited = 0; waited < kMostMilliseconds; ++waited) {
      if (flock(folder_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
      usleep(1000);
    }
  }
  MakersTurn(const MakersTurn&) = delete;
  MakersTurn& operator=(const MakersTurn&) = delete;
  ~MakersTurn() { close(folder_); }

 private:
  int folder_ = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
};

}  // namespace

struct alignas(64) SharedSegment::Label {
  std::array<char, 16> product{"tenure-share-5"};  // the number changes with the data's layout
  Key key;

  friend bool operator==(const Label&, const Label&) = default;
};

SharedSegment::SharedSegment(Key key, std::size_t bytes) : bytes_(sizeof(Label) + bytes) {
  label_ = attach_existing({.key = key});
  if (label_ != nullptr) return;
  const MakersTurn turn;
  label_ = attach_existing({.key = key});
  if (label_ == nullptr) label_ = attach_new({.key = key});
  if (label_ != nullptr) return;
  void* const memory =
      mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  label_ = static_cast<Label*>(memory);
}

/// That detaches a segment too.
SharedSegment::~SharedSegment() { munmap(label_, bytes_); }

void* SharedSegment::data() const noexcept { return label_ + 1; }

SharedSegment::Label* SharedSegment::attach_existing(const Label& wanted) const noexcept {
  shmid_ds segment{};
  for (int index = shmctl(0, SHM_INFO, &segment); index >= 0; --index) {
    const int id = shmctl(index, SHM_STAT, &segment);
    if (id < 0 || segment.shm_segsz != bytes_ || segment.shm_perm.cuid != geteuid() ||
        segment.shm_perm.mode != (SHM_DEST | kOwnerOnly)) {
      continue;
    }
    void* const memory = shmat(id, nullptr, 0);
    if (memory == MAP_FAILED) continue;
    if (*static_cast<Label*>(memory) == wanted) return static_cast<Label*>(memory);
    shmdt(memory);
  }
  return nullptr;
}

SharedSegment::Label* SharedSegment::attach_new(const Label& wanted) const noexcept {
  const int id = shmget(IPC_PRIVATE, bytes_, kOwnerOnly);
  if (id < 0) return nullptr;
  void* const memory = shmat(id, nullptr, 0);
  shmctl(id, IPC_RMID, nullptr);
  return memory != MAP_FAILED ? new (memory) Label(wanted) : nullptr;
}

}  // namespace tenure::detail
