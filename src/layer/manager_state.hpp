#pragma once

#include <tenure/layer/layer_workspace_mgr.hpp>

#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "workspace/common/ledger.hpp"
#include "workspace/make_lease.hpp"

namespace tenure {
namespace detail {

inline constexpr std::size_t kArrayTypes = enum_values<ArrayType>().size();

/// Throws std::invalid_argument for a value outside the enum.
inline std::size_t index_of(ArrayType type) {
  const auto index = static_cast<std::size_t>(type);
  if (index >= kArrayTypes) (void)to_string(type);
  return index;
}

/// Counts some arrays, and passes the count on to a total. The arrays keep it alive.
class UsageMeter final : public LeaseObserver {
 public:
  explicit UsageMeter(std::shared_ptr<UsageMeter> total = nullptr) : total_(std::move(total)) {}

  void created(std::size_t bytes) noexcept {
    ledger_.charge(bytes);
    created_.fetch_add(bytes, std::memory_order_relaxed);
    if (total_) total_->created(bytes);
  }

  void released(std::size_t bytes) noexcept override {
    ledger_.refund(bytes);
    if (total_) total_->released(bytes);
  }

  [[nodiscard]] ArrayUsage read() const noexcept {
    return {ledger_.live(), ledger_.peak(), created_.load(std::memory_order_relaxed)};
  }

 private:
  std::shared_ptr<UsageMeter> total_;
  Ledger ledger_;
  std::atomic<std::size_t> created_ = 0;
};

}  // namespace detail

// It would otherwise be exported with the class around it.
struct [[gnu::visibility("hidden")]] LayerWorkspaceMgr::State {
  struct Binding {
    bool is_set = false;
    std::vector<Workspace*> workspaces;  // none if scoped out, two if they alternate
    std::shared_ptr<detail::UsageMeter> meter;
  };

  /// Throws ScopeError if the type is unset.
  [[nodiscard]] const Binding& binding(ArrayType type) const;

  /// The workspace that arrays of this type go to now, or null for the heap. Throws ScopeError if
  /// it is not open.
  [[nodiscard]] Workspace* open_workspace(ArrayType type, std::string_view message = {}) const;

  /// Counts a new array under its type.
  [[nodiscard]] Array counted(ArrayType type, Array array) const;

  [[nodiscard]] Array make(ArrayType type, DataType data_type, Dims shape, char order,
                           detail::Contents contents, CallSite site) const;
  [[nodiscard]] Array copy(ArrayType type, const Array& source, DataType data_type, char order,
                           CallSite site) const;

  std::vector<std::unique_ptr<Workspace>> workspaces;
  std::array<Binding, detail::kArrayTypes> bindings;
  std::shared_ptr<detail::UsageMeter> total = std::make_shared<detail::UsageMeter>();
};

}  // namespace tenure
