#pragma once

#include "os/maps_file.hpp"
#include "os/pagemap_file.hpp"
#include "os/process_status.hpp"

namespace tenure::detail {

/// The kernel's files about this process, for any thread that is not stopping the others.
struct ProcessFiles {
  StatusFile status;
  MapsFile maps;
  PagemapFile pagemap;
  DescriptorFolder descriptors;

  /// An open folder would lead out of a new root, so it can be left out.
  void keep_open(bool with_folder) noexcept {
    status.keep_open();
    maps.keep_open();
    pagemap.keep_open();
    with_folder ? descriptors.keep_open() : descriptors.close_for_now();
  }

  void forget_in_child() noexcept {
    status.forget_in_child();
    maps.forget_in_child();
    pagemap.forget_in_child();
    descriptors.forget_in_child();
  }
};

inline constinit ProcessFiles process_files;

}  // namespace tenure::detail
