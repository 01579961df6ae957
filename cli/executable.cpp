#include "cli/executable.hpp"

#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

// NOLINTNEXTLINE(readability-identifier-naming): the linker's name for this program's own header
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace tenure::cli {
namespace {

/// A pipe or a device must not be opened: reading it could block, or take its data.
bool is_executable_file(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::is_regular_file(path, unknown) && access(path.c_str(), X_OK) == 0;
}

std::filesystem::path find_on_path(const std::string& command) {
  if (command.find('/') != std::string::npos) return command;
  const char* const variable = std::getenv("PATH");
  std::istringstream folders(std::string(variable != nullptr ? variable : "/bin:/usr/bin") + ':');
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path path = std::filesystem::path(folder) / command;
    if (is_executable_file(path)) return path;
  }
  return {};
}

template <class Record>
bool read_at(std::istream& file, std::size_t offset, Record& record) {
  file.seekg(static_cast<std::streamoff>(offset));
  return !file.read(reinterpret_cast<char*>(&record), sizeof record).fail();
}

bool gains_privileges(const std::filesystem::path& program) {
  struct stat status {};
  struct statvfs mount {};
  if (stat(program.c_str(), &status) != 0 || statvfs(program.c_str(), &mount) != 0 ||
      (mount.f_flag & ST_NOSUID) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) {
    return false;
  }
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(program.c_str(), "security.capability", nullptr, 0) > 0);
}

Loading loading_of_binary(std::istream& file) {
  ElfW(Ehdr) header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return Loading::Preloads;
  }
  if (header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
      header.e_machine != __ehdr_start.e_machine) {
    return Loading::Foreign;
  }
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    ElfW(Phdr) segment{};
    if (!read_at(file, header.e_phoff + index * sizeof segment, segment)) return Loading::Preloads;
    if (segment.p_type != PT_INTERP) continue;
    std::string loader;
    std::getline(file.seekg(static_cast<std::streamoff>(segment.p_offset)), loader, '\0');
    return loader.find("ld-musl") != std::string::npos ? Loading::Foreign : Loading::Preloads;
  }
  return Loading::Static;
}

}  // namespace

Loading loading_of(const std::string& command) {
  constexpr int kMostNestedScripts = 4;  // as in the kernel
  std::filesystem::path program = find_on_path(command);
  for (int depth = 0; depth <= kMostNestedScripts && is_executable_file(program); ++depth) {
    // The loader itself names no loader, and yet preloads.
    if (program.filename().string().starts_with("ld-linux")) break;
    std::ifstream file(program, std::ios::binary);
    if (file.get() != '#' || file.get() != '!') {
      return gains_privileges(program) ? Loading::Privileged : loading_of_binary(file);
    }
    std::string interpreter;
    file >> interpreter;
    program = interpreter;
  }
  return Loading::Preloads;
}

}  // namespace tenure::cli
