#include "device/memory_cgroup.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "support/scratch_folder.hpp"

namespace tenure::test {
namespace {

/// What differs between the two versions of the kernel's interface.
struct CgroupDialect {
  const char* membership;  ///< /proc/self/cgroup, given the path
  const char* mount;
  const char* limit_file;
  const char* no_limit;
  const char* usage_file;
  const char* stat;  ///< memory.stat, given the active and the inactive page cache
};

constexpr CgroupDialect kCgroupV1{
    .membership = "5:cpu,cpuacct:/other\n4:blkio,memory:{}\n1:name=systemd:/other\n0::/other\n",
    .mount = "sys/fs/cgroup/memory",
    .limit_file = "memory.limit_in_bytes",
    .no_limit = "9223372036854771712",
    .usage_file = "memory.usage_in_bytes",
    .stat =
        "cache 7\ninactive_file 3\nactive_file 4\ntotal_cache 777\n"
        "total_inactive_file {1}\ntotal_active_file {0}\n"};

constexpr CgroupDialect kCgroupV2{
    .membership = "0::{}\n",
    .mount = "sys/fs/cgroup",
    .limit_file = "memory.max",
    .no_limit = "max",
    .usage_file = "memory.current",
    .stat = "anon 7\nfile 777\nactive_anon 7\ninactive_file {1}\nactive_file {0}\n"};

/// The files of a process in the cgroup /outer/inner, which starts without limits.
class FakeCgroupTree {
 public:
  explicit FakeCgroupTree(const CgroupDialect& dialect) : dialect_(dialect) {
    join("/outer/inner");
  }

  void join(const std::string& group) const {
    write_at("proc/self/cgroup", fmt::format(fmt::runtime(dialect_.membership), group));
  }
  void write(const std::string& group, const std::string& file, const std::string& text) const {
    write_at(dialect_.mount + group + "/" + file, text);
  }
  void set(const std::string& group, const std::string& limit, const std::string& usage) const {
    write(group, dialect_.limit_file, limit + "\n");
    write(group, dialect_.usage_file, usage + "\n");
  }
  void set_cache(const std::string& group, int active, int inactive) const {
    write(group, "memory.stat", fmt::format(fmt::runtime(dialect_.stat), active, inactive));
  }
  void remove(const std::string& name) const {
    std::filesystem::remove_all(folder_.path("root/" + name));
  }

  [[nodiscard]] detail::MemoryCgroup open() const {
    return detail::MemoryCgroup(folder_.path("root"));
  }
  [[nodiscard]] std::size_t shortage() const { return open().room().shortage_bytes; }

 private:
  void write_at(const std::string& name, const std::string& text) const {
    const std::filesystem::path file = folder_.path("root/" + name);
    std::filesystem::create_directories(file.parent_path());
    folder_.write("root/" + name, text);
  }

