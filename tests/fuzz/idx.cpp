// The training example's files are refused, or hold as many values as their shape says.

#include <arpa/inet.h>

#include <functional>
#include <numeric>

#include "data/idx.hpp"
#include "fuzz/input.hpp"

namespace {

/// Whether the header gives a size that is allowed and huge. ASan takes long to reserve that.
bool is_slow(std::string_view input) {
  using tenure::test::take;
  const std::size_t rank = ntohl(take<std::uint32_t>(input)) % 4;
  double values = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) values *= ntohl(take<std::uint32_t>(input));
  return values > 0x1p22 && values <= 0x1p32;
}

}  // namespace

void tenure::test::fuzz(std::string_view input) {
  if (is_slow(input)) return;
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
