#pragma once

/* The Python frames of the calling thread, read without the GIL. PyTorch allocates without it, and
 * taking it there could deadlock. That is safe because a thread's frames hold still, and keep their
 * code alive, while the thread is inside a call. */

#include <Python.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns nonzero to end the walk. `offset` is what PyCode_Addr2Line takes. It must not touch a
 * count of references. */
typedef int (*tenure_frame_visitor)(PyCodeObject* code, int offset, void* context);

/* From the innermost frame outwards. It visits none under a Python newer than those it knows. */
void tenure_walk_frames(tenure_frame_visitor visit, void* context);

/* Offers the value of each local variable of those frames. It does need the GIL. Unlike `f_locals`,
 * it leaves no copy behind that would keep them alive. */
void tenure_walk_variables(visitproc visit, void* context);

#ifdef __cplusplus
}
#endif
