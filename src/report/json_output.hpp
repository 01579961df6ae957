#pragma once

// What the reports of traces and of jobs both write.

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "report/account.hpp"

namespace tenure::detail {

/// On one line. Bytes that are not UTF-8 are replaced.
[[nodiscard]] std::string dump(const nlohmann::json& json);

[[nodiscard]] nlohmann::json findings_json(std::span<const Finding> findings);

/// Writes the page with the data in the place of its mark, as `WholeFile` does.
void write_page(std::string_view page, const nlohmann::json& data,
                const std::filesystem::path& path);

}  // namespace tenure::detail
