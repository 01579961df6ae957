#include <tenure/base/enum.hpp>
#include <tenure/device/context.hpp>

#include <fmt/format.h>

#include <bit>
#include <charconv>
#include <cstring>
#include <ostream>
#include <stdexcept>

#include "device/cuda/device.hpp"

namespace tenure {
namespace {

constexpr std::array kTypes = {DeviceType::Cpu, DeviceType::Gpu, DeviceType::CpuPinned,
                               DeviceType::CpuShared};
constexpr auto kNames = std::to_array<std::string_view>({"cpu", "gpu", "cpu_pinned", "cpu_shared"});

using Encoding = std::array<std::int32_t, 2>;

constinit thread_local const Context* current_context = nullptr;

std::string_view name_of(DeviceType type) {
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i] == type) return kNames[i];
  }
  throw std::invalid_argument(fmt::format(
      "no device type has the id {}; use 1 (cpu), 2 (gpu), 3 (cpu_pinned) or 5 (cpu_shared)",
      static_cast<int>(type)));
}

}  // namespace

Context::Context(std::string_view device_type, int device_id)
    : Context(kTypes[detail::index_of_name("device type", kNames, device_type)], device_id) {}

Context::Context(const char* device_type, int device_id)
    : Context(detail::non_null_name("device type", device_type), device_id) {}

Context::Context(DeviceType type, int device_id) : type_(type), id_(device_id) {
  const std::string_view name = name_of(type);
  if (device_id < 0) {
    throw std::invalid_argument(
        fmt::format("{}({}) has a negative device id; give 0 or more", name, device_id));
  }
}

Context Context::from_string(std::string_view text) {
  const std::size_t open = text.find('(');
  if (open != std::string_view::npos && text.ends_with(')')) {
    const char* const close = &text.back();
    int id = 0;
    const auto [end, error] = std::from_chars(&text[open + 1], close, id);
    if (error == std::errc() && end == close) return Context(text.substr(0, open), id);
  }
  throw std::invalid_argument(
      fmt::format("'{}' is not a context; write a device type and an id, as in gpu(1)", text));
}

Context Context::current() noexcept {
  return current_context != nullptr ? *current_context : Context();
}

detail::ContextSelection::ContextSelection(const Context& context)
    : gpu_(context.type() == DeviceType::Gpu && context.device_id() < gpu_count()
               ? std::make_unique<cuda::Device>(context.device_id())
               : nullptr),
      outer_(std::exchange(current_context, &context)) {}

detail::ContextSelection::~ContextSelection() { current_context = outer_; }

std::string Context::device_type() const { return std::string(name_of(type_)); }

std::int32_t Context::hash_code() const {
  std::uint32_t hash = 0;
  for (const char letter : to_string(*this)) hash = 31 * hash + static_cast<std::uint32_t>(letter);
  return static_cast<std::int32_t>(hash);
}

std::array<std::byte, 8> Context::save() const noexcept {
  return std::bit_cast<std::array<std::byte, 8>>(Encoding{device_type_id(), id_});
}

Context Context::load(std::span<const std::byte> bytes) {
  Encoding fields{};
  if (bytes.size() != sizeof fields) {
    throw std::invalid_argument(fmt::format(
        "a saved context is 8 bytes, not {}; pass what Context::save returned", bytes.size()));
  }
  std::memcpy(fields.data(), bytes.data(), sizeof fields);
  return Context(static_cast<DeviceType>(fields[0]), fields[1]);
}

std::string to_string(const Context& context) {
  return fmt::format("{}({})", context.device_type(), context.device_id());
}

std::ostream& operator<<(std::ostream& out, const Context& context) {
  return out << to_string(context);
}

}  // namespace tenure
