#pragma once

// The line of the user's own code that makes each recorded block. Both calls need the GIL.

namespace tenure::python {

/// Has recordings ask for it from now until exit.
void record_source_lines();

/// Reads the files that have made their first block since the last call. It is called at each
/// cycle, so that a script which is edited while it runs keeps the text that is running.
void read_new_sources();

}  // namespace tenure::python
