// What is shared, with whom, and for how long.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <numeric>

#include "preload/shared/shared.hpp"
#include "support/huge_pages.hpp"
#include "support/restrictions.hpp"

namespace tenure::test {
namespace {

/// The paths of the descriptors through which this process holds copies.
std::vector<std::filesystem::path> held_copies() {
  std::vector<std::filesystem::path> paths;
  std::error_code gone;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    for (const auto& file : std::filesystem::directory_iterator(thread.path() / "fd", gone)) {
      if (read_symlink(file, gone).string().starts_with("/memfd:tenure-share"))
        paths.push_back(file);
    }
  }
  return paths;
}

std::size_t held_bytes() {
  std::size_t bytes = 0;
  for (const auto& path : held_copies()) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0) bytes += status.st_size;
  }
  return bytes;
}

TEST(Sharing, WhatAnotherProcessHasTooIsSharedAndWhatItLacksIsNot) {
  const Worker worker(1);
  const Tensor unique(2, kModelBytes);
  const Tensor same(1, kModelBytes);
  ASSERT_TRUE(becomes_shared(same));
  EXPECT_EQ(shared_bytes(unique), 0);
  EXPECT_TRUE(same.is_intact());
}

TEST(Sharing, TwoCopiesInOneProcessBecomeOne) {
  const Tensor one(1, kModelBytes);
  const Tensor other(1, kModelBytes);
  ASSERT_TRUE(becomes_shared(one) && becomes_shared(other));
  EXPECT_TRUE(eventually([] { return held_bytes() == kModelBytes; }));
}

TEST(Sharing, MediumTensorsAreFoundInAnyOrder) {
  const auto load = [](bool is_backwards) {
    std::vector<Tensor> tensors;
    for (std::size_t step = 0; step < 100; ++step) {
      const std::size_t index = is_backwards ? 99 - step : step;
      tensors.emplace_back(index, (1 + index % 7) * (64 << 10));
    }
    return tensors;
  };
  const Worker worker([&] { return load(true); });
  for (const Tensor& tensor : load(false)) ASSERT_TRUE(becomes_shared(tensor));
}

TEST(Sharing, AHeaderThatDiffersCostsOnlyItsSurroundings) {
  const auto load = [] {
    static pid_t* volatile kept = nullptr;
    kept = static_cast<pid_t*>(std::malloc(kModelBytes));
    kept[0] = getpid();
    std::iota(kept + 1, kept + kModelBytes / 4, 1);
    return kept;
  };
  const Worker worker([&] { return load(), std::vector<Tensor>(); });
  pid_t* const block = load();
  EXPECT_TRUE(eventually([&] { return copies_in().mapped_bytes == kModelBytes - (64 << 10); }));
  EXPECT_EQ(block[0], getpid());
  std::free(block);
}

TEST(Sharing, ALoadThatIsHeldUpInAPieceIsSharedAllTheSame) {
  const Worker worker(1);
  const Tensor model(1, kModelBytes);
  ASSERT_TRUE(becomes_shared(model));
  const std::unique_ptr<char[]> late(new char[kModelBytes]);
  std::memcpy(late.get(), model.data(), 3 * kMiB);
  ASSERT_TRUE(eventually([&] { return copies_in(late.get(), kModelBytes).mapped_bytes != 0; }));
  sleep(2);
  std::memcpy(late.get() + 3 * kMiB, model.data() + 3 * kMiB, kModelBytes - 3 * kMiB);
  EXPECT_TRUE(eventually([&] { return copies_in().mapped_bytes == 2 * kModelBytes; }));
}

TEST(Sharing, PiecesWithTheSameSampleAreToldApartByTheirBytes) {
  // Passes are spaced by their cost, and reading every byte is slow on an emulated machine.
  constexpr std::size_t kBytes = 6 * kMiB;
  const auto sparse = [](char mark) {
    std::unique_ptr<char[]> block(new char[kBytes]);
    std::memset(block.get(), 7, kBytes);
    for (std::size_t at = 100'000; at < kBytes; at += 2 * kMiB) block[at] = mark;
    return block;
  };
  const std::array blocks{sparse(1), sparse(2), sparse(3), sparse(1), sparse(2), sparse(3)};
  ASSERT_TRUE(eventually([&] { return copies_in().mapped_bytes == blocks.size() * kBytes; }));
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const auto expected = sparse(static_cast<char>(index % 3 + 1));
    EXPECT_EQ(std::memcmp(blocks[index].get(), expected.get(), kBytes), 0);
  }
}

TEST(Sharing, TheFilledPartOfASparseBlockIsShared) {
  constexpr std::size_t kFilled = 3 * kMiB;
  const auto pack = [] {
    static std::uint64_t* volatile kept = nullptr;
    kept = static_cast<std::uint64_t*>(std::malloc(40 * kMiB));
    std::uint64_t* const block = kept;
    block[0] = reinterpret_cast<std::uintptr_t>(block) + getpid();
    std::iota(block + kMiB / 2 / 8, block + (kMiB / 2 + kFilled) / 8, 1);
    return block;
  };
  const Worker worker([&] { return pack(), std::vector<Tensor>(); });
  std::uint64_t* const block = pack();
  const std::uint64_t* const filled = block + kMiB / 2 / 8;
  EXPECT_TRUE(eventually([&] { return copies_in(filled, kFilled).mapped_bytes == kFilled; }));
  // The zeros that fill up a huge page take memory too.
  EXPECT_LE(copies_in(block, 40 * kMiB).mapped_bytes,
            has_huge_frames_unasked() ? 4 * kMiB : kFilled);
  std::free(block);
}

