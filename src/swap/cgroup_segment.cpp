#include "swap/cgroup_segment.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <new>

namespace tenure::detail {
namespace {

constexpr int kOwnerOnly = 0600;

/// Two processes that start together must not each make a segment. The wait has an end, because the
/// holder may have been stopped.
void lock_briefly(int folder) noexcept {
  constexpr int kMostMilliseconds = 1000;
  for (int waited = 0; waited < kMostMilliseconds; ++waited) {
    if (flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
    usleep(1000);
  }
}

}  // namespace

struct CgroupSegment::Label {
  std::array<char, 16> product{"tenure-share-2"};  // the number changes with the data's layout
  std::uint64_t cgroup_device = 0;
  std::uint64_t cgroup_inode = 0;

  friend bool operator==(const Label&, const Label&) = default;
};

CgroupSegment::CgroupSegment(const char* cgroup_folder, std::size_t bytes)
    : bytes_(sizeof(Label) + bytes) {
  const int folder = open(cgroup_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  struct stat cgroup {};
  if (fstat(folder, &cgroup) == 0) {
    const Label wanted{.cgroup_device = cgroup.st_dev, .cgroup_inode = cgroup.st_ino};
    lock_briefly(folder);
    label_ = attach_existing(wanted);
    if (label_ == nullptr) label_ = attach_new(wanted);
    close(folder);
  }
  if (label_ != nullptr) return;
  void* const memory =
      mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  label_ = static_cast<Label*>(memory);
}

/// That detaches a segment too.
CgroupSegment::~CgroupSegment() { munmap(label_, bytes_); }

void* CgroupSegment::data() const noexcept { return label_ + 1; }

CgroupSegment::Label* CgroupSegment::attach_existing(const Label& wanted) const noexcept {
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

CgroupSegment::Label* CgroupSegment::attach_new(const Label& wanted) const noexcept {
  const int id = shmget(IPC_PRIVATE, bytes_, kOwnerOnly);
  if (id < 0) return nullptr;
  void* const memory = shmat(id, nullptr, 0);
  shmctl(id, IPC_RMID, nullptr);
  return memory != MAP_FAILED ? new (memory) Label(wanted) : nullptr;
}

}  // namespace tenure::detail
