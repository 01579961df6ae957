#include "workspace/recording/tag.hpp"

#include <tenure/workspace/label.hpp>

#include <atomic>
#include <utility>

namespace tenure {
namespace {

constinit thread_local detail::BlockTag current_tag;
constinit std::atomic<detail::SourceLine (*)() noexcept> line_finder = nullptr;

}  // namespace

const detail::BlockTag& detail::this_thread_tag() noexcept { return current_tag; }

void detail::find_source_lines_with(SourceLine (*find)() noexcept) noexcept { line_finder = find; }

detail::SourceLine detail::this_thread_line() noexcept {
  const auto find = line_finder.load();
  return find != nullptr ? find() : SourceLine();
}

Label::Label(std::string_view text) noexcept : Label(text, current_tag.array_type) {}

Label::Label(std::string_view text, std::string_view array_type) noexcept
    : outer_text_(std::exchange(current_tag.label, text)),
      outer_array_type_(std::exchange(current_tag.array_type, array_type)) {}

Label::~Label() { current_tag = {outer_text_, outer_array_type_}; }

}  // namespace tenure