TEST(Sharing, AWorkerThatStartsLateGetsTheCopyThoughItsMakerWasKilled) {
  Worker first(1);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  std::uint64_t sum = 0;
  const auto sum_of_files = [] {
    const std::set<std::uint64_t> files = copies_in().files;
    return std::accumulate(files.begin(), files.end(), std::uint64_t{0});
  };
  const pid_t late = start_child([&] {
    ASSERT_EQ(read(ends[0], &sum, sizeof sum), sizeof sum);
    const Tensor model(1, kModelBytes);
    ASSERT_TRUE(becomes_shared(model));
    EXPECT_EQ(sum_of_files(), sum);
  });
  Worker second([] {
    std::vector<Tensor> tensors;
    EXPECT_TRUE(becomes_shared(tensors.emplace_back(1, kModelBytes)));
    return tensors;
  });
  const Tensor model(1, kModelBytes);
  ASSERT_TRUE(becomes_shared(model));
  first.kill(), second.kill();
  sum = sum_of_files();
  ASSERT_EQ(write(ends[1], &sum, sizeof sum), sizeof sum);
  EXPECT_EQ(wait_for(late), 0);
  EXPECT_TRUE(model.is_intact());
}

TEST(Sharing, ACopyEndsWithItsLastUse) {
  const Worker worker(1);
  ASSERT_TRUE(becomes_shared(Tensor(1, kModelBytes)));
  EXPECT_EQ(copies_in().mapped_bytes, 0);
  EXPECT_TRUE(eventually([] { return held_copies().empty(); }));
}

TEST(Sharing, ACopyThatHasLostMostOfItsPiecesIsMadeAnew) {
  constexpr std::size_t kBytes = 256 << 10;
  std::vector<Tensor> kept;
  std::vector<Tensor> freed;
  for (std::size_t index = 0; index < 128; ++index)
    (index % 4 == 0 ? kept : freed).emplace_back(index % 64, kBytes);
  ASSERT_TRUE(eventually([] { return copies_in().mapped_bytes == 128 * kBytes; }));
  freed.clear();
  EXPECT_TRUE(eventually([] { return held_bytes() <= 24 * kBytes; }));
  for (const Tensor& tensor : kept) EXPECT_TRUE(becomes_shared(tensor) && tensor.is_intact());
}

TEST(Sharing, AModelThatIsTrainedGetsMemoryOfItsOwn) {
  const Worker worker(1);
  const Tensor model(1, kModelBytes);
  ASSERT_TRUE(becomes_shared(model));
  char steps = 0;
  EXPECT_TRUE(eventually([&] {
    for (std::size_t at = 0; at < kModelBytes; at += 4096) ++model.data()[at];
    return ++steps, shared_bytes(model) == 0 && held_copies().empty();
  }));
  for (std::size_t at = 0; at < kModelBytes; at += 4096)
    model.data()[at] = static_cast<char>(model.data()[at] - steps);
  EXPECT_TRUE(model.is_intact());
}

TEST(Sharing, NobodyCanChangeACopyAndNoOtherUserCanReadIt) {
  const Worker worker(1);
  const Tensor model(1, kModelBytes);
  ASSERT_TRUE(becomes_shared(model));
  ASSERT_FALSE(held_copies().empty());
  for (const auto& path : held_copies()) {
    EXPECT_EQ(status(path).permissions(), std::filesystem::perms::owner_read);
    permissions(path, std::filesystem::perms::owner_all);
    const int file = open(path.c_str(), O_RDWR);
    ASSERT_GE(file, 0);
    EXPECT_EQ(write(file, "!", 1), -1);
    EXPECT_EQ(ftruncate(file, 0), -1);
    EXPECT_EQ(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096), -1);
    EXPECT_EQ(mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, file, 0), MAP_FAILED);
    close(file);
  }
  EXPECT_TRUE(model.is_intact());
}

TEST(Sharing, FewDescriptorsSufficeAndNoneIsTheProgramsToLose) {
  set_limit(RLIMIT_NOFILE, 48);
  const Worker worker(1, 200 * kMiB);
  const Tensor model(1, 200 * kMiB);
  ASSERT_TRUE(becomes_shared(model));
  for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd"))
    EXPECT_THAT(read_symlink(file).string(), testing::Not(testing::HasSubstr("tenure-share")));
}

TEST(Sharing, WithoutPtraceItSaysSoOnceAndSharesNothing) {
  testing::internal::CaptureStderr();
  in_child([] {
    refuse_system_call(SYS_ptrace, EPERM);
    const Tensor one(1, kModelBytes);
    const Tensor other(1, kModelBytes);
    struct stat said {};
    EXPECT_TRUE(eventually([&] {
      (void)Tensor(2, kMiB);
      return fstat(STDERR_FILENO, &said) == 0 && said.st_size != 0;
    }));
    EXPECT_EQ(shared_bytes(one) + shared_bytes(other), 0);
    EXPECT_TRUE(one.is_intact() && other.is_intact());
  });
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "tenure: shared_tests cannot share its memory, because it may not pause its threads "
            "with ptrace\n");
}

TEST(Sharing, UnderATinyLimitOnFilesItSaysSo) {
  testing::internal::CaptureStderr();
  in_child([] {
    set_limit(RLIMIT_FSIZE, kMiB);
    const Tensor model(1, kModelBytes);
  });
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "tenure: shared_tests cannot share its memory, because `ulimit -f` leaves no room for "
            "a copy\n");
}

TEST(Sharing, NeedsNoCallThatAnOlderDockerForbids) {
  in_child([] {
    for (const int call : {SYS_process_vm_readv, SYS_process_vm_writev, SYS_kcmp, SYS_userfaultfd})
      refuse_system_call(call, EPERM);
    const Worker other(1);
    EXPECT_TRUE(becomes_shared(Tensor(1, kModelBytes)));
  });
}

}  // namespace
}  // namespace tenure::test
