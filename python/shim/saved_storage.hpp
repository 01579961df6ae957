#pragma once

#include <c10/core/Storage.h>
#include <tenure/tenure.h>

#include <memory>
#include <mutex>
#include <stdexcept>

namespace tenure::shim {

/// The workspace could not bring a block back.
struct FetchError : std::runtime_error {
  explicit FetchError(tenure_status why) : std::runtime_error(tenure_last_error()), status(why) {}

  tenure_status status;
};

/// Stands for a storage that autograd has saved, without holding it. Once no tensor refers to the
/// storage, its block may wait on disk.
class SavedStorage : public std::enable_shared_from_this<SavedStorage> {
 public:
  /// Null if the storage's data cannot be paged. One call at a time.
  static std::shared_ptr<SavedStorage> of(const c10::Storage& storage);

  /// The storage if it still exists, and otherwise a new one with its data. Throws FetchError.
  /// It may wait for the disk, so call it without the GIL.
  c10::Storage restore();

 private:
  using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
  struct Use;

  static void end_use(void* context) noexcept;
  static c10::DataPtr as_data_ptr(std::unique_ptr<Use> use) noexcept;
  WeakStorage newest_storage();

  /// Taking or dropping a reference to a storage may need the GIL, so neither is done under this.
  std::mutex mutex_;
  std::unique_ptr<tenure_paged_block, decltype(&tenure_paged_block_destroy)> block_{
      nullptr, tenure_paged_block_destroy};
  std::size_t bytes_ = 0;
  /// The storages that hold the block. There are two only while one thread frees the old storage
  /// and another restores.
  int uses_ = 1;
  WeakStorage storage_{c10::intrusive_ptr<c10::StorageImpl>()};
  /// The storage itself, once its owner has given it other data, as FSDP does. Backward must see
  /// that data, so from then on it is held like any storage that cannot be paged.
  c10::intrusive_ptr<c10::StorageImpl> refilled_;
};

}  // namespace tenure::shim
