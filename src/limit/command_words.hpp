#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <string_view>

namespace tenure::detail {

/// The message of an error, with the command's option in place of a workspace's.
inline std::array<char, 512> in_words_of_command(const std::exception& error) noexcept {
  constexpr std::string_view kOfAWorkspace = "`directory`";
  const std::string_view text = error.what();
  const std::size_t found = std::min(text.find(kOfAWorkspace), text.size());
  const bool has_option = found != text.size();
  std::array<char, 512> words{};
  std::snprintf(words.data(), words.size(), "%.*s%s%s", static_cast<int>(found), error.what(),
                has_option ? "--directory" : "",
                has_option ? error.what() + found + kOfAWorkspace.size() : "");
  return words;
}

}  // namespace tenure::detail
