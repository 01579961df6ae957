/* It reads the interpreter's own structures, whose headers are written for C. */

#define Py_BUILD_CORE_MODULE
#include "variables.h"

#define IS_BEFORE(minor) (PY_MAJOR_VERSION == 3 && PY_MINOR_VERSION < (minor))

#if IS_BEFORE(16)

#if IS_BEFORE(11)
#include <frameobject.h>
#elif IS_BEFORE(14)
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe.h>
#endif

#if IS_BEFORE(11)
typedef PyFrameObject Frame;
#define INNERMOST_FRAME(thread) ((thread)->frame)
#define CALLER_OF(frame) ((frame)->f_back)
#define HAS_STARTED(frame) 1
#define VARIABLE_OF(frame, index) ((frame)->f_localsplus[index])
#else
typedef _PyInterpreterFrame Frame;
#define CALLER_OF(frame) ((frame)->previous)
#define HAS_STARTED(frame) (!_PyFrame_IsIncomplete(frame))
#if IS_BEFORE(13)
#define INNERMOST_FRAME(thread) ((thread)->cframe->current_frame)
#else
#define INNERMOST_FRAME(thread) ((thread)->current_frame)
#endif
#if IS_BEFORE(14)
#define VARIABLE_OF(frame, index) ((frame)->localsplus[index])
#else
#define VARIABLE_OF(frame, index) PyStackRef_AsPyObjectBorrow((frame)->localsplus[index])
#endif
#endif

#if IS_BEFORE(13)
#define CODE_OF(frame) ((frame)->f_code)
#else
#define CODE_OF(frame) _PyFrame_GetCode(frame)
#endif

void tenure_walk_variables(visitproc visit, void* context) {
  for (Frame* frame = INNERMOST_FRAME(PyThreadState_Get()); frame != NULL;
       frame = CALLER_OF(frame)) {
    if (!HAS_STARTED(frame)) continue;
    for (int index = 0; index < CODE_OF(frame)->co_nlocals; ++index) {
      PyObject* const value = VARIABLE_OF(frame, index);
      if (value != NULL && visit(value, context)) return;
    }
  }
}

#else

void tenure_walk_variables(visitproc visit, void* context) {}

#endif
