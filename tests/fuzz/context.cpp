// Text and bytes are refused, or name a context that is written the same way again.

#include <optional>
#include <span>

#include "fuzz/input.hpp"

namespace tenure::test {
namespace {

template <class Read>
std::optional<Context> unless_refused(Read read) try {
  return read();
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

}  // namespace

void fuzz(std::string_view input) {
  const auto bytes = std::as_bytes(std::span(input));
  const auto loaded = unless_refused([&] { return Context::load(bytes); });
  REQUIRE(!loaded || std::ranges::equal(loaded->save(), bytes));
  for (const auto context : {loaded, unless_refused([&] { return Context::from_string(input); }),
                             unless_refused([&] { return Context(input); })}) {
    if (!context) continue;
    REQUIRE(context->device_id() >= 0);
    REQUIRE(Context::from_string(to_string(*context)) == context);
    REQUIRE(Context::load(context->save()).hash_code() == context->hash_code());
  }
}

}  // namespace tenure::test
