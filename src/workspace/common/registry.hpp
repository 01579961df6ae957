#pragma once

// The one list of the process's workspaces.

#include <tenure/device/context.hpp>

#include <optional>

#include "base/linked_list.hpp"
#include "workspace/common/block_offer.hpp"
#include "workspace/common/placement.hpp"

namespace tenure::detail {

/// Keeps a placement on the list for as long as it lives. Its end waits for a visit under way.
class Registration : public ListLinks<Registration> {
 public:
  Registration(Placement& placement, Context context);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  // Call these three without any lock of Tenure's.
  static void trim_all(Context context) noexcept;
  static void prepare_all_for_fork() noexcept;
  /// Returns the shortest wait that any placement asks for.
  static std::optional<Seconds> poll_all(const Observation& seen) noexcept;
  /// Lets `tenure run --share` find the blocks of all of them, if the process runs under that.
  static void offer_blocks_for_sharing() noexcept;

 private:
  static bool list_blocks(TakeBlock* take, void* taker) noexcept;
  template <class Visit>
  static void for_each(Visit visit) noexcept;

  Placement& placement_;
  Context context_;
};

}  // namespace tenure::detail
