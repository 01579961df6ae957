// A library for `dlopen`, with large blocks in its constructor, destructor and thread-local
// storage.

#include <malloc.h>

#include <cstdlib>
#include <cstring>

namespace {

constexpr std::size_t kBytes = 12'000'000;
thread_local char scratch[kBytes];
void* table = nullptr;

[[gnu::constructor]] void load() { table = std::memset(std::malloc(kBytes), 1, kBytes); }
[[gnu::destructor]] void unload() { std::free(table); }

}  // namespace

extern "C" {
void* fill_thread_storage() { return std::memset(scratch, 1, kBytes); }
void* plugin_malloc(std::size_t bytes) { return std::malloc(bytes); }
void* plugin_realloc(void* block, std::size_t bytes) { return std::realloc(block, bytes); }
std::size_t plugin_usable_size(void* block) { return malloc_usable_size(block); }
void plugin_free(void* block) { std::free(block); }
}
