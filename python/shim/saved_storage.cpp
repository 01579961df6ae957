#include "saved_storage.hpp"

#include <c10/core/CPUAllocator.h>

#include <utility>

#include "torch_allocator.hpp"

namespace tenure::shim {

/// One storage's hold on the block. It is the context of that storage's DataPtr, so PyTorch ends
/// it.
struct SavedStorage::Use {
  std::shared_ptr<SavedStorage> saved;
  WeakStorage storage;
  void* data = nullptr;
};

std::shared_ptr<SavedStorage> SavedStorage::of(const c10::Storage& storage) {
  c10::StorageImpl* const impl = storage.unsafeGetStorageImpl();
  if (const auto* const use = impl->data_ptr().cast_context<Use>(end_use)) {
    return use->storage._unsafe_get_target() == impl ? use->saved : nullptr;
  }
  void* const data = impl->data_ptr().cast_context<void>(release_block);
  if (data == nullptr) return nullptr;

  // All that can throw comes before the block changes its owner.
  c10::DataPtr& plain = impl->mutable_data_ptr();
  auto saved = std::make_shared<SavedStorage>();
  auto use = std::make_unique<Use>(Use{saved, storage.getWeakStorageImpl(), data});
  tenure_paged_block* block = nullptr;
  if (tenure_paged_block_create(data, &block) != TENURE_OK || block == nullptr) return nullptr;
  saved->block_.reset(block);
  saved->bytes_ = impl->nbytes();
  saved->storage_ = use->storage;
  plain.release_context();
  plain = as_data_ptr(std::move(use));
  return saved;
}

c10::Storage SavedStorage::restore() {
  while (true) {
    const WeakStorage newest = newest_storage();
    if (auto alive = newest.lock()) return {std::move(alive)};

    c10::Storage storage(c10::Storage::use_byte_size_t(), bytes_,
                         c10::DataPtr(nullptr, c10::DeviceType::CPU), c10::GetCPUAllocator(),
                         /*resizable=*/true);
    auto use = std::make_unique<Use>(Use{shared_from_this(), storage.getWeakStorageImpl()});
    const std::lock_guard lock(mutex_);
    if (storage_ != newest) continue;  // another thread has restored it
    if (const tenure_status status = tenure_fetch(block_.get(), &use->data); status != TENURE_OK) {
      throw FetchError(status);
    }
    void* const data = use->data;
    storage_ = use->storage;
    storage.set_data_ptr_noswap(as_data_ptr(std::move(use)));
    if (uses_++ == 0) c10::profiledCPUMemoryReporter().New(data, bytes_);
    return storage;
  }
}

void SavedStorage::end_use(void* context) noexcept {
  const std::unique_ptr<Use> use(static_cast<Use*>(context));
  SavedStorage& saved = *use->saved;
  // A storage that lets go of its data and lives on has been given other data.
  c10::intrusive_ptr<c10::StorageImpl> refilled = use->storage.lock();

  const std::lock_guard lock(saved.mutex_);
  if (refilled) saved.refilled_.swap(refilled);
  if (--saved.uses_ == 0) c10::profiledCPUMemoryReporter().Delete(use->data);
  const bool is_needed = !saved.refilled_ && use->saved.use_count() > 1;
  if (is_needed || saved.uses_ > 0) {
    tenure_stash(saved.block_.get());
  } else {
    saved.block_.reset();
  }
}

c10::DataPtr SavedStorage::as_data_ptr(std::unique_ptr<Use> use) noexcept {
  void* const data = use->data;
  return {data, use.release(), end_use, c10::DeviceType::CPU};
}

SavedStorage::WeakStorage SavedStorage::newest_storage() {
  const std::lock_guard lock(mutex_);
  return storage_;
}

}  // namespace tenure::shim
