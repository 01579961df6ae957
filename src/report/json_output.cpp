#include "report/json_output.hpp"

#include <nlohmann/json.hpp>

#include <array>

#include "trace/whole_file.hpp"

namespace tenure::detail {

std::string dump(const nlohmann::json& json) {
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

nlohmann::json findings_json(std::span<const Finding> findings) {
  constexpr std::array kTones = {"warning", "note", "good"};
  nlohmann::json list = nlohmann::json::array();
  for (const Finding& finding : findings) {
    nlohmann::json& entry = list.emplace_back();
    entry["topic"] = finding.topic;
    entry["tone"] = kTones.at(static_cast<std::size_t>(finding.tone));
    entry["headline"] = finding.headline;
    entry["detail"] = finding.detail;
    if (finding.cause != nullptr) entry["cause"] = finding.cause;
  }
  return list;
}

void write_page(std::string_view page, const nlohmann::json& data,
                const std::filesystem::path& path) {
  constexpr std::string_view kDataMark = "REPORT_DATA";
  std::string text;
  for (const char letter : dump(data)) {
    // With no '<' in it, no label can end the element that holds the data.
    letter == '<' ? text += "\\u003c" : text += letter;
  }
  const std::size_t mark = page.find(kDataMark);
  WholeFile file(path);
  file.write(page.substr(0, mark));
  file.write(text);
  file.write(page.substr(mark + kDataMark.size()));
  file.commit();
}

}  // namespace tenure::detail
