#pragma once

#include <zlib.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "support/scratch_folder.hpp"

namespace tenure::test {

/// The contents of a gzip file of this text.
inline std::string gzipped(std::string_view text) {
  const ScratchFolder folder;
  gzFile file = gzopen(folder.path("text.gz").c_str(), "wb");
  gzfwrite(text.data(), 1, text.size(), file);
  if (gzclose(file) != Z_OK) throw std::runtime_error("cannot write a gzip file");
  return folder.read("text.gz");
}

}  // namespace tenure::test
