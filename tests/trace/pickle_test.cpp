// Reading a pickle as data. tests/python/test_snapshots.py tries what Python itself writes.

#include "trace/snapshot/pickle.hpp"

#include "support/errors.hpp"
#include "support/pickles.hpp"
#include "support/scratch_folder.hpp"

#include <gtest/gtest.h>

namespace tenure {
namespace {

using detail::Pickle;
using namespace std::string_literals;
namespace pickled = test::pickled;

class Pickles : public testing::Test {
 protected:
  Pickle read(const std::string& root, const detail::PickleLimits& limits = {}) {
    return read_whole(pickled::file(root), limits);
  }

  Pickle read_whole(const std::string& contents, const detail::PickleLimits& limits = {}) {
    detail::InputFile file(folder.write("in.pickle", contents));
    return read_pickle(file, limits);
  }

  std::optional<std::int64_t> integer_of(const std::string& root) {
    const Pickle pickle = read(root);
    return pickle.integer(pickle.root());
  }

  test::ScratchFolder folder;
};

TEST_F(Pickles, IntegersOfEachWidthKeepTheirSign) {
  EXPECT_EQ(integer_of("K\xff"), 255);
  EXPECT_EQ(integer_of("M\xff\xff"), 65535);
  EXPECT_EQ(integer_of("J\xfe\xff\xff\xff"), -2);
  EXPECT_EQ(integer_of("\x8a\x00"s), 0);
  EXPECT_EQ(integer_of("\x8a\x05\x00\x00\x00\x00\x01"s), std::int64_t{1} << 32);
  EXPECT_EQ(integer_of("\x8b\x02\x00\x00\x00\x00\xff"s), -256);
  EXPECT_EQ(integer_of("\x8a\x09" + std::string(8, '\xff') + '\0'), -1);  // 2^64 - 1 wraps
  EXPECT_EQ(integer_of("\x8a\x09" + std::string(8, '\0') + '\1'), std::nullopt);
  EXPECT_EQ(integer_of("\x8a\x0a" + std::string(10, '\1')), std::nullopt);
}

TEST_F(Pickles, ATextMayCrossThePiecesOfTheFile) {
  const std::string text = std::string(200'000, 'a') + "z";
  const Pickle pickle = read(pickled::text(text));
  EXPECT_EQ(pickle.text(pickle.root()), text);
}

TEST_F(Pickles, TheLaterOfTwoEqualKeysCounts) {
  const Pickle pickle = read(pickled::dictionary({{"a", "K\1"}, {"b", "K\2"}, {"a", "K\3"}}));
  EXPECT_EQ(pickle.integer(pickle.field(pickle.root(), "a")), 3);
  EXPECT_EQ(pickle.field(pickle.root(), "c"), Pickle::kNothing);
}

TEST_F(Pickles, NeitherACycleNorDeepNestingRecurses) {
  const Pickle cycle = read("]q\0h\0a"s);
  EXPECT_THAT(cycle.list(cycle.root()), testing::ElementsAre(cycle.root()));
  EXPECT_EQ(read("N" + std::string(500'000, '\x85')).object_count(), 500'001);
}

TEST_F(Pickles, EveryInstructionThatCouldRunCodeIsRefused) {
  for (const char code : "cioRbPQ\x81\x82\x83\x84\x92\x93"s) {
    EXPECT_ERROR(read("NN"s + code), std::invalid_argument, "in.pickle: at byte 5",
                 "import or run Python code", "_dump_snapshot");
  }
}

TEST_F(Pickles, WhatBreaksTheMachinesRulesIsDamaged) {
  for (const std::string& root : {""s, "NN"s, "N("s, "0"s, "Ne"s, "NNa"s, "}(Nu"s, "]NNs"s, "](Na"s,
                                  "h\1"s, "Nq\1h\0"s, "Nr\xff\xff\xff\x7f"s, "\xff"s}) {
    EXPECT_ERROR(read(root), std::invalid_argument, "the pickle is damaged at byte");
  }
  EXPECT_ERROR(read_whole("\x80\x06N."), std::invalid_argument, "protocol 6", "2 to 5");
}

TEST_F(Pickles, EachLimitHasItsMessage) {
  const std::string three = pickled::list({"K\1", "K\2"});
  EXPECT_EQ(read(three, {.objects = 3}).object_count(), 4);  // with the one for nothing
  EXPECT_ERROR(read(three, {.objects = 2}), std::invalid_argument, "limit of 2 objects");
  EXPECT_ERROR(read(std::string(101, '(')), std::invalid_argument, "limit of 100 levels");
  EXPECT_ERROR(read("\x8d" + std::string(8, '\xff')), std::invalid_argument,
               "limit of 16.0 MiB for one text");
  EXPECT_ERROR(read(pickled::list({std::string(2000, 'N')}), {.memory_bytes = 4096}),
               std::invalid_argument, "limit of 4.0 KiB in memory", "max_entries");
}

}  // namespace
}  // namespace tenure
