#include "preload/core/cap_settings.hpp"

#include <fmt/format.h>

#include <string>

#include "preload/core/variables.hpp"

namespace tenure::preload {

CapSettings CapSettings::from_environment() noexcept {
  return {variable_or_empty("TENURE_MEMORY"), variable_or_empty("TENURE_DIRECTORY"),
          variable_or_empty("TENURE_DISK"), variable_or_empty("TENURE_SHARE")};
}

bool CapSettings::claim_first_use() const {
  constexpr const char* kMark = "TENURE_DETAIL_CHECKED";
  const std::string settings = fmt::format("{}:{}:{}", memory, directory, disk);
  if (settings == variable_or_empty(kMark)) return false;
  set_variable(kMark, settings.c_str());
  return true;
}

}  // namespace tenure::preload
