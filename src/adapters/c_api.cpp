#include <tenure/adapters/onnxruntime_blocks.h>
#include <tenure/tenure.h>
#include <tenure/workspace/framework.hpp>
#include <tenure/workspace/paged_block.hpp>
#include <tenure/workspace/workspace.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

// NOLINTBEGIN(readability-identifier-naming): the names are C's
/// Unlike a thread's id, never given to a later thread.
static std::uint64_t this_thread_number() noexcept {
  static constinit std::atomic<std::uint64_t> threads = 0;
  thread_local const std::uint64_t number = ++threads;
  return number;
}

struct tenure_workspace {
  tenure::Workspace workspace;
};

struct tenure_scope {
  tenure::Scope scope;
  std::uint64_t thread = this_thread_number();
};

struct tenure_paged_block : tenure::PagedBlock {
  using PagedBlock::PagedBlock;
};
// NOLINTEND(readability-identifier-naming)

namespace {

using tenure::WorkspaceStats;

/// A plain array, so that reporting a lack of memory needs none.
constinit thread_local std::array<char, 512> last_error{};

tenure_status fail(tenure_status status, const std::exception& error) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", error.what());
  return status;
}

template <class Action>
tenure_status attempt(Action action) noexcept {
  try {
    action();
    return TENURE_OK;
  } catch (const std::bad_alloc& error) {
    return fail(TENURE_OUT_OF_MEMORY, error);
  } catch (const std::invalid_argument& error) {
    return fail(TENURE_INVALID_ARGUMENT, error);
  } catch (const tenure::ScopeError& error) {
    return fail(TENURE_SCOPE_ERROR, error);
  } catch (const std::exception& error) {
    return fail(TENURE_SYSTEM_ERROR, error);
  }
}

template <class T>
T& required(T* pointer, const char* parameter) {
  if (pointer == nullptr) {
    throw std::invalid_argument(std::string("`") + parameter + "` is null; pass a valid pointer");
  }
  return *pointer;
}

tenure::WorkspaceConfiguration configuration_of(const tenure_options& options) {
  // A release that adds a field must go on accepting this size.
  static_assert(sizeof(tenure_options) == 5 * sizeof(std::size_t));
  if (options.struct_bytes != sizeof(tenure_options)) {
    throw std::invalid_argument(
        "`options` was not set up for this release; start from TENURE_OPTIONS_INIT, with the "
        "header of the library that you link");
  }
  tenure::WorkspaceConfiguration configuration{
      .limit_bytes = options.limit_bytes,
      .ram_budget = options.ram_budget,
      .directory = options.directory != nullptr ? options.directory : ""};
  if (!(options.keep_warm_seconds < 0)) configuration.keep_warm.emplace(options.keep_warm_seconds);
  return configuration;
}

/// In the order of tenure_stat.
constexpr std::array kStatFields = {
    &WorkspaceStats::cycles,          &WorkspaceStats::live_bytes,
    &WorkspaceStats::peak_live_bytes, &WorkspaceStats::floor_bytes,
    &WorkspaceStats::outlived_bytes,  &WorkspaceStats::resident_bytes,
    &WorkspaceStats::pages_moved,     &WorkspaceStats::pages_committed,
    &WorkspaceStats::pages_released};

}  // namespace

const char* tenure_last_error() { return last_error.data(); }

tenure_status tenure_workspace_create(const char* name, size_t limit_bytes,
                                      tenure_workspace** workspace) {
  return attempt([&] {
    tenure_workspace*& result = required(workspace, "workspace");
    result = new tenure_workspace{
        tenure::Workspace(&required(name, "name"), {.limit_bytes = limit_bytes})};
  });
}

tenure_status tenure_workspace_create_with_options(const char* name, const tenure_options* options,
                                                   tenure_workspace** workspace) {
  return attempt([&] {
    tenure_workspace*& result = required(workspace, "workspace");
    result = new tenure_workspace{
        tenure::Workspace(&required(name, "name"), configuration_of(required(options, "options")))};
  });
}

void tenure_workspace_destroy(tenure_workspace* workspace) { delete workspace; }

tenure_status tenure_enter(tenure_workspace* workspace, tenure_scope** scope) {
  return attempt([&] {
    tenure_scope*& result = required(scope, "scope");
    result = new tenure_scope{required(workspace, "workspace").workspace.enter()};
  });
}

tenure_status tenure_leave(tenure_scope* scope) {
  return attempt([&] {
    if (required(scope, "scope").thread != this_thread_number()) {
      throw tenure::ScopeError("this scope was entered on another thread; leave it there");
    }
    delete scope;
  });
}

tenure_status tenure_allocate(tenure_workspace* workspace, size_t bytes, size_t alignment,
                              void** block) {
  return attempt([&] {
    void*& result = required(block, "block");
    result =
        required(workspace, "workspace").workspace.allocate(bytes, alignment == 0 ? 1 : alignment);
  });
}

tenure_status tenure_allocate_zeroed(tenure_workspace* workspace, size_t bytes, size_t alignment,
                                     void** block) {
  return attempt([&] {
    void*& result = required(block, "block");
    result = required(workspace, "workspace")
                 .workspace.allocate_zeroed(bytes, alignment == 0 ? 1 : alignment);
  });
}

tenure_status tenure_reallocate(void* block, size_t bytes, void** resized) {
  return attempt([&] {
    void*& result = required(resized, "resized");
    result = tenure::reallocate(block, bytes);
  });
}

tenure_status tenure_allocate_current(size_t bytes, void** block) {
  return attempt([&] {
    void*& result = required(block, "block");
    result = tenure::detail::allocate_for_framework({bytes});
  });
}

tenure_status tenure_deallocate(void* block) {
  return attempt([&] { tenure::deallocate(block); });
}

size_t tenure_block_size(const void* block) { return tenure::block_size(block); }

int tenure_owns(const void* address) { return tenure::owns(address) ? 1 : 0; }

tenure_status tenure_paged_block_create(void* block, tenure_paged_block** paged) {
  return attempt([&] {
    tenure_paged_block*& result = required(paged, "paged");
    result = tenure::PagedBlock::can_page(block) ? new tenure_paged_block(block) : nullptr;
  });
}

void tenure_paged_block_destroy(tenure_paged_block* paged) { delete paged; }

tenure_status tenure_stash(tenure_paged_block* paged) {
  return attempt([&] { required(paged, "paged").stash(); });
}

tenure_status tenure_fetch(tenure_paged_block* paged, void** block) {
  return attempt([&] {
    void*& result = required(block, "block");
    result = required(paged, "paged").fetch();
  });
}

tenure_status tenure_detail_lend_to_onnxruntime(tenure_workspace* workspace) {
  return attempt(
      [&] { tenure::detail::lend_to_onnxruntime(required(workspace, "workspace").workspace); });
}

void tenure_detail_note_onednn() { tenure::detail::note_onednn(); }

tenure_status tenure_trim(tenure_workspace* workspace) {
  return attempt([&] { required(workspace, "workspace").workspace.trim(); });
}

tenure_status tenure_get_stat(const tenure_workspace* workspace, tenure_stat stat, size_t* value) {
  return attempt([&] {
    const auto index = static_cast<std::size_t>(stat);
    if (index >= kStatFields.size()) {
      throw std::invalid_argument("no statistic has the number " + std::to_string(index) +
                                  "; use a TENURE_STAT_ constant");
    }
    required(value, "value") =
        required(workspace, "workspace").workspace.stats().*kStatFields[index];
  });
}
