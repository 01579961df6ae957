#include "traps.hpp"

#include <array>
#include <cstdlib>
#include <cstring>
#include <random>
#include <vector>

namespace traps {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

void* filled(std::size_t bytes) { return std::memset(std::malloc(bytes), 1, bytes); }

std::vector<void*> filled_blocks(std::size_t count, std::size_t bytes) {
  std::vector<void*> blocks(count);
  for (void*& block : blocks) block = filled(bytes);
  return blocks;
}

void sparse_zeros() {
  for (int round = 0; round < 3; ++round) {
    auto* const table = static_cast<char*>(std::calloc(1024, kMiB));
    for (std::size_t row = 0; row < 1024; ++row) table[row * kMiB] = 1;
    std::free(table);
  }
}

void hardly_touched_blocks() {
  for (int block = 0; block < 1000; ++block) *static_cast<char*>(std::malloc(kMiB)) = 1;
}

void sprawl_beside_a_reservation() {
  *static_cast<char*>(std::malloc(8192 * kMiB)) = 1;
  std::minstd_rand random(1);
  std::array<void*, 8> recent{};
  for (std::size_t step = 0; step < 300; ++step) {
    void*& oldest = recent[step % recent.size()];
    std::free(oldest);
    oldest = filled(kMiB + step * kMiB / 8 + random() % kMiB);
    if (step % 3 == 0) filled(70'000);
  }
}

template <std::size_t Count>
void growing_buffers() {
  std::array<char*, Count> buffers{};
  for (std::size_t size = 0; size < 400 * kMiB / Count;) {
    const std::size_t added = size / 8 + 4096;
    for (char*& buffer : buffers) {
      void* const grown = std::realloc(buffer, size + added);
      buffer = static_cast<char*>(grown);
      std::memset(buffer + size, 1, added);
    }
    size += added;
  }
}

void few_kept_and_then_larger() {
  const std::vector<void*> blocks = filled_blocks(4096, kMiB / 8);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 16 != 0) std::free(blocks[index]);
  }
  filled_blocks(100, 4 * kMiB);
}

void large_and_then_small() {
  std::free(filled(400 * kMiB));
  filled_blocks(100'000, 4000);
}

void small_and_then_large() {
  std::vector<void*> blocks = filled_blocks(500'000, 1000);
  blocks.pop_back();
  for (void* const block : blocks) std::free(block);
  filled_blocks(100, 5 * kMiB);
}

}  // namespace

std::span<const Trap> all() {
  static constexpr auto kTraps =
      std::to_array<Trap>({{"sparse-zeros", sparse_zeros},
                           {"hardly-touched-blocks", hardly_touched_blocks},
                           {"sprawl-beside-a-reservation", sprawl_beside_a_reservation},
                           {"growing-buffer", growing_buffers<1>},
                           {"two-growing-buffers", growing_buffers<2>},
                           {"few-kept-and-then-larger", few_kept_and_then_larger},
                           {"large-and-then-small", large_and_then_small},
                           {"small-and-then-large", small_and_then_large}});
  return kTraps;
}

}  // namespace traps
