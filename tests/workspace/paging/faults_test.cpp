// What a budget promises when a request, the disk or the set-up is at fault.

#include <fcntl.h>

#include <regex>
#include <system_error>

#include "support.hpp"
#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/restrictions.hpp"

namespace tenure::test {
namespace {

/// Puts another file in the place of the page file's descriptor, for as long as it lives.
class SwappedDisk {
 public:
  SwappedDisk(const char* path, int flags)
      : descriptor_(std::stoi(page_file().filename())), original_(dup(descriptor_)) {
    const int other = open(path, flags);
    dup2(other, descriptor_);
    close(other);
  }
  SwappedDisk(const SwappedDisk&) = delete;
  SwappedDisk& operator=(const SwappedDisk&) = delete;
  ~SwappedDisk() {
    dup2(original_, descriptor_);
    close(original_);
  }

 private:
  int descriptor_;
  int original_;
};

TEST(PagingFault, TooSmallABudgetNamesOneThatDoes) {
  const auto run = [](std::size_t bytes) {
    Workspace ws("tight", budget(bytes));
    const std::vector<Stashed> saved = run_forward(ws, 6, kMiB);
    const PagedBlock in_use(ws.allocate(5 * kMiB));
    deallocate(ws.allocate(30 * kMiB));
  };
  std::string message;
  try {
    run(16 * kMiB);
  } catch (const OutOfMemory& error) {
    message = error.what();
  }
  std::smatch match;
  ASSERT_TRUE(std::regex_search(message, match, std::regex("to ([0-9]+)MiB for this request")))
      << message;
  EXPECT_LE(std::stoul(match[1]), 44);
  EXPECT_NO_THROW(run(std::stoul(match[1]) * kMiB));
}

TEST(PagingFault, TheAdviceNeverPassesWhatTheRunNeedsWithoutABudget) {
  Workspace ws("tight", budget(16 * kMiB));
  const Stashed saved(ws, 2 * kMiB, 1);
  const PagedBlock in_use(ws.allocate(10 * kMiB));
  EXPECT_ERROR(ws.allocate(20 * kMiB), OutOfMemory, "to 31MiB for this request, or to 33MiB");
}

TEST(PagingFault, SmallBlocksAreNamedWhenTheyFillTheBudget) {
  Workspace ws("paged", budget(4 * kMiB));
  EXPECT_ERROR(run_forward(ws, 200, 32 * kKiB), OutOfMemory,
               "4.0 MiB of that is in blocks under 64 KiB");
}

TEST(PagingFault, AFullDiskIsReportedAndLosesNothing) {
  Workspace ws("paged", budget(8 * kMiB));
  std::vector<Stashed> saved;
  {
    const SwappedDisk full("/dev/full", O_RDWR);
    saved = run_forward(ws, 4, 2 * kMiB);
    EXPECT_ERROR(ws.allocate(kMiB), std::system_error, "No space left", "free some space", kDisk);
  }
  saved.emplace_back(ws, 6 * kMiB, 5);
  run_backward(saved);
  run_step(ws, 10, 2 * kMiB);
}

TEST(PagingFault, AShortWriteIsReportedAndTheNextStepWorks) {
  in_child([] {
    Workspace ws("paged", budget(8 * kMiB));
    run_step(ws, 10, 2 * kMiB);  // so that the failing writes are started ahead of need
    set_limit(RLIMIT_FSIZE, 3 * kMiB);
    EXPECT_ERROR(run_step(ws, 10, 2 * kMiB), std::system_error, "ulimit -f");
    EXPECT_LT(disk_bytes(), 64 * kKiB);
    set_limit(RLIMIT_FSIZE, kGiB);
    run_step(ws, 10, 2 * kMiB);
  });
}

TEST(PagingFault, AFailedReadIsReportedAndCanBeTriedAgain) {
  for (const int flags : {O_RDONLY /* reads nothing */, O_WRONLY /* fails */}) {
    Workspace ws("paged", budget(8 * kMiB));
    const Stashed block(ws, 4 * kMiB, 1);
    deallocate(allocate_filled(ws, 8 * kMiB, 2));
    {
      const SwappedDisk broken("/dev/null", flags);
      EXPECT_ERROR(block->fetch(), std::system_error, "page 4.0 MiB in from", "check that disk");
      deallocate(allocate_filled(ws, 8 * kMiB, 3));
      EXPECT_THROW((void)block->fetch(), std::system_error);
    }
    EXPECT_TRUE(block.comes_back_whole());
  }
}

TEST(PagingFault, AShortReadNeverReturnsTheRest) {
  Workspace ws("paged", budget(8 * kMiB));
  const Stashed block(ws, 4 * kMiB, 1);
  deallocate(ws.allocate(8 * kMiB));
  std::filesystem::resize_file(page_file(), 2 * kMiB);
  EXPECT_ERROR(block->fetch(), std::system_error, "Input/output error");
  run_step(ws, 10, 2 * kMiB);
}

TEST(PagingFault, WorksWithoutDirectIo) {
  in_child([] {
    refuse_system_call(SYS_fcntl, EINVAL);
    Workspace ws("paged", budget(8 * kMiB));
    run_step(ws, 10, 2 * kMiB);
    EXPECT_GE(ws.stats().paging.read_bytes, 12 * kMiB);
  });
}

TEST(PagingFault, AnUnfitDirectoryIsRefusedAtOnce) {
  const auto open_in = [](const char* directory) {
    return Workspace("paged", {.ram_budget = kGiB, .directory = directory});
  };
  EXPECT_ERROR(open_in("/var/tmp/no/such"), std::system_error, "No such file", "/var/tmp/no/such");
  EXPECT_ERROR(open_in("/dev/shm"), std::invalid_argument, "tmpfs", "in RAM itself");
  in_child([&] {
    if (geteuid() == 0) check_call(setuid(65534), "setuid");
    EXPECT_ERROR(open_in("/var"), std::system_error, "/var", "a writable one");
  });
}

TEST(PagingFault, AnUnfitConfigurationIsRefused) {
  const auto open = [](const WorkspaceConfiguration& config) { return Workspace("paged", config); };
  EXPECT_ERROR(open({.placement = BumpOptions{}, .ram_budget = kGiB}), std::invalid_argument,
               "needs an adaptive workspace");
  EXPECT_ERROR(open(mapped(budget(kGiB))), std::invalid_argument, "in RAM");
  EXPECT_ERROR(open({.context = Context("cpu_shared"), .ram_budget = kGiB}), std::invalid_argument,
               "cpu context");
  EXPECT_ERROR(open(budget(1024)), std::invalid_argument, "it counts bytes");
}

TEST(PagingFault, ABlockIsHandedOverOnce) {
  Workspace ws("paged", budget(8 * kMiB));
  auto* const address = static_cast<std::byte*>(ws.allocate(kMiB));
  EXPECT_ERROR(PagedBlock(address + 64), std::invalid_argument, "not a live block");
  const PagedBlock block(address);
  EXPECT_ERROR(PagedBlock(address), std::invalid_argument, "once");
  EXPECT_THROW(deallocate(address), std::invalid_argument);
  Workspace plain;
  PagedBlock unpaged(plain.allocate(kMiB));
  EXPECT_ERROR(PagedBlock(static_cast<std::byte*>(unpaged.fetch()) + 64), std::invalid_argument,
               "not a live block");
  int foreign = 0;
  EXPECT_ERROR(PagedBlock(&foreign), std::invalid_argument, "not a live block");
}

TEST(PagingFault, AForkedChildCanOnlyFreeStashedBlocksAndPagesToItsOwnFile) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "TSan allows no new thread in the child of a threaded process";
#endif
  Workspace ws("paged", budget(16 * kMiB));
  const Stashed fetched(ws, 2 * kMiB, 99);
  void* const address = fetched->fetch();
  std::vector<Stashed> saved = run_forward(ws, 20, 2 * kMiB);
  in_child([&] {
    EXPECT_ERROR(saved.front()->fetch(), ScopeError, "stashed before a fork");
    EXPECT_TRUE(is_filled(address, 2 * kMiB, 99));
    saved.clear();
    run_step(ws, 10, 4 * kMiB);
    ws.trim();
  });
  run_backward(saved);
}

}  // namespace
}  // namespace tenure::test
