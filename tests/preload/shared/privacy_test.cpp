// Shared memory behaves as private memory does. Each worker checks its own bytes when it ends.

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include <atomic>
#include <cstring>
#include <optional>
#include <random>
#include <thread>

#include "preload/shared/shared.hpp"
#include "support/kernel.hpp"

namespace tenure::test {
namespace {

bool is_all(const char* first, std::size_t bytes, char value) {
  return first[0] == value && std::memcmp(first, first + 1, bytes - 1) == 0;
}

class SharingIsUnseen : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(becomes_shared(*model)); }

  const Worker worker{1};
  std::optional<Tensor> model{std::in_place, 1, kModelBytes};
};

TEST_F(SharingIsUnseen, AWriteIsThisProcesssAlone) {
  std::memset(model->data(), 'a', kMiB);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], "bbbb", 4), 4);
  ASSERT_EQ(read(ends[0], model->data() + 5 * kMiB, 4), 4);
  EXPECT_TRUE(is_all(model->data(), kMiB, 'a') && is_all(model->data() + 5 * kMiB, 4, 'b'));
}

TEST_F(SharingIsUnseen, CallocGivesZerosWhereItLay) {
  model.reset();
  for (const std::size_t bytes : {kModelBytes, kMiB, 3 * kMiB}) {
    char* const block = static_cast<char*>(std::calloc(bytes, 1));
    EXPECT_TRUE(is_all(block, bytes, 0));
    std::free(block);
  }
}

TEST_F(SharingIsUnseen, ReallocKeepsTheBytes) {
  for (const std::size_t bytes : {4 * kModelBytes, kModelBytes / 2, kMiB / 100}) {
    model->reallocate(bytes);
    EXPECT_TRUE(model->is_intact());
  }
}

TEST_F(SharingIsUnseen, ReallocCopiesNothingWhereThereIsRoom) {
  const char* const first = model->data();
  model->reallocate(kModelBytes / 2);
  ASSERT_EQ(model->data(), first);
  EXPECT_EQ(copies_in(first + kModelBytes / 2, kModelBytes / 2).mapped_bytes, 0);
  for (std::size_t bytes = kModelBytes / 2; bytes < kModelBytes; bytes += kMiB) {
    model->reallocate(bytes + kMiB);
    ASSERT_EQ(model->data(), first);
    std::memset(model->data() + bytes, 'r', kMiB);
  }
  EXPECT_EQ(shared_bytes(*model), kModelBytes / 2);
  EXPECT_TRUE(model->is_intact() && is_all(first + kModelBytes / 2, kModelBytes / 2, 'r'));
}

TEST_F(SharingIsUnseen, CallocGivesZerosWhereItsTailLay) {
  model->reallocate(5 * kMiB + 1000);
  for (const std::size_t bytes : {kMiB / 8, kMiB, 16 * kMiB}) {
    char* const block = static_cast<char*>(std::calloc(bytes, 1));
    EXPECT_TRUE(is_all(block, bytes, 0));
    std::free(block);
  }
  EXPECT_TRUE(model->is_intact());
}

TEST_F(SharingIsUnseen, ADiscardGivesZeros) {
  char* const first = model->data();
  ASSERT_EQ(madvise(first + kMiB, 4 * kMiB, MADV_DONTNEED), 0);
  EXPECT_TRUE(is_all(first + kMiB, 4 * kMiB, 0));
  EXPECT_EQ(madvise(first + 8 * kMiB, 4 * kMiB, MADV_FREE), 0);
  EXPECT_EQ(*reinterpret_cast<std::uint64_t*>(first + 5 * kMiB), model->word_at(5 * kMiB / 8));
}

TEST_F(SharingIsUnseen, AChildHasItsOwnAndGetsZerosWhereItShould) {
  ASSERT_EQ(madvise(model->data() + 20 * kMiB, kMiB, MADV_WIPEONFORK), 0);
  in_child([&] {
    EXPECT_EQ(*reinterpret_cast<std::uint64_t*>(model->data()), model->word_at(0));
    EXPECT_TRUE(is_all(model->data() + 20 * kMiB, kMiB, 0));
    std::memset(model->data(), 'c', kMiB);
    ASSERT_EQ(madvise(model->data() + 2 * kMiB, kMiB, MADV_DONTNEED), 0);
    EXPECT_TRUE(is_all(model->data() + 2 * kMiB, kMiB, 0));
    model.reset();
  });
  EXPECT_TRUE(model->is_intact());
}

