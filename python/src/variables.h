#pragma once

#include <Python.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Offers the value of each local variable in the calling thread's frames, or none under a Python
 * newer than those it knows. It needs the GIL. Unlike `f_locals`, it leaves no copy behind that
 * would keep them alive. */
void tenure_walk_variables(visitproc visit, void* context);

#ifdef __cplusplus
}
#endif
