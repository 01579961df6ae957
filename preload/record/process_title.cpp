#include "preload/record/process_title.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>

#include "device/kernel_file.hpp"

namespace tenure::preload {

std::string process_title() {
  constexpr auto kScripts =
      std::to_array<std::string_view>({".py", ".sh", ".js", ".rb", ".R", ".jar"});
  std::string title = program_invocation_short_name;
  const bool is_python = title.starts_with("python");
  std::array<char, 4096> buffer{};
  std::string_view rest = detail::read_kernel_file("/proc/self/cmdline", buffer);
  const auto take_word = [&] {
    const std::string_view word = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    return word;
  };
  for (take_word(); !rest.empty();) {
    const std::string_view word = take_word();
    if (is_python && word == "-m") return title.append(" -m ").append(take_word());
    if (is_python && (word == "-X" || word == "-W")) take_word();
    if (word == "-c") {
      // This is how multiprocessing starts each kind of its processes.
      const std::string_view code = take_word();
      const std::size_t module = code.find("from multiprocessing.");
      if (module == code.npos) return title + " -c";
      const std::size_t space = code.find(' ', module);
      return title.append(code.substr(space, code.find(' ', space + 1) - space));
    }
    if (word.starts_with('-')) continue;
    if (is_python || std::ranges::any_of(kScripts, [&](auto end) { return word.ends_with(end); }))
      title.append(" ").append(word.substr(word.rfind('/') + 1));
    break;
  }
  return title;
}

}  // namespace tenure::preload
