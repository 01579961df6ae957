// Makes the allocations of a recorded loop with `malloc`. It fills each block when that is born,
// and checks it before it is freed. Usage: container_replay TRACE PASSES

#include <tenure/trace/trace.hpp>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <vector>

#include "container/workloads/numbered_pages.hpp"
#include "replay/script.hpp"
#include "support/require.hpp"

namespace tenure::test {
namespace {

void play(const replay::Script& script) {
  struct Block {
    void* start = nullptr;
    std::size_t bytes = 0;
  };
  std::vector<Block> blocks(script.events.size());
  for (const replay::Event& event : script.events) {
    if (event.kind == replay::Event::Kind::BeginCycle) continue;
    Block& block = blocks[event.block];
    if (event.kind == replay::Event::Kind::Allocate) {
      block = {std::malloc(event.bytes), event.bytes};
      if (block.bytes >= NumberedPages::kPageBytes) NumberedPages(block.start, block.bytes).fill();
    } else {
      if (block.bytes >= NumberedPages::kPageBytes)
        NumberedPages(block.start, block.bytes).check_all();
      std::free(block.start);
      block = {};
    }
  }
  for (const Block& block : blocks) std::free(block.start);
}

}  // namespace
}  // namespace tenure::test

int main(int argc, char** argv) try {
  REQUIRE(argc == 3);
  const replay::Script script(tenure::read_trace(argv[1]));
  for (int pass = 0; pass < std::stoi(argv[2]); ++pass) tenure::test::play(script);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "container_replay: %s\n", error.what());
  return 1;
}
