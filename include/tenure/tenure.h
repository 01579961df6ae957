#pragma once

/* The C interface, to adaptive workspaces in RAM. No exception crosses it, and a call that fails
 * changes nothing. Any thread may make any call, except as noted. */

#include <stddef.h>
#include <tenure/base/api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenure_workspace tenure_workspace;
typedef struct tenure_scope tenure_scope;
typedef struct tenure_paged_block tenure_paged_block;

typedef enum tenure_status {
  TENURE_OK = 0,
  TENURE_OUT_OF_MEMORY = 1,
  TENURE_INVALID_ARGUMENT = 2,
  TENURE_SCOPE_ERROR = 3,
  TENURE_SYSTEM_ERROR = 4
} tenure_status;

/* The main fields of tenure::WorkspaceStats. */
typedef enum tenure_stat {
  TENURE_STAT_CYCLES = 0,
  TENURE_STAT_LIVE_BYTES = 1,
  TENURE_STAT_PEAK_LIVE_BYTES = 2,
  TENURE_STAT_FLOOR_BYTES = 3,
  TENURE_STAT_OUTLIVED_BYTES = 4,
  TENURE_STAT_RESIDENT_BYTES = 5,
  TENURE_STAT_PAGES_MOVED = 6,
  TENURE_STAT_PAGES_COMMITTED = 7,
  TENURE_STAT_PAGES_RELEASED = 8
} tenure_stat;

/* The fields of tenure::WorkspaceConfiguration that C can set. Start from TENURE_OPTIONS_INIT. */
typedef struct tenure_options {
  size_t struct_bytes;      /* lets later releases add fields */
  size_t limit_bytes;       /* 0 for no cap on live bytes */
  size_t ram_budget;        /* 0 for no cap on resident bytes */
  const char* directory;    /* where a budget pages to; null for TMPDIR or /var/tmp */
  double keep_warm_seconds; /* negative to learn it; INFINITY to keep pages until a trim */
} tenure_options;

#define TENURE_OPTIONS_INIT \
  { sizeof(tenure_options), 0, 0, NULL, -1.0 }

/* Why this thread's last failed call failed. Valid until its next failure. */
TENURE_API const char* tenure_last_error(void);

/* `limit_bytes` caps live bytes; 0 for no cap. */
TENURE_API tenure_status tenure_workspace_create(const char* name, size_t limit_bytes,
                                                 tenure_workspace** workspace);

TENURE_API tenure_status tenure_workspace_create_with_options(const char* name,
                                                              const tenure_options* options,
                                                              tenure_workspace** workspace);

/* Live blocks stay valid until they are freed, and open scopes must still be left. Ignores null. */
TENURE_API void tenure_workspace_destroy(tenure_workspace* workspace);

/* Starts a cycle: one iteration of the loop. */
TENURE_API tenure_status tenure_enter(tenure_workspace* workspace, tenure_scope** scope);

/* Ends the cycle and frees the scope. Only the thread that entered may leave. */
TENURE_API tenure_status tenure_leave(tenure_scope* scope);

/* `alignment` is a power of two, or 0 for 64 bytes. Zero bytes give a null block. */
TENURE_API tenure_status tenure_allocate(tenure_workspace* workspace, size_t bytes,
                                         size_t alignment, void** block);

/* The same, filled with zeros. Pages that are known to be zero are not touched. */
TENURE_API tenure_status tenure_allocate_zeroed(tenure_workspace* workspace, size_t bytes,
                                                size_t alignment, void** block);

/* tenure::reallocate: the block at another size, in the same workspace, with its bytes kept. A null
 * block comes from the current workspace, and zero bytes free the block and give null. */
TENURE_API tenure_status tenure_reallocate(void* block, size_t bytes, void** resized);

/* For a framework's CPU allocator: a block at 64 bytes from this thread's current workspace. It is
 * null for zero bytes, and if no workspace is current or its memory is pinned or a GPU's: the
 * framework then allocates as usual. A bump workspace is refused, because its blocks die under
 * their users. */
TENURE_API tenure_status tenure_allocate_current(size_t bytes, void** block);

/* Frees a block of any workspace. Ignores null. */
TENURE_API tenure_status tenure_deallocate(void* block);

/* The bytes that were asked for, or 0 if no live block of an adaptive workspace starts there. */
TENURE_API size_t tenure_block_size(const void* block);

/* 1 if the address lies in memory that some workspace manages, and otherwise 0. */
TENURE_API int tenure_owns(const void* address);

/* For a framework's adapter: tenure::PagedBlock, which has the contracts. `paged` is null, and the
 * block stays the caller's, if it cannot be paged. */
TENURE_API tenure_status tenure_paged_block_create(void* block, tenure_paged_block** paged);
TENURE_API void tenure_paged_block_destroy(tenure_paged_block* paged);
TENURE_API tenure_status tenure_stash(tenure_paged_block* paged);
TENURE_API tenure_status tenure_fetch(tenure_paged_block* paged, void** block);

/* Gives idle pages back to the system now. */
TENURE_API tenure_status tenure_trim(tenure_workspace* workspace);

TENURE_API tenure_status tenure_get_stat(const tenure_workspace* workspace, tenure_stat stat,
                                         size_t* value);

/* For PyTorch's shim, and not promised to other programs: oneDNN has taken memory. */
TENURE_API void tenure_detail_note_onednn(void);

#ifdef __cplusplus
}
#endif
