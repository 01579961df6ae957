/* Python's public calls for frames make objects, which takes the GIL. So this reads the
 * interpreter's own structures, as torch.compile does. Their headers are written for C. */

#define Py_BUILD_CORE_MODULE
#include "frames.h"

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
#define INSTRUCTION_OF(frame) ((frame)->f_lasti)
#define VARIABLE_OF(frame, index) ((frame)->f_localsplus[index])
#else
typedef _PyInterpreterFrame Frame;
#define CALLER_OF(frame) ((frame)->previous)
#define HAS_STARTED(frame) (!_PyFrame_IsIncomplete(frame))
#define INSTRUCTION_OF(frame) _PyInterpreterFrame_LASTI(frame)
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

static Frame* innermost_frame(void) {
  PyThreadState* const thread = PyGILState_GetThisThreadState();
  return thread != NULL ? INNERMOST_FRAME(thread) : NULL;
}

void tenure_walk_frames(tenure_frame_visitor visit, void* context) {
  const int instruction_bytes = 2;
  for (Frame* frame = innermost_frame(); frame != NULL; frame = CALLER_OF(frame)) {
    if (!HAS_STARTED(frame)) continue;
    if (visit(CODE_OF(frame), INSTRUCTION_OF(frame) * instruction_bytes, context)) return;
  }
}

void tenure_walk_variables(visitproc visit, void* context) {
  for (Frame* frame = innermost_frame(); frame != NULL; frame = CALLER_OF(frame)) {
    if (!HAS_STARTED(frame)) continue;
    for (int index = 0; index < CODE_OF(frame)->co_nlocals; ++index) {
      PyObject* const value = VARIABLE_OF(frame, index);
      if (value != NULL && visit(value, context)) return;
    }
  }
}

#else

void tenure_walk_frames(tenure_frame_visitor visit, void* context) {}
void tenure_walk_variables(visitproc visit, void* context) {}

#endif
