#include "workspace/recording/origins.hpp"

#include <fmt/format.h>

#include "trace/short_line.hpp"

namespace tenure::detail {

Origins::Origins() : last_(&*numbers_.emplace(Key<std::string>(), 0).first) {}

Origins::Number Origins::number_of(const BlockTag& tag, SourceLine line) {
  constexpr std::size_t kMostOrigins = std::size_t{1} << 17;
  const Key<std::string_view> key(line.number, reinterpret_cast<std::uintptr_t>(line.file),
                                  tag.label, tag.array_type);
  if (last_->first == key) return last_->second;
  if (const auto found = numbers_.find(key); found != numbers_.end()) {
    last_ = &*found;
    return found->second;
  }
  if (numbers_.size() == kMostOrigins) return 0;
  return numbers_.emplace(Key<std::string>(key), static_cast<Number>(numbers_.size()))
      .first->second;
}

std::vector<Origins::Description> Origins::descriptions() const {
  std::vector<Description> all(numbers_.size());
  for (const auto& [key, number] : numbers_) {
    const auto& [line, file, label, array_type] = key;
    Description& description = all[number] = {label, array_type};
    if (file == 0) continue;
    const SourceListing& listing = *reinterpret_cast<const SourceFile*>(file)->listing;
    description.source_line = fmt::format("{}:{}", as_one_short_line(listing.name), line);
    if (line > 0 && line <= std::ssize(listing.lines)) {
      description.source_text =
          as_one_short_line(listing.lines[static_cast<std::size_t>(line - 1)]);
    }
  }
  return all;
}

}  // namespace tenure::detail
