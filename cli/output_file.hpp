#pragma once

#include <filesystem>

namespace tenure::cli {

[[nodiscard]] bool is_standard_output(const std::filesystem::path& path);

/// Finds the usual mistakes before the work, rather than after it. Throws std::invalid_argument.
void require_writable(const std::filesystem::path& path, const std::filesystem::path& input);

}  // namespace tenure::cli