TEST_F(SharingIsUnseen, AChildLetsGoOfTheCopiesThatItHasOverwritten) {
  in_child([&] {
    for (std::size_t at = 0; at < kModelBytes; at += 4096)
      model->data()[at] = static_cast<char>(at >> 21);
    EXPECT_TRUE(eventually([] { return copies_in().mapped_bytes == 0; }));
  });
}

TEST_F(SharingIsUnseen, ADiscardGivesZerosWhereMappingsCannotBeListed) {
  if (geteuid() != 0) GTEST_SKIP() << "only root may call chroot";
  in_child([&] {
    ASSERT_EQ(chroot("/usr/share"), 0);
    in_child([&] {
      ASSERT_EQ(madvise(model->data(), kMiB, MADV_DONTNEED), 0);
      EXPECT_EQ(std::count(model->data(), model->data() + kMiB, 0), kMiB);
    });
  });
}

TEST_F(SharingIsUnseen, NoWriteFromAnotherProcessIsLost) {
  auto* const target = static_cast<std::atomic<char*>*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const pid_t parent = getpid();
  const pid_t writer = start_child([&] {
    while (*target == nullptr) usleep(100);
    for (char* at = nullptr; (at = *target) != nullptr; usleep(20)) {
      char before = 0;
      const iovec theirs{at, 1};
      const auto copy = [&](auto call, char& byte) {
        const iovec own{&byte, 1};
        ASSERT_EQ(call(parent, &own, 1, &theirs, 1, 0), 1);
      };
      copy(process_vm_readv, before);
      for (char byte : {static_cast<char>(before + 1), before}) {
        copy(process_vm_writev, byte);
        usleep(20);
        char found = 0;
        copy(process_vm_readv, found);
        ASSERT_EQ(found, byte);
      }
    }
  });
  std::vector<Tensor> tensors;
  while (tensors.size() < 40) {
    *target = tensors.emplace_back(1, 2 * kMiB).data() + 5000;
    usleep(50'000);
  }
  *target = nullptr;
  EXPECT_EQ(wait_for(writer), 0);
  for (const Tensor& tensor : tensors) EXPECT_TRUE(tensor.is_intact());
  EXPECT_TRUE(eventually([&] { return copies_in().mapped_bytes >= kModelBytes + 40 * kMiB; }));
}

TEST_F(SharingIsUnseen, LockedPagesStayLocked) {
  constexpr std::size_t kLocked = 64 << 10;
  const Tensor later(1, kModelBytes);
  ASSERT_EQ(mlock(model->data(), kLocked), 0);
  ASSERT_EQ(mlock(later.data(), kLocked), 0);
  ASSERT_TRUE(eventually([&] { return shared_bytes(later) >= kModelBytes - 2 * kMiB; }));
  EXPECT_EQ(1024 * proc_value("/proc/self/status", "VmLck:"), 2 * kLocked);
  EXPECT_TRUE(model->is_intact() && later.is_intact());
}

TEST_F(SharingIsUnseen, ProtectedPagesStayProtected) {
  const Tensor later(1, kModelBytes);
  ASSERT_EQ(mprotect(later.data(), 2 * kMiB, PROT_NONE), 0);
  ASSERT_TRUE(eventually([&] { return shared_bytes(later) >= kModelBytes - 2 * kMiB; }));
  EXPECT_EQ(access(later.data(), F_OK), -1);
  EXPECT_EQ(errno, EFAULT);
  ASSERT_EQ(mprotect(later.data(), 2 * kMiB, PROT_READ | PROT_WRITE), 0);
  EXPECT_TRUE(later.is_intact());
}

/// One thread's tensor, and what it should hold: the words of its seed, but for some stretches.
class ModelledTensor {
 public:
  static constexpr std::size_t kSeeds = 3;
  static constexpr std::size_t kBytes = 5 * kMiB;
  static constexpr std::size_t kStretchBytes = 64 << 10;

  explicit ModelledTensor(std::uint64_t seed) : random_(seed) {}

  /// Returns whether it was shared before the step.
  bool take_step() {
    const bool was_shared = shared_bytes(tensor_) != 0;
    const std::size_t stretch = random_() % fills_.size();
    char* const first = tensor_.data() + stretch * kStretchBytes;
    switch (random_() % 8) {
      case 0:
        tensor_ = Tensor(random_() % kSeeds, kBytes), fills_ = {};
        break;
      case 1:
        std::memset(first, *(fills_[stretch] = static_cast<char>(random_())), kStretchBytes);
        break;
      case 2:
        EXPECT_EQ(madvise(first, kStretchBytes, MADV_DONTNEED), 0);
        fills_[stretch] = 0;
        break;
      case 3:
        tensor_.reallocate(kBytes + random_() % kBytes);
        break;
      case 4:
        if (random_() % 4 == 0) in_child([&] { check(), std::memset(tensor_.data(), 1, kBytes); });
        break;
      case 5: {
        char* const zeros = static_cast<char*>(std::calloc(kBytes, 1));
        EXPECT_TRUE(is_all(zeros, kBytes, 0));
        std::free(zeros);
        break;
      }
      default:
        flicker(stretch);
    }
    check();
    return was_shared;
  }

 private:
  /// Most of the time the bytes are those of the copy, so a write that a swap lost would show.
  void flicker(std::size_t stretch) {
    for (std::size_t turn = 0; turn < 200; ++turn, usleep(50)) {
      volatile char& byte = tensor_.data()[(stretch * kStretchBytes + turn * 4099) % kBytes];
      const char before = byte;
      byte = static_cast<char>(before + 1);
      std::this_thread::yield();
      ASSERT_EQ(byte, static_cast<char>(before + 1));
      byte = before;
    }
  }

  void check() const {
    const auto* const words = reinterpret_cast<const std::uint64_t*>(tensor_.data());
    for (std::size_t index = 0; index < kBytes / 8; index += 61) {
      const std::optional<char> fill = fills_[index * 8 / kStretchBytes];
      const std::uint64_t expected =
          fill ? static_cast<unsigned char>(*fill) * 0x0101'0101'0101'0101U
               : tensor_.word_at(index);
      ASSERT_EQ(words[index], expected) << "word " << index;
    }
  }

  std::mt19937_64 random_;
  Tensor tensor_{0, kBytes};
  std::array<std::optional<char>, kBytes / kStretchBytes> fills_{};
};

/// It goes on until enough steps have met shared memory. Blocks that are never touched make the
/// process seem to be loading, so that it shares at once.
void run_threads(std::uint64_t process) {
  constexpr int kSharedSteps = 300;
  std::atomic<int> shared_steps = 0;
  // While the first large request makes the workspace, other threads get glibc's blocks, which
  // start on no page.
  const Tensor first(0, kMiB);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (std::uint64_t thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      ModelledTensor tensor(10 * process + thread);
      while (shared_steps < kSharedSteps && !testing::Test::HasFailure())
        shared_steps += tensor.take_step() ? 1 : 0;
    });
  }
  std::vector<std::unique_ptr<char[]>> untouched;
  for (; shared_steps < kSharedSteps && untouched.size() < 200; usleep(30'000))
    untouched.emplace_back(new char[20 * kMiB]);
}

TEST(SharingModel, ManyThreadsOfManyProcessesFindTheirBytes) {
  const Worker holder([] {
    std::vector<Tensor> tensors;
    tensors.reserve(2 * ModelledTensor::kSeeds);
    for (std::size_t index = 0; index < 2 * ModelledTensor::kSeeds; ++index)
      tensors.emplace_back(index / 2, ModelledTensor::kBytes);
    return tensors;
  });
  std::array<pid_t, 3> processes{};
  for (std::size_t index = 0; index < processes.size(); ++index)
    processes[index] = start_child([&] { run_threads(index); });
  for (const pid_t process : processes) EXPECT_EQ(wait_for(process), 0);
}

}  // namespace
}  // namespace tenure::test
