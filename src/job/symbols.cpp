#include "job/symbols.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "base/source_owner.hpp"
#include "job/elf_file.hpp"

namespace tenure::detail::job {
namespace {

/// What the program prints, which is nothing if it is not installed.
std::string output_of(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t length = 0; (length = read(ends[0], buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), length);
  close(ends[0]);
  if (error == 0) waitpid(child, nullptr, 0);
  return output;
}

/// Without its templates' arguments and its parameters, which can fill pages.
std::string short_name_of(std::string function) {
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = function.find(kUnnamed)) != std::string::npos;)
    function.erase(at, kUnnamed.size());
  std::string name;
  int depth = 0;
  for (const char letter : function) {
    const bool is_operator =
        depth == 0 && (name.ends_with("operator") || name.ends_with("operator<"));
    depth += (letter == '<' || letter == '(') && !is_operator ? 1 : 0;
    if (depth == 0) name += letter;
    depth -= (letter == '>' || letter == ')') && depth != 0 ? 1 : 0;
  }
  if (name.ends_with(" const")) name.erase(name.rfind(' '));
  // A template's name starts with its result.
  if (name.find("operator") == std::string::npos && name.find('[') == std::string::npos)
    name.erase(0, name.rfind(' ') + 1);
  return name;
}

/// For each address it prints that, and then a function and a line for each call that is inlined
/// there.
void add_lines(const std::string& binary,
               const std::map<std::uint64_t, std::vector<Place>*>& wanted) {
  std::vector<std::string> words{"addr2line", "-a", "-f", "-C", "-i", "-e", binary};
  for (const auto& [address, places] : wanted) words.push_back(fmt::format("{:#x}", address));
  std::istringstream output(output_of(std::move(words)));
  std::vector<Place>* places = nullptr;
  for (std::string function, where; std::getline(output, function);) {
    if (function.starts_with("0x")) {
      const auto found = wanted.find(std::strtoull(function.c_str(), nullptr, 16));
      places = found != wanted.end() ? found->second : nullptr;
      continue;
    }
    const std::size_t colon = std::getline(output, where) ? where.rfind(':') : std::string::npos;
    if (places == nullptr || colon == std::string::npos) continue;
    Place place{.file = where.substr(0, colon),
                .function = short_name_of(function),
                .line = static_cast<std::uint32_t>(std::strtoul(&where[colon + 1], nullptr, 10)),
                .is_native = true};
    if (place.line == 0) continue;
    if (is_users_source(place.file))
      place.code = journal::RegularFile(place.file.c_str()).line(place.line);
    std::erase_if(*places, [](const Place& other) { return other.line == 0; });
    places->insert(places->begin(), std::move(place));
  }
}

void name_new_offsets(const std::string& path, std::uint64_t fingerprint,
                      std::map<std::uint64_t, std::vector<Place>>& offsets) {
  constexpr std::size_t kMostAddressesAtOnce = 8192;
  const journal::RegularFile file(path.c_str());
  std::optional<ElfFile> binary;
  if (path.starts_with('/') && file.is_open() && file.fingerprint() == fingerprint)
    binary.emplace(file);
  std::map<std::uint64_t, std::vector<Place>*> wanted;
  for (auto& [offset, places] : offsets) {
    if (!places.empty()) continue;
    // The call lies just before the address that it returns to.
    const std::optional<std::uint64_t> address =
        binary ? binary->address_at(offset - 1) : std::nullopt;
    std::string function = binary && address ? short_name_of(binary->function_at(*address)) : "";
    if (function.empty())
      function = fmt::format("{}+{:#x}", path.substr(path.rfind('/') + 1), offset);
    places.push_back({.file = path, .function = std::move(function), .is_native = true});
    if (binary && address && binary->may_have_lines()) wanted[*address] = &places;
    if (wanted.size() == kMostAddressesAtOnce) add_lines(path, std::exchange(wanted, {}));
  }
  if (!wanted.empty()) add_lines(path, wanted);
}

}  // namespace

void Symbols::learn(const journal::Run& run) {
  for (const journal::Journal& journal : run.journals) {
    for (const journal::Journal::Frame& frame : journal.frames) {
      if (frame.is_native) known_[{frame.file, frame.fingerprint}].try_emplace(frame.offset);
    }
  }
  for (auto& [binary, offsets] : known_) {
    if (std::ranges::any_of(offsets, [](const auto& entry) { return entry.second.empty(); }))
      name_new_offsets(binary.first, binary.second, offsets);
  }
}

std::vector<Place> Symbols::places_of(const journal::Journal::Frame& frame) const {
  if (!frame.is_native) return {{frame.file, frame.function, frame.code, frame.line}};
  return known_.at({frame.file, frame.fingerprint}).at(frame.offset);
}

}  // namespace tenure::detail::job
