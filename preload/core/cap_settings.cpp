#include "preload/core/cap_settings.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <string>

namespace tenure::preload {
namespace {

const char* variable_or_empty(const char* name) noexcept {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

CapSettings CapSettings::from_environment() noexcept {
  return {variable_or_empty("TENURE_MEMORY"), variable_or_empty("TENURE_DIRECTORY")};
}

bool CapSettings::claim_first_use() const {
  constexpr const char* kMark = "TENURE_DETAIL_CHECKED";
  const std::string settings = fmt::format("{}:{}", memory, directory);
  if (settings == variable_or_empty(kMark)) return false;
  // bash has a `setenv` of its own, which is not ready yet.
  reinterpret_cast<decltype(&setenv)>(dlsym(RTLD_NEXT, "setenv"))(kMark, settings.c_str(), 1);
  return true;
}

}  // namespace tenure::preload
