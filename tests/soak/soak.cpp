// Eight threads allocate, fill, swap, check and free blocks, and the process's memory must stay
// flat: soak OPERATIONS

#include <tenure/tenure.hpp>

#include <array>
#include <atomic>
#include <cstdio>
#include <memory>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "support/kernel.hpp"
#include "support/require.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kThreads = 8;
constexpr std::size_t kRounds = 20;
constexpr std::size_t kMiB = std::size_t{1} << 20;
/// Each worker's loop has a floor of 8 MiB, and the rest is far less.
[[maybe_unused]] constexpr std::size_t kMostResidentBytes = kThreads * 32 * kMiB;

/// Visits a word in each 4 KiB of a block, and its last one.
template <class Visit>
void for_each_mark(std::size_t* block, std::size_t words, Visit visit) {
  for (std::size_t at = 0; at < words; at += 512) visit(block[at]);
  visit(block[words - 1]);
}

/// Each mark has the block's length in its lower half, and chance in the upper.
std::size_t* make_marked(Workspace& workspace, std::size_t words, std::size_t chance) {
  auto* const block = static_cast<std::size_t*>(workspace.allocate(words * sizeof(std::size_t)));
  for_each_mark(block, words, [&](std::size_t& word) { word = chance << 32 | words; });
  return block;
}

void check_marks(void* address) {
  auto* const block = static_cast<std::size_t*>(address);
  const std::size_t mark = *block;
  for_each_mark(block, mark & UINT32_MAX, [&](std::size_t word) { REQUIRE(word == mark); });
}

void check_and_free(std::size_t* block) {
  if (block != nullptr) check_marks(block);
  deallocate(block);
}

struct Shared {
  Workspace workspace;
  Workspace paged{"paged", {.ram_budget = 6 * kMiB, .directory = "/var/tmp"}};
  std::mutex paging_turn;
  std::array<std::atomic<std::size_t*>, 256> mailboxes{};
};

/// Each kind of work returns how many blocks it allocated, and so freed.
class Worker {
 public:
  Worker(Shared& shared, std::size_t seed) : shared_(shared), random_(seed) {}

  std::size_t run_cycle() {
    const std::size_t choice = random_() % 256;
    return choice == 0   ? outlive_a_workspace()
           : choice == 1 ? page()
           : choice < 10 ? repeat_a_loop()
           : choice < 42 ? make_arrays()
                         : swap_blocks(shared_.workspace, 100);
  }

 private:
  /// What is taken from a mailbox was most likely made by another thread.
  std::size_t swap_blocks(Workspace& workspace, std::size_t count) {
    const Scope cycle = workspace.enter();
    for (std::size_t made = 0; made < count; ++made) {
      const std::size_t words = 1 + random_() % (random_() % 32 == 0 ? kMiB / 8 : 256);
      std::size_t* const block = make_marked(workspace, words, random_());
      check_and_free(shared_.mailboxes[random_() % shared_.mailboxes.size()].exchange(block));
    }
    if (random_() % 500 == 0) workspace.trim();
    REQUIRE(workspace.stats().live_bytes < 300 * kMiB);
    return count;
  }

  std::size_t outlive_a_workspace() {
    Workspace brief;
    return swap_blocks(brief, 4);
  }

  /// It sprawls, so it is planned, until a request now and then ends the plan.
  std::size_t repeat_a_loop() {
    const Scope cycle = looping_.enter();
    std::size_t* const hole = make_marked(looping_, 6 * kMiB / 8, random_());
    std::size_t* const pin =
        make_marked(looping_, random_() % 200 == 0 ? 9000 : kMiB / 8, random_());
    check_and_free(hole);
    check_and_free(make_marked(looping_, 7 * kMiB / 8, random_()));
    check_and_free(pin);
    return 3;
  }

  /// Of ever new shapes, which the shape cache must not hoard.
  std::size_t make_arrays() {
    const Scope cycle = bump_.enter();
    for (int made = 0; made < 25; ++made) {
      const auto extent = [&] { return static_cast<std::int64_t>(1 + random_() % 12); };
      const Array array = Array::zeros({extent(), extent(), extent(), extent()}, DataType::Int8);
      array.data<std::int8_t>()[array.size() - 1] = 7;
      REQUIRE(array.dup().data<std::int8_t>()[array.size() - 1] == 7);
    }
    return 50;
  }

  /// One thread at a time, because what several have in use would not fit the budget.
  std::size_t page() {
    const std::unique_lock turn(shared_.paging_turn, std::try_to_lock);
    if (!turn) return 0;
    const Scope cycle = shared_.paged.enter();
    std::array<std::unique_ptr<PagedBlock>, 8> saved;
    for (auto& block : saved) {
      block = std::make_unique<PagedBlock>(make_marked(shared_.paged, kMiB / 8, random_()));
      block->stash();
    }
    for (std::size_t layer = saved.size(); layer-- > 0; saved[layer].reset()) {
      check_marks(saved[layer]->fetch());
    }
    return saved.size();
  }

  Shared& shared_;
  std::mt19937_64 random_;
  Workspace looping_;
  Workspace bump_{"bump", {.placement = BumpOptions{.spill = SpillPolicy::Reallocate}}};
};

/// Returns the resident bytes after each round, with no block live and no idle page kept.
std::vector<std::size_t> soak(std::size_t operations) {
  Shared shared;
  std::vector<Worker> workers;
  workers.reserve(kThreads);
  while (workers.size() < kThreads) workers.emplace_back(shared, workers.size());

  std::vector<std::size_t> resident;
  std::atomic<std::size_t> done = 0;
  std::puts("  operations    peak, KiB  trimmed, KiB");
  for (std::size_t round = 1; round <= kRounds; ++round) {
    reset_peak_resident();
    std::array<std::thread, kThreads> threads;
    for (std::size_t index = 0; index < kThreads; ++index) {
      threads[index] = std::thread([&, index] {
        while (done < operations * round / kRounds) done += 2 * workers[index].run_cycle();
      });
    }
    for (std::thread& thread : threads) thread.join();
    for (auto& mailbox : shared.mailboxes) check_and_free(mailbox.exchange(nullptr));
    REQUIRE(shared.workspace.stats().live_bytes + shared.paged.stats().live_bytes == 0);
    const std::size_t peak = peak_resident_bytes();
#ifndef TENURE_SANITIZED
    REQUIRE(peak < kMostResidentBytes);
#endif
    empty_cache(Context());
    resident.push_back(resident_bytes());
    std::printf("%12zu %12zu %13zu\n", done.load(), peak >> 10, resident.back() >> 10);
  }
  return resident;
}

}  // namespace
}  // namespace tenure::test

int main(int argc, char** argv) try {
  if (argc != 2) return std::fputs("usage: soak OPERATIONS\n", stderr), 2;
  [[maybe_unused]] const std::vector<std::size_t> resident =
      tenure::test::soak(std::stoull(argv[1]));
#ifndef TENURE_SANITIZED  // which holds on to freed memory
  using tenure::test::kMiB, tenure::test::kRounds;
  REQUIRE(resident.back() < resident[kRounds / 4] + 4 * kMiB);
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
