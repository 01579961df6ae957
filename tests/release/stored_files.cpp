// One program for two libraries: a release runs `Write.*` in a folder, and this tree `Open.*`.
// It must therefore use only what the oldest release has.

#include <tenure/tenure.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <vector>

namespace tenure::test {
namespace {

/// It has a value in every column, and texts that need quoting.
Trace full_trace() {
  return {.blocks = {{0, 12, 4096, 64, 8192, {{4, 6, 0, 0}, {6, 8, 64, 512}}}, {-3, 9, 100}},
          .ids = {"007", "=a,\"b\""},
          .cycles = {0, 1},
          .hints = {-1, 4096},
          .array_types = {"saved for backward", ""},
          .labels = {" größe; 2 ", "two\nlines"},
          .pages_committed = {1, 0},
          .pages_moved = {0, 2},
          .figures = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0},
                      {1, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23}}};
}

std::vector<Context> contexts() {
  return {Context("cpu"), Context("gpu", 7), Context("cpu_pinned", 1), Context("cpu_shared")};
}

/// Calls `visit(array, values)` for arrays whose sizes are no multiples of the alignment.
template <class Visit>
void for_each_mapped_array(Visit visit) {
  Workspace workspace("stored", {.placement = BumpOptions{.initial_bytes = 8 << 20,
                                                          .learning = LearningPolicy::Never},
                                 .location = LocationPolicy::Mmap,
                                 .file = "arrays.mapped"});
  const Scope cycle = workspace.enter();
  for (const std::int64_t size : {5, 400'001, 3, 1001}) {
    std::vector<double> values(static_cast<std::size_t>(size));
    std::iota(values.begin(), values.end(), static_cast<double>(size));
    visit(Array::empty({size}, DataType::Float64), values);
  }
}

TEST(Write, Trace) {
  write_trace(full_trace(), "full.csv");
  EXPECT_EQ(read_trace("full.csv"), full_trace());
}

TEST(Open, Trace) { EXPECT_EQ(read_trace("full.csv"), full_trace()); }

TEST(Write, Contexts) {
  std::ofstream file("contexts", std::ios::binary);
  for (const Context& context : contexts()) {
    EXPECT_TRUE(file.write(reinterpret_cast<const char*>(context.save().data()), 8));
  }
}

TEST(Open, Contexts) {
  std::ifstream file("contexts", std::ios::binary);
  std::vector<Context> loaded;
  for (std::array<std::byte, 8> bytes{}; file.read(reinterpret_cast<char*>(bytes.data()), 8);) {
    loaded.push_back(Context::load(bytes));
  }
  EXPECT_EQ(loaded, contexts());
}

TEST(Write, MappedFile) {
  for_each_mapped_array([](const Array& array, const std::vector<double>& values) {
    std::copy(values.begin(), values.end(), array.data<double>());
  });
  EXPECT_GE(std::filesystem::file_size("arrays.mapped"), 8U << 20);
}

TEST(Open, MappedFile) {
  for_each_mapped_array([](const Array& array, const std::vector<double>& values) {
    EXPECT_TRUE(std::equal(values.begin(), values.end(), array.data<double>())) << values.size();
  });
}

}  // namespace
}  // namespace tenure::test
