#include "preload/core/variables.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tenure::preload {
namespace {

void set_unless_given(const char* name, const char* value) noexcept {
  if (std::getenv(name) == nullptr) set_variable(name, value);
}

/// The kernel puts this after the environment, and some programs look for it there.
void append_auxiliary_vector(std::vector<char*>& list) {
  constexpr unsigned long kTypes = 64;
  for (unsigned long type = AT_NULL + 1; type < kTypes; ++type) {
    errno = 0;
    const unsigned long value = getauxval(type);
    if (errno == 0)
      list.insert(list.end(), {reinterpret_cast<char*>(type), reinterpret_cast<char*>(value)});
  }
  list.insert(list.end(), {nullptr, nullptr});
}

}  // namespace

const char* variable_or_empty(const char* name) noexcept {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Not by `setenv`. bash has its own, and glibc's calls the program's `malloc`, and neither is
/// ready.
void set_variable(const char* name, const char* value) noexcept try {
  static constinit char** own_list = nullptr;
  const std::string setting = std::string(name) + '=' + value;
  const std::string_view start(setting.data(), std::strlen(name) + 1);
  std::vector<char*> list;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(start)) list.push_back(*entry);
  }
  list.push_back(std::strcpy(new char[setting.size() + 1], setting.c_str()));
  list.push_back(nullptr);
  append_auxiliary_vector(list);
  char** const made = new char*[list.size()];
  std::ranges::copy(list, made);
  environ = made;
  delete[] std::exchange(own_list, made);
} catch (const std::bad_alloc&) {
  return;  // each of our variables can be done without
}

bool is_command_of_tenure_run() noexcept {
  return std::strtol(variable_or_empty("TENURE_DETAIL_FIRST_PID"), nullptr, 10) == getpid();
}

void direct_libraries_to_malloc() noexcept {
  set_unless_given("ARROW_DEFAULT_MEMORY_POOL", "system");
  set_unless_given("TF_ONEDNN_USE_SYSTEM_ALLOCATOR", "1");
}

/// They are those of MPICH, Open MPI 4 and 5, and UCX. Such a read fails if the memory is paged
/// out.
void direct_mpi_to_copy() noexcept {
  set_unless_given("MPIR_CVAR_CH4_CMA_ENABLE", "0");
  set_unless_given("OMPI_MCA_btl_vader_single_copy_mechanism", "emulated");
  set_unless_given("OMPI_MCA_smsc", "^cma");
  set_unless_given("UCX_TLS", "^cma");
}

}  // namespace tenure::preload
