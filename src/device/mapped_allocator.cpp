#include "device/mapped_allocator.hpp"

#include <new>

namespace tenure::detail {

void throw_bad_alloc() { throw std::bad_alloc(); }

}  // namespace tenure::detail
