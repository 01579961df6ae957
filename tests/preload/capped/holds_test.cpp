#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <map>
#include <string>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kHeldBytes = 4 * kMiB;

Block aligned_block(std::size_t bytes) {
  return Block(static_cast<char*>(aligned_alloc(64 << 10, bytes)));
}

/// Through a library that has the devices' libraries to itself, as a Python extension does.
int register_through_plugin(const char* name, char* first, std::size_t bytes) {
  void* const function = dlsym(dlopen(TENURE_DEVICE_USER, RTLD_NOW | RTLD_LOCAL), name);
  return reinterpret_cast<int (*)(void*, std::size_t)>(function)(first, bytes);
}

/// The requests go to /dev/null, which refuses them after the cap has seen them.
void ask_driver(unsigned long request, void* argument) {
  const int device = open("/dev/null", O_RDONLY);
  EXPECT_EQ(ioctl(device, request, argument), -1);
  EXPECT_EQ(errno, ENOTTY);
  close(device);
}

template <unsigned Request>
void register_with_nvidias_driver(char* first) {
  std::array<std::uintptr_t, 7> parameters{1, 0x71, 0, reinterpret_cast<std::uintptr_t>(first),
                                           kHeldBytes - 1};
  ask_driver(_IOWR('F', Request, decltype(parameters)), parameters.data());
}

void register_with_a_cards_driver(char* first) {
  std::array<std::uintptr_t, 5> command{0, reinterpret_cast<std::uintptr_t>(first), kHeldBytes};
  alignas(8) std::array<char, sizeof(ib_uverbs_ioctl_hdr) + sizeof(ib_uverbs_attr)> request{};
  auto* const header =
      new (request.data()) ib_uverbs_ioctl_hdr{.length = request.size(), .num_attrs = 1};
  new (header + 1) ib_uverbs_attr{.len = sizeof command,
                                  .data = reinterpret_cast<std::uintptr_t>(command.data())};
  ask_driver(RDMA_VERBS_IOCTL, request.data());
}

const std::map<std::string, std::function<void(char*)>>& ways_to_tie_memory() {
  static const std::map<std::string, std::function<void(char*)>> ways = {
      {"mlock", [](char* first) { EXPECT_EQ(mlock(first, kHeldBytes), 0); }},
      {"MADV_DONTFORK",
       [](char* first) { EXPECT_EQ(madvise(first, kHeldBytes, MADV_DONTFORK), 0); }},
      {"cudaHostRegister",
       [](char* first) { EXPECT_EQ(register_through_plugin("use_gpu", first, kHeldBytes), 0); }},
      {"ibv_reg_mr",
       [](char* first) { EXPECT_EQ(register_through_plugin("use_card", first, kHeldBytes), 0); }},
      {"NVIDIA's ioctl", register_with_nvidias_driver<0x27>},
      {"NVIDIA's other ioctl", register_with_nvidias_driver<0x4A>},
      {"a card's ioctl", register_with_a_cards_driver}};
  return ways;
}

bool stays_in_ram(const char* first) {
  crowd_out();
  crowd_out();
  return is_resident(first) && is_resident(first + kHeldBytes - 1) && is_open(first);
}

TEST_F(Capped, MemoryThatWasTiedDownBeforePagingStartsStaysWhereItIs) {
  std::map<std::string, Block> blocks;
  for (const auto& [name, tie_down] : ways_to_tie_memory()) {
    char* const first = (blocks[name] = aligned_block(kHeldBytes)).get();
    fill(first, kHeldBytes);
    tie_down(first);
  }
  for (const auto& [name, block] : blocks) EXPECT_TRUE(stays_in_ram(block.get())) << name;
}

TEST_F(Capped, MemoryThatIsTiedDownComesBackAndStaysUntilItIsFreed) {
  for (int round = 0; round < 4; ++round) {  // more than the cap in all
    for (const auto& [name, tie_down] : ways_to_tie_memory()) {
      const Block block = aligned_block(kHeldBytes);
      fill(block.get(), kHeldBytes);
      crowd_out();
      tie_down(block.get());
      fill(block.get(), kHeldBytes);  // as a device would, which pins the pages
      EXPECT_TRUE(round != 0 || stays_in_ram(block.get())) << name;
      EXPECT_TRUE(is_filled(block.get(), kHeldBytes)) << name;
    }
  }
}

