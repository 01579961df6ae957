#pragma once

#include <tenure/base/api.h>

#include <concepts>
#include <string>
#include <string_view>

namespace tenure {

/// While it lives, the blocks that this thread makes have this label in Workspace::trace. Keep it
/// in a local variable; the innermost one counts. The texts are not copied, and must outlive it.
class TENURE_API Label {
 public:
  [[nodiscard]] explicit Label(std::string_view text) noexcept;
  /// Also says what the blocks are for, as a LayerWorkspaceMgr does.
  [[nodiscard]] Label(std::string_view text, std::string_view array_type) noexcept;

  template <class... Texts>
  requires(std::same_as<Texts, std::string> || ...) explicit Label(Texts&&... temporary) = delete;
  Label(const Label&) = delete;
  Label& operator=(const Label&) = delete;
  ~Label();

 private:
  std::string_view outer_text_;
  std::string_view outer_array_type_;
};

}  // namespace tenure
