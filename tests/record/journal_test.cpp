// What a process writes to its journal, as the reader finds it.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <map>
#include <memory>
#include <random>
#include <thread>

#include "journal/reader.hpp"
#include "record/byte_sampler.hpp"
#include "record/journal_folder.hpp"
#include "record/recorder.hpp"
#include "support/child.hpp"
#include "support/scratch_folder.hpp"

namespace tenure::detail::journal {
namespace {

constexpr std::size_t kMebi = std::size_t{1} << 20;

std::unique_ptr<Header> header_for(std::int64_t started_ms = 1) {
  auto header = std::make_unique<Header>();
  header->process = getpid();
  header->started_ms = started_ms;
  return header;
}

class Journals : public testing::Test {
 protected:
  [[nodiscard]] Journal read_only_journal() const { return read_run(path, 1).journals.at(0); }

  test::ScratchFolder folder;
  std::string path = folder.path("");
};

TEST(History, AWeekKeepsTheLeastOfEachWindow) {
  std::mt19937_64 random(1);
  History<Kibibytes, 32, KeepLower> history{};
  std::map<std::uint64_t, Kibibytes> changes{{0, 0}};
  for (std::uint64_t now = 0; now < 7 * 86'400'000ULL;) {
    now += 1 + random() % (now / 16 + 2);
    const auto level = static_cast<Kibibytes>(random() % 1000);
    history.change(now, changes.rbegin()->second, level);
    changes[now] = level;
  }
  ASSERT_GT(history.count, 16U);
  for (std::size_t window = 0; window < history.count; ++window) {
    auto change = changes.lower_bound(window * history.window_ms());
    Kibibytes least = window == 0 ? 0 : std::prev(change)->second;
    for (; change != changes.lower_bound((window + 1) * history.window_ms()); ++change)
      least = std::min(least, change->second);
    EXPECT_EQ(history.values[window], least) << window;
  }
}

TEST(ByteSampler, EachSizeOfALoopGetsItsShare) {
  ByteSampler sampler;
  std::map<std::size_t, std::size_t> counted;
  constexpr std::size_t kTurns = 40'000;
  // Together they are a fraction of the mean gap.
  for (std::size_t turn = 0; turn < kTurns; ++turn) {
    for (const std::size_t bytes : {2048, 6144, 57'344})
      counted[bytes] += sampler.is_due_after(bytes) ? sampler.pick(42) : 0;
  }
  for (const auto& [bytes, sum] : counted)
    EXPECT_NEAR(static_cast<double>(sum) / static_cast<double>(bytes * kTurns), 1, 0.15) << bytes;
}

TEST_F(Journals, EachSiteKnowsWhatItHadAtThePeak) {
  JournalFile file(path, *header_for());
  SiteCounts counts(file);
  std::vector<Id> sites(8);
  for (Id& site : sites) site = file.append(RecordType::Site, SiteRecord());
  std::mt19937 random(2);
  std::vector<Charge> live;
  std::map<Id, std::size_t> now;
  std::map<Id, std::size_t> at_peak;
  std::size_t total = 0;
  std::size_t peak = 0;
  for (std::uint64_t step = 0; step < 5000; ++step) {
    Charge old;
    Charge made;
    if (!live.empty() && random() % 2 == 0) {
      std::swap(live[random() % live.size()], live.back());
      old = live.back();
      live.pop_back();
    }
    if (random() % 2 == 0)
      live.push_back(made = {sites[random() % sites.size()], 1, random() % kMebi});
    counts.replace(old, made, step);
    now[old.site] -= old.bytes, now[made.site] += made.bytes, total += made.bytes - old.bytes;
    if (total > peak) peak = total, at_peak = now;
    for (const Id site : sites) {
      ASSERT_EQ(file.at<SiteRecord>(site).live.bytes, now[site]);
      ASSERT_EQ(file.at<SiteRecord>(site).at_peak(file.header()).bytes, at_peak[site]);
    }
  }
  EXPECT_EQ(file.header().peak_bytes, peak);
}

TEST_F(Journals, WhatThreadsHadWhenTheProcessWasKilledIsThere) {
  const pid_t child = test::start_child([&] {
    Recorder recorder(path, *header_for(), std::nullopt);
    const auto work = [&](std::uintptr_t first) {
      for (std::uintptr_t block = first; block < first + 2000 * kMebi; block += kMebi) {
        recorder.add_block(Kind::Large, {block, kMebi}, kMebi, nullptr, {});
        if (block / kMebi % 4 != 0) recorder.take_block(block, /*keeps_count=*/false);
      }
    };
    std::thread other(work, 4000 * kMebi);
    work(8000 * kMebi);
    other.join();
    std::raise(SIGKILL);
  });
  ASSERT_EQ(test::wait_for(child), SIGKILL);
  EXPECT_EQ(read_only_journal().header.live_bytes, 1000 * kMebi);
  EXPECT_EQ(read_only_journal().header.ending, Ending::Unknown);
  EXPECT_FALSE(read_only_journal().is_running);
  note_fatal_signal(path, 0, child, SIGSEGV);
  EXPECT_EQ(read_only_journal().header.ending, Ending::Signal);
}

TEST_F(Journals, OnlyTheirUserCanReadThemAndTheyShowWhetherTheProcessLives) {
  const JournalFile file(path, *header_for());
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::directory_iterator(path)->status().permissions(),
            perms::owner_read | perms::owner_write);
  EXPECT_TRUE(read_only_journal().is_running);
}

TEST_F(Journals, WithoutRoomBlocksAreStillCounted) {
  test::in_child([&] {
    const rlimit small{64 << 10, 64 << 10};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    Recorder recorder(path, *header_for(), std::nullopt);
    for (std::uintptr_t block = 1; block <= 1000; ++block)
      recorder.add_block(Kind::Large, {block * kMebi, kMebi}, kMebi, pointer_to(block), {});
  });
  const Journal journal = read_only_journal();
  std::size_t bytes = 0;
  for (const SiteRecord& site : journal.sites) bytes += site.live.bytes;
  EXPECT_EQ(bytes, 1000 * kMebi);
  EXPECT_EQ(journal.header.gap, Gap::DiskFull);
  EXPECT_FALSE(journal.is_torn);
}

TEST_F(Journals, AProgramWithEndlessStacksFillsOnlySoMuch) {
  JournalFile file(path, *header_for());
  StackTable table(file);
  for (std::size_t count = 0; file.header().gap == Gap::None; ++count) {
    const std::array<std::uintptr_t, 3> stack{1 + count % 64, 1 + count / 64 % 64,
                                              1 + count / 4096};
    ASSERT_NE(table.site_of(table.node_of(0, stack), Kind::Small), 0U);
  }
  EXPECT_EQ(file.header().gap, Gap::JournalFull);
  EXPECT_EQ(std::filesystem::directory_iterator(path)->file_size(), kMostBytes);
}

TEST_F(Journals, AMappingCountsByItsResidentPagesAlsoAfterAHoleIsCutInIt) {
  void* const first =
      mmap(nullptr, 16 * kMebi, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  JournalFile file(path, *header_for());
  SiteCounts counts(file);
  Regions regions(file, counts);
  const Charge charge{file.append(RecordType::Site, SiteRecord{.kind = Kind::Mapping}), 1,
                      16 * kMebi};
  regions.add({address_of(first), 16 * kMebi}, charge, 0);
  counts.replace({}, charge, 0);
  madvise(first, 16 * kMebi, MADV_NOHUGEPAGE);
  std::memset(first, 1, 4 * kMebi);
  const auto live_at = [&](std::uint64_t now_ms) {
    for (int turn = 0; turn < 50; ++turn) regions.measure_some(now_ms, /*may_be_paged=*/false);
    return file.header().live_bytes;
  };
  EXPECT_EQ(live_at(100), 16 * kMebi) << "it may still be filling";
  EXPECT_EQ(live_at(2000), 4 * kMebi);
  EXPECT_EQ(file.header().peak_bytes, 4 * kMebi);
  counts.replace(regions.cut_out({address_of(first) + kMebi, kMebi}, 2000), {}, 2000);
  EXPECT_EQ(live_at(3000), 3 * kMebi);
  counts.replace(regions.cut_out({address_of(first), 16 * kMebi}, 3000), {}, 3000);
  EXPECT_EQ(live_at(4000), 0U);
  EXPECT_EQ(file.at<SiteRecord>(charge.site).live.blocks, 0U);
  munmap(first, 16 * kMebi);
}

TEST_F(Journals, AFolderKeepsTheLivingTheKilledTheLargestAndTheLatest) {
  const JournalFile living(path, *header_for(1));
  folder.write("notes.journal", "the user's own");
  auto ended = header_for();
  ended->magic = kMagic, ended->version = kVersion;
  for (std::size_t number = 0; number < 2 * kMostEndedJournals; ++number) {
    ended->started_ms = static_cast<std::int64_t>(2 + number);
    ended->peak_bytes = number == 1 ? kMebi : 0;
    ended->ending = number == 0 ? Ending::OutOfMemory : Ending::Exit;
    folder.write(std::to_string(number) + ".journal",
                 {reinterpret_cast<const char*>(ended.get()), sizeof(Header)});
    prune_journals(path);
    ASSERT_LE(folder.file_count(), kMostEndedJournals + 1);
  }
  EXPECT_EQ(folder.read("notes.journal"), "the user's own");
  const auto run = read_run(path, 1);
  EXPECT_TRUE(run.journals[0].is_running);
  EXPECT_EQ(run.journals[1].header.ending, Ending::OutOfMemory);
  EXPECT_EQ(run.journals[2].header.peak_bytes, kMebi);
  EXPECT_TRUE(run.may_be_pruned);
  EXPECT_EQ(run.journals.back().header.started_ms, ended->started_ms);
}

[[gnu::noinline]] bool unwind_or_compare(NativeStack& stack, bool unwinds) {
  if (unwinds) stack.unwind(__builtin_return_address(0), __builtin_frame_address(0));
  return stack.is_current(__builtin_return_address(0), __builtin_frame_address(0));
}

[[gnu::noinline]] bool call_in_between(NativeStack& stack, bool unwinds) {
  const volatile bool is_current = unwind_or_compare(stack, unwinds);
  return is_current;
}

TEST(NativeStack, IsToldFromAnotherOfTheSameDepthAndCaller) {
  NativeStack stack;
  for (const bool unwinds : {true, false}) EXPECT_TRUE(call_in_between(stack, unwinds));
  EXPECT_GT(stack.addresses().size(), 3U);
  EXPECT_FALSE(call_in_between(stack, /*unwinds=*/false));
}

}  // namespace
}  // namespace tenure::detail::journal