TEST_F(Capped, MemoryThatIsTiedDownStaysWhenABlockThatSharesItsFirstPageIsFreed) {
  Block before = filled(kHeldBytes + 5000);
  const Block block = filled(kHeldBytes + 5000);
  const std::size_t rounded_off = reinterpret_cast<std::uintptr_t>(block.get()) % getpagesize();
  ASSERT_EQ(
      register_through_plugin("use_card", block.get() - rounded_off, rounded_off + kHeldBytes), 0);
  before.reset();
  EXPECT_TRUE(stays_in_ram(block.get()));
}

TEST_F(Capped, AMappingThatIsTiedDownStaysInRam) {
  for (const auto& [name, tie_down] : ways_to_tie_memory()) {
    auto* const first = static_cast<char*>(
        mmap(nullptr, kHeldBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    fill(first, kHeldBytes);
    tie_down(first);
    fill(first, kHeldBytes);  // as a device would, since a part may have been frozen already
    EXPECT_TRUE(stays_in_ram(first)) << name;
    munmap(first, kHeldBytes);
  }
}

TEST_F(Capped, FrozenMemoryCanBeWipedOnFork) {
  auto* const first = static_cast<char*>(
      mmap(nullptr, kHeldBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  fill(first, kHeldBytes);
  for (int round = 0; round < 50 && is_resident(first); ++round) crowd_out();
  ASSERT_FALSE(is_resident(first));
  ASSERT_EQ(madvise(first, kHeldBytes, MADV_WIPEONFORK), 0);
  crowd_out();
  in_child([&] { EXPECT_EQ(first[0] + first[kHeldBytes - 1], 0); });
  EXPECT_TRUE(is_filled(first, kHeldBytes));
}

TEST_F(Capped, MemoryThatIsUnlockedCanBePagedAgain) {
  const Block block = cold_filled(kHeldBytes);
  ASSERT_EQ(mlock(block.get(), kHeldBytes), 0);
  ASSERT_EQ(munlock(block.get(), kHeldBytes), 0);
  EXPECT_FALSE(stays_in_ram(block.get()));
}

TEST_F(Capped, TyingDownMoreThanFitsSucceedsWithOneNote) {
  const std::string said = notes_of_child([] {
    const Block block = aligned_block(2 * kCap);
    fill(block.get(), 2 * kCap);
    EXPECT_EQ(register_through_plugin("use_gpu", block.get(), 2 * kCap), 0);
    crowd_out();
    usleep(300'000);
    EXPECT_TRUE(is_open(block.get()) && is_filled(block.get(), 2 * kCap));
  });
  EXPECT_THAT(said,
              testing::MatchesRegex("[^\n]* goes on above its cap of 96 MiB, because [0-9]+ MiB "
                                    "cannot be paged; use --memory [0-9]+MiB or more\n"));
}

TEST_F(Capped, LockingAllMemoryEndsPaging) {
  notes_of_child([] {
    const Block block = cold_filled(kHeldBytes);
    EXPECT_EQ(mlockall(MCL_FUTURE | MCL_ONFAULT), 0);
    EXPECT_TRUE(is_open(block.get()) && is_filled(block.get(), kHeldBytes));
  });
}

TEST_F(Capped, AGuardPageInABlockStillGuards) {
  const Block block = aligned_block(kHeldBytes);
  ASSERT_EQ(mprotect(block.get(), 64 << 10, PROT_READ), 0);
  crowd_out();
  EXPECT_EXIT(block[0] = 1, testing::KilledBySignal(SIGSEGV), "");
  block[64 << 10] = 1;
  mprotect(block.get(), 64 << 10, PROT_READ | PROT_WRITE);
}

}  // namespace
}  // namespace tenure::test
