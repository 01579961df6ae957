#include "workspace/common/lease.hpp"

#include <tenure/base/errors.hpp>

#include <fmt/format.h>

#include "workspace/common/owner.hpp"
#include "workspace/common/placement.hpp"

namespace tenure::detail {
namespace {

class FreeableLease final : public Lease {
 public:
  ~FreeableLease() override { free_or_abort(data); }
};

std::string at(CallSite site) {
  return site.line == 0 ? "" : fmt::format(" at {}:{}", site.file, site.line);
}

}  // namespace

void Lease::throw_stale(const std::string& description) const {
  throw ScopeError(fmt::format(
      "{} is stale: it was made{} in cycle {} of the bump workspace '{}', and that scope, entered{}"
      ", has ended; detach() or leverage() it before the scope ends, or use an adaptive workspace",
      description, at(made), generation->cycle, generation->workspace_name,
      generation->entered.line == 0 ? " with others" : at(generation->entered)));
}

std::shared_ptr<Lease> Placement::lease(const Request& request) {
  auto block = std::make_shared<FreeableLease>();
  block->data = static_cast<std::byte*>(allocate(request));
  return block;
}

}  // namespace tenure::detail
