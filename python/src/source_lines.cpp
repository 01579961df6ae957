#include "source_lines.hpp"

#include <tenure/workspace/host_recording.hpp>

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/source_owner.hpp"
#include "before_exit.hpp"
#include "bindings.hpp"
#include "record/python_stack.hpp"

namespace tenure::python {
namespace {

using detail::journal::PythonStack;

/// A file that some frame has run. Threads without the GIL find and add these, so they take no lock
/// and are never destroyed.
struct CodeFile : detail::SourceFile {
  std::string key;  // the bytes of Python's string
  std::string path;
  bool is_users = false;
  bool is_read = false;      // the GIL guards this
  CodeFile* next = nullptr;  // in its bucket
};

std::array<std::atomic<CodeFile*>, 256> code_files;
std::atomic<bool> has_unread_files = false;
// These two are set once, before the first frame is read.
const std::vector<std::string>* library_folders = nullptr;
std::optional<PythonStack> python_stack;

/// This interpreter's own commands are known, so any other is the user's.
bool is_users_path(std::string_view path) {
  return detail::owner_of_source(path) >= detail::SourceOwner::Unsure &&
         std::ranges::none_of(*library_folders,
                              [&](const std::string& folder) { return path.starts_with(folder); });
}

/// Empty if it has no spelling in UTF-8. Python's own conversion needs the GIL.
std::string path_of(PyObject* name) try {
  std::u32string letters;
  for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(name); ++index) {
    letters += static_cast<char32_t>(PyUnicode_READ_CHAR(name, index));
  }
  return std::filesystem::path(letters).string();
} catch (const std::filesystem::filesystem_error&) {
  return "";
}

const CodeFile& code_file_named(PyObject* name) {
  const std::string_view key(
      static_cast<const char*>(PyUnicode_DATA(name)),
      static_cast<std::size_t>(PyUnicode_GET_LENGTH(name)) * PyUnicode_KIND(name));
  std::atomic<CodeFile*>& bucket =
      code_files[std::hash<std::string_view>()(key) % code_files.size()];
  for (const CodeFile* file = bucket; file != nullptr; file = file->next) {
    if (file->key == key) return *file;
  }
  // Two threads may add the same file, which does no harm.
  auto made = std::make_unique<CodeFile>();
  made->key = key;
  made->path = path_of(name);
  made->is_users = is_users_path(made->path);
  made->listing = new detail::SourceListing{made->path.substr(made->path.rfind('/') + 1)};
  CodeFile* const file = made.release();
  file->next = bucket;
  while (!bucket.compare_exchange_weak(file->next, file)) {
  }
  if (file->is_users) has_unread_files = true;
  return *file;
}

/// Finding a line takes time in proportion to the code before it, and one call of a model makes
/// many blocks. So the last answer is kept, but only for long code: the short statements of a
/// prompt are often compiled to the same address.
int line_at(const CodeFile& file, const PyCodeObject* code, const PythonStack::Frame& frame) {
  constexpr int kLongCodeBytes = 512;
  using Place = std::tuple<const CodeFile*, const PyCodeObject*, int, int>;
  static thread_local std::pair<Place, int> last;
  const Place place(&file, code, code->co_firstlineno, frame.offset);
  if (frame.offset < kLongCodeBytes || place != last.first)
    last = {place, static_cast<int>(python_stack->line_of(frame))};
  return last.second;
}

detail::SourceLine find_users_line() noexcept try {
  detail::SourceLine found;
  const BeforeExit in_time;
  if (!in_time || !python_stack) return found;
  python_stack->for_each_frame([&](const PythonStack::Frame& frame) {
    const auto* const code = reinterpret_cast<const PyCodeObject*>(frame.code);
    const CodeFile& file = code_file_named(code->co_filename);
    if (file.is_users) found = {&file, line_at(file, code, frame)};
    return !file.is_users;
  });
  return found;
} catch (const std::bad_alloc&) {
  return {};
}

}  // namespace

void record_source_lines() {
  if (library_folders != nullptr) return;
  const nb::object folders = nb::module_::import_("tenure._sources").attr("library_folders")();
  if (library_folders != nullptr) return;  // that call has let another thread get here first
  library_folders = new auto(nb::cast<std::vector<std::string>>(folders));
  python_stack =
      PythonStack::of_interpreter([](const char* name) { return dlsym(RTLD_DEFAULT, name); });
  BeforeExit::install();
  detail::find_source_lines_with(find_users_line);
}

void read_new_sources() {
  if (!has_unread_files.exchange(false)) return;
  const nb::object listing_of = nb::module_::import_("tenure._sources").attr("listing_of");
  for (const std::atomic<CodeFile*>& bucket : code_files) {
    for (CodeFile* file = bucket; file != nullptr; file = file->next) {
      if (!file->is_users || std::exchange(file->is_read, true)) continue;
      const nb::object listing = listing_of(file->path);
      file->listing = new detail::SourceListing{nb::cast<std::string>(listing[0]),
                                                nb::cast<std::vector<std::string>>(listing[1])};
    }
  }
}

}  // namespace tenure::python