  CgroupDialect dialect_;
  ScratchFolder folder_;
};

/// The parameter is the version.
struct EitherCgroup : ::testing::TestWithParam<int> {
  const CgroupDialect& dialect = GetParam() == 1 ? kCgroupV1 : kCgroupV2;
  FakeCgroupTree tree{dialect};
};

TEST_P(EitherCgroup, IsNotMisledByAPathThatNamesAController) {
  tree.join("/a:memory:b");
  tree.set("/a:memory:b", "1000", "950");
  EXPECT_EQ(tree.shortage(), 50);
}

TEST_P(EitherCgroup, TakesANegativeLimitForNone) {
  tree.set("/outer/inner", "-1", "950");
  EXPECT_EQ(tree.shortage(), 0);
}

TEST_P(EitherCgroup, IsShortOfWhatWouldLeaveATenthToSpare) {
  tree.set("/outer/inner", "1000", "900");
  EXPECT_EQ(tree.shortage(), 0);
  tree.set("/outer/inner", "1000", "901");
  EXPECT_EQ(tree.shortage(), 1);
  tree.set("/outer/inner", "100000000000", "120000000000");
  EXPECT_EQ(tree.shortage(), 30'000'000'000);
}

TEST_P(EitherCgroup, IsNeverShortWithoutALimit) {
  tree.set("/outer/inner", dialect.no_limit, "9000000000000000000");
  EXPECT_EQ(tree.shortage(), 0);
}

TEST_P(EitherCgroup, TheWorstOfNestedLimitsCounts) {
  tree.set("/outer/inner", "1000", "950");
  tree.set("/outer", "2000", "1820");
  EXPECT_EQ(tree.shortage(), 50);
  tree.set("/outer", "2000", "1990");
  EXPECT_EQ(tree.shortage(), 190);
}

TEST_P(EitherCgroup, LooksPastAncestorsWithoutALimit) {
  tree.set("/outer", dialect.no_limit, "950");
  tree.set("", "1000", "970");
  EXPECT_EQ(tree.shortage(), 70);
}

TEST_P(EitherCgroup, IgnoresGroupsThatItIsNotIn) {
  for (const char* group : {"/other", "/outer/inn", "/outer/inner/child", "/.."}) {
    tree.set(group, "1000", "1000");
  }
  tree.set("/outer/inner", "1000", "910");
  EXPECT_EQ(tree.shortage(), 10);
}

TEST_P(EitherCgroup, InAContainerTheMountIsItsGroupWhateverThePathSays) {
  tree.set("", "1000", "950");
  for (const char* path : {"/", "/docker/0123abcd"}) {
    tree.join(path);
    EXPECT_EQ(tree.shortage(), 50) << path;
  }
}

TEST_P(EitherCgroup, ThePageCacheCountsAsFree) {
  tree.set("/outer/inner", "1000", "1000");
  tree.set_cache("/outer/inner", 10, 30);
  EXPECT_EQ(tree.shortage(), 60);
  tree.set_cache("/outer/inner", 600, 600);
  EXPECT_EQ(tree.shortage(), 0);
}

TEST_P(EitherCgroup, EachLimitHasItsOwnPageCache) {
  tree.set("/outer/inner", "1000", "1000");
  tree.set_cache("/outer/inner", 10, 10);
  tree.set("/outer", "2000", "2000");
  tree.set_cache("/outer", 500, 500);
  EXPECT_EQ(tree.shortage(), 80);
}

TEST_P(EitherCgroup, ReadsLimitsOnceAndUsageEveryTime) {
  tree.set("/outer/inner", "1000", "0");
  const detail::MemoryCgroup cgroup = tree.open();
  EXPECT_EQ(cgroup.room().shortage_bytes, 0);
  tree.set("/outer/inner", "5000", "950");
  EXPECT_EQ(cgroup.room().shortage_bytes, 50);
}

TEST_P(EitherCgroup, CountsWhatIsAboutToBeFilled) {
  tree.set("/outer/inner", "1000", "600");
  tree.set_cache("/outer/inner", 10, 10);
  EXPECT_EQ(tree.open().room().least_bytes, 400);
  EXPECT_EQ(tree.open().room(350).least_bytes, 70);
  EXPECT_EQ(tree.open().room(350).shortage_bytes, 30);
}

TEST_P(EitherCgroup, AGarbledLimitOrUsageHidesOnlyItsOwnGroup) {
  tree.set("/outer", "2000", "1810");
  for (const char* garbled : {"", "nonsense", "99999999999999999999999999"}) {
    tree.set("/outer/inner", garbled, "1000");
    EXPECT_EQ(tree.shortage(), 10) << garbled;
    tree.set("/outer/inner", "1000", garbled);
    EXPECT_EQ(tree.shortage(), 10) << garbled;
  }
}

TEST_P(EitherCgroup, GarbledStatisticsCountAsNoPageCache) {
  tree.set("/outer/inner", "1000", "1000");
  tree.write("/outer/inner", "memory.stat", "nonsense 50\nactive_file \ntotal_active_file ");
  EXPECT_EQ(tree.shortage(), 100);
}

TEST_P(EitherCgroup, IsNotShortOnceItsFilesHaveGone) {
  tree.set("/outer/inner", "1000", "1000");
  const detail::MemoryCgroup cgroup = tree.open();
  ASSERT_EQ(cgroup.room().shortage_bytes, 100);
  tree.remove("");
  EXPECT_EQ(cgroup.room().shortage_bytes, 0);
  EXPECT_EQ(tree.shortage(), 0);
}

TEST_P(EitherCgroup, AnOverlongPathStillFindsTheLimitsNearItsStart) {
  std::string path = "/outer";
  while (path.size() < 3000) path += "/nested";
  tree.join(path);
  tree.set("/outer", "1000", "950");
  EXPECT_EQ(tree.shortage(), 50);
}

TEST_P(EitherCgroup, OfVeryManyLimitsTheInnermostStillCounts) {
  std::string path;
  for (int depth = 0; depth < 20; ++depth) tree.set(path += "/nested", "1000", "0");
  tree.set(path, "1000", "950");
  tree.join(path);
  EXPECT_EQ(tree.shortage(), 50);
}

INSTANTIATE_TEST_SUITE_P(MemoryCgroup, EitherCgroup, ::testing::Values(1, 2),
                         ::testing::PrintToStringParamName());

TEST(MemoryCgroup, InVersion2TheLowerOfHighAndMaxIsTheLimit) {
  const FakeCgroupTree tree(kCgroupV2);
  tree.write("/outer/inner", "memory.high", "1000\n");
  tree.set("/outer/inner", "max", "950");
  EXPECT_EQ(tree.shortage(), 50);
  tree.set("/outer/inner", "500", "950");
  EXPECT_EQ(tree.shortage(), 500);
}

TEST(MemoryCgroup, InVersion1ALimitOnAnAncestorThatCannotBeSeenCounts) {
  const FakeCgroupTree tree(kCgroupV1);
  tree.set("", kCgroupV1.no_limit, "950");
  tree.write("", "memory.stat", "cache 0\nhierarchical_memory_limit 1000\n");
  EXPECT_EQ(tree.shortage(), 50);
}

TEST(MemoryCgroup, TheKernelsCachesOfNamesCountAsFree) {
  const FakeCgroupTree new_tree(kCgroupV2);
  new_tree.set("", "1000", "1000");
  new_tree.write("", "memory.stat", "anon 7\nslab_reclaimable 70\nslab_unreclaimable 9\n");
  EXPECT_EQ(new_tree.shortage(), 30);

  const FakeCgroupTree old_tree(kCgroupV1);
  old_tree.set("", "1000", "1000");
  old_tree.write("", "memory.kmem.usage_in_bytes", "70\n");
  EXPECT_EQ(old_tree.shortage(), 30);
}

TEST(MemoryCgroup, WithoutProcTheMountOfVersion2IsItsGroup) {
  const FakeCgroupTree tree(kCgroupV2);
  tree.set("", "1000", "950");
  tree.remove("proc");
  EXPECT_EQ(tree.shortage(), 50);
}

}  // namespace
}  // namespace tenure::test
