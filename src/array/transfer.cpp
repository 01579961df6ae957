#include "array/transfer.hpp"

#include <cstdint>
#include <optional>
#include <vector>

#include "array/array_access.hpp"
#include "array/copy.hpp"
#include "device/gpu_bytes.hpp"
#include "device/stream_order.hpp"
#include "workspace/common/owner.hpp"

namespace tenure {
namespace detail {
namespace {

bool is_bump_block(const Array& array) { return owner_of(array.data()) == &scoped_owner(); }

/// The bytes from the array's lowest element to its highest. The first element is at `first`.
std::vector<std::byte> download(const Array& array, std::ptrdiff_t& first) {
  const auto element_bytes = static_cast<std::int64_t>(element_size(array.data_type()));
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (std::size_t axis = 0; axis < array.rank(); ++axis) {
    const std::int64_t reach = (array.shape()[axis] - 1) * array.strides()[axis];
    (reach < 0 ? lowest : highest) += reach;
  }
  first = -lowest * element_bytes;
  std::vector<std::byte> bytes(static_cast<std::size_t>((highest - lowest + 1) * element_bytes));
  copy_with_gpu(array.context().device_id(), bytes.data(),
                static_cast<const std::byte*>(array.data()) - first, bytes.size(), /*waits=*/true);
  return bytes;
}

void copy_bytes(const Array& source, const Array& target) {
  const bool stays_queued = source.context() == target.context() && !is_bump_block(source);
  if (stays_queued) record_stream(source.data(), Stream::current());
  copy_with_gpu((is_on_gpu(source) ? source : target).context().device_id(), target.data(),
                source.data(), target.size_bytes(), !stays_queued);
}

}  // namespace

void transfer_elements(const Array& source, const Array& target) {
  if (source.size() == 0) return;
  const bool involves_gpu = is_on_gpu(source) || is_on_gpu(target);
  const bool crosses_gpus =
      is_on_gpu(source) && is_on_gpu(target) && source.context() != target.context();
  if (involves_gpu && !crosses_gpus && source.is_contiguous() &&
      source.data_type() == target.data_type() && source.order() == target.order()) {
    return copy_bytes(source, target);
  }

  std::ptrdiff_t first = 0;
  const auto downloaded = is_on_gpu(source) ? download(source, first) : std::vector<std::byte>();
  std::vector<std::byte> to_upload(is_on_gpu(target) ? target.size_bytes() : 0);
  copy_elements(source.shape_info(), is_on_gpu(source) ? downloaded.data() + first : source.data(),
                target.shape_info(), is_on_gpu(target) ? to_upload.data() : target.data());
  if (is_on_gpu(target)) {
    copy_with_gpu(target.context().device_id(), target.data(), to_upload.data(), to_upload.size(),
                  /*waits=*/true);
  }
}

}  // namespace detail

void Array::share_with(Stream stream) const {
  if (!detail::is_on_gpu(*this) || size() == 0) return;
  detail::Owner* const owner = detail::owner_of(data());
  if (detail::StreamOrder* const order = owner != nullptr ? owner->stream_order() : nullptr) {
    order->add_use(data(), stream == Stream() ? std::optional(stream) : std::nullopt);
  } else if (stream != Stream()) {
    record_stream(data(), stream);  // which refuses a bump block
  }
  detail::follow_current_stream(context().device_id(), stream);
}

}  // namespace tenure
