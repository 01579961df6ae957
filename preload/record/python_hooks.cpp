#include "preload/record/python_hooks.hpp"

#include <dlfcn.h>

#include <atomic>

#include "preload/core/libc_symbols.hpp"
#include "preload/record/recorded_memory.hpp"

namespace tenure::preload {
namespace {

// These three are as in CPython's public headers.
struct ObjectAllocator {
  void* context;
  void* (*malloc)(void*, std::size_t);
  void* (*calloc)(void*, std::size_t, std::size_t);
  void* (*realloc)(void*, void*, std::size_t);
  void (*free)(void*, void*);
};
struct ArenaAllocator {
  void* context;
  void* (*allocate)(void*, std::size_t);
  void (*free)(void*, void*, std::size_t);
};
enum class Domain { Memory = 1, Objects = 2 };

void* find_in_process(const char* name) noexcept {
  void* const symbol = dlsym(RTLD_DEFAULT, name);
  if (symbol == nullptr) dlerror();  // which the program would otherwise take for its own
  return symbol;
}

template <class... Arguments>
void call_python(const char* name, Arguments... arguments) noexcept {
  reinterpret_cast<void (*)(Arguments...)>(find_in_process(name))(arguments...);
}

// Objects. To blame an arena on the line that needed it would blame the temporaries, which are
// always the first to find the others full.

constinit ObjectAllocator pymalloc{};
constinit std::atomic<bool> are_objects_sampled = false;
[[gnu::tls_model(
    "initial-exec")]] constinit thread_local detail::journal::ByteSampler object_sampler;

/// 0 for one that Python passes on to `malloc`.
constexpr std::size_t size_in_arena(std::size_t bytes) noexcept {
  return bytes <= 512 ? detail::align_up(bytes, 16) : 0;
}

[[gnu::noinline]] void* record_object(void* object, std::size_t bytes,
                                      const void* caller) noexcept {
  are_objects_sampled.store(true, std::memory_order_relaxed);
  const std::size_t counted = object_sampler.pick(detail::address_of(object));
  if (object == nullptr || counted == 0) return object;
  if (const RecorderVisit recorder(/*makes_journal=*/true, caller); recorder) {
    recorder->add_block(detail::journal::Kind::Object,
                        {detail::address_of(object), size_in_arena(bytes)}, counted, caller, {});
  }
  return object;
}

template <class... Arguments>
[[gnu::noinline]] void* make_and_record(std::size_t bytes, const void* caller,
                                        void* (*make)(Arguments...), Arguments... arguments) {
  return record_object(make(arguments...), bytes, caller);
}

/// All but the sampled ones go straight on to Python's function.
template <class... Arguments>
[[gnu::always_inline]] inline void* make_object(std::size_t bytes, void* (*make)(Arguments...),
                                                Arguments... arguments) {
  if (object_sampler.is_due_after(size_in_arena(bytes))) [[unlikely]]
    return make_and_record(bytes, __builtin_return_address(0), make, arguments...);
  return make(arguments...);
}

void* allocate_object(void* context, std::size_t bytes) {
  return make_object(bytes, pymalloc.malloc, context, bytes);
}

void* allocate_zeroed_object(void* context, std::size_t count, std::size_t size) {
  return make_object(count * size, pymalloc.calloc, context, count, size);
}

/// One that came from `malloc` is left to `realloc`, which passes its count on.
void* resize_object(void* context, void* object, std::size_t bytes) {
  if (detail::journal::LiveBlocks::may_have(object)) [[unlikely]] {
    if (const RecorderVisit recorder; recorder) recorder->take_object(detail::address_of(object));
  }
  return make_object(bytes, pymalloc.realloc, context, object, bytes);
}

[[gnu::noinline]] void unrecord_and_free(void* context, void* object) {
  take_recorded(object, /*keeps_count=*/false);
  pymalloc.free(context, object);
}

void free_object(void* context, void* object) {
  if (detail::journal::LiveBlocks::may_have(object)) [[unlikely]]
    return unrecord_and_free(context, object);
  pymalloc.free(context, object);
}

// Arenas.

constinit ArenaAllocator arena_source{};
constinit std::atomic<std::size_t> arena_bytes = 0;

/// With PYTHONMALLOC or `-X dev`, Python drops our functions, and its arenas count as mappings.
void* allocate_arena(void* context, std::size_t bytes) {
  is_mapping_arena = are_objects_sampled;
  void* const arena = arena_source.allocate(context, bytes);
  is_mapping_arena = false;
  if (arena != nullptr) arena_bytes += bytes;
  return arena;
}

void free_arena(void* context, void* arena, std::size_t bytes) {
  arena_bytes -= bytes;
  arena_source.free(context, arena, bytes);
}

void hook_objects() noexcept {
  call_python("PyMem_GetAllocator", Domain::Objects, &pymalloc);
  for (const Domain domain : {Domain::Memory, Domain::Objects}) {
    ObjectAllocator old{};
    call_python("PyMem_GetAllocator", domain, &old);
    ObjectAllocator hooks{old.context, allocate_object, allocate_zeroed_object, resize_object,
                          free_object};
    if (old.malloc == pymalloc.malloc) call_python("PyMem_SetAllocator", domain, &hooks);
  }
  call_python("PyObject_GetArenaAllocator", &arena_source);
  ArenaAllocator arena_hooks{arena_source.context, allocate_arena, free_arena};
  call_python("PyObject_SetArenaAllocator", &arena_hooks);
}

// Calls of native code, which an extension announces by letting go of the GIL.

constexpr int kLooksAtOnce = 256;
constinit std::atomic<int> looks_left = kLooksAtOnce;
using ReleaseGil = void* (*)();
constinit ReleaseGil release_gil = nullptr;

void* note_and_release_gil() {
  if (const int left = looks_left.load(std::memory_order_relaxed); left >= 0) {
    looks_left.store(left - 1, std::memory_order_relaxed);
    if (const RecorderVisit recorder(/*makes_journal=*/false, __builtin_return_address(0));
        recorder)
      recorder->note_native_call(/*is_known=*/left != 0);
  }
  return release_gil();
}

}  // namespace

std::optional<detail::journal::PythonStack> hook_python() noexcept {
  const auto python = detail::journal::PythonStack::of_interpreter(find_in_process);
  if (!python || python->is_running()) return python;
  // Without a GIL, the collector finds objects in its own mimalloc, which shows as mappings.
  if (!python->is_free_threaded()) hook_objects();
  constexpr const char* kName = "PyEval_SaveThread";
  release_gil = reinterpret_cast<ReleaseGil>(
      redirect_function(LoadedObject::at(find_in_process(kName)), kName,
                        reinterpret_cast<void*>(note_and_release_gil)));
  return python;
}

std::size_t python_arena_bytes() noexcept { return are_objects_sampled ? arena_bytes.load() : 0; }

void allow_looks_at_native_calls() noexcept { looks_left = kLooksAtOnce; }

}  // namespace tenure::preload
