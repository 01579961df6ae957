// The training example's files are refused, or hold as many values as their shape says.

#include <functional>
#include <numeric>

#include "data/idx.hpp"
#include "fuzz/input.hpp"

void tenure::test::fuzz(std::string_view input) {
  const std::string path = as_file(input);
  for (const std::size_t rank : {1, 3}) {
    train::IdxFile file;
    try {
      file = train::read_idx(path, rank);
    } catch (const std::runtime_error&) {
      continue;
    }
    REQUIRE(file.shape.size() == rank && !file.values.empty());
    REQUIRE(std::ssize(file.values) == std::accumulate(file.shape.begin(), file.shape.end(),
                                                       std::int64_t{1}, std::multiplies()));
  }
}
