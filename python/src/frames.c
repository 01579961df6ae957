/* Python's public calls for frames make objects, which takes the GIL. So this reads the
 * interpreter's own structures, as torch.compile does. Their headers are written for C. */

#define Py_BUILD_CORE_MODULE
#include "frames.h"

#define IS_BEFORE(minor) (PY_MAJOR_VERSION == 3 && PY_MINOR_VERSION < (minor))

#if IS_BEFORE(11)
#include <frameobject.h>
#elif IS_BEFORE(14)
#include <internal/pycore_frame.h>
#elif IS_BEFORE(16)
#include <internal/pycore_interpframe.h>
#endif

#if IS_BEFORE(13)
#define INNERMOST_FRAME(thread) ((thread)->cframe->current_frame)
#define CODE_OF(frame) ((frame)->f_code)
#else
#define INNERMOST_FRAME(thread) ((thread)->current_frame)
#define CODE_OF(frame) _PyFrame_GetCode(frame)
#endif

void tenure_walk_frames(tenure_frame_visitor visit, void* context) {
  const int instruction_bytes = 2;
  PyThreadState* const thread = PyGILState_GetThisThreadState();
  if (thread == NULL) return;
#if IS_BEFORE(11)
  for (PyFrameObject* frame = thread->frame; frame != NULL; frame = frame->f_back) {
    if (visit(frame->f_code, frame->f_lasti * instruction_bytes, context)) return;
  }
#elif IS_BEFORE(16)
  for (_PyInterpreterFrame* frame = INNERMOST_FRAME(thread); frame != NULL;
       frame = frame->previous) {
    if (_PyFrame_IsIncomplete(frame)) continue;
    const int offset = _PyInterpreterFrame_LASTI(frame) * instruction_bytes;
    if (visit(CODE_OF(frame), offset, context)) return;
  }
#endif
}
