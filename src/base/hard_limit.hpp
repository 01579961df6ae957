#pragma once

#include <tenure/base/errors.hpp>

namespace tenure::detail {

/// A lack of memory that giving back idle pages cannot cure, so that nobody need try: the request
/// passes a configured cap, or the size of the machine.
class HardLimit final : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

}  // namespace tenure::detail
