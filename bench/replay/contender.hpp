#pragma once

#include <string>
#include <vector>

namespace replay {

/// An allocator, and how a process is set up to use it.
struct Contender {
  enum class Setup { Malloc, Tenure, NoHugePages, NoMoves, AddressLimit, MappedFile };

  std::string name;
  Setup setup = Setup::Malloc;
  std::string preload = {};
  std::string setting = {};  ///< NAME=value, for the environment
  bool runs_by_default = true;
};

inline std::vector<Contender> all_contenders() {
  using enum Contender::Setup;
  return {
      {"tenure", Tenure},
      {"tcmalloc", Malloc, "libtcmalloc_minimal.so.4"},
      {"tcmalloc-tuned", Malloc, "libtcmalloc_minimal.so.4", "TCMALLOC_RELEASE_RATE=0"},
      {"jemalloc-keeping", Malloc, "libjemalloc.so.2",
       "MALLOC_CONF=oversize_threshold:1,background_thread:true,metadata_thp:auto,thp:always,"
       "dirty_decay_ms:-1,muzzy_decay_ms:-1"},
      {"mimalloc", Malloc, "libmimalloc.so.2"},
      {"glibc-tuned", Malloc, "",
       "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:"
       "glibc.malloc.trim_threshold=17179869184"},
      {"glibc"},
      {.name = "tenure-no-thp", .setup = NoHugePages, .runs_by_default = false},
      {.name = "tenure-no-move", .setup = NoMoves, .runs_by_default = false},
      {.name = "tenure-ulimit", .setup = AddressLimit, .runs_by_default = false},
      {.name = "tenure-file", .setup = MappedFile, .runs_by_default = false},
  };
}

}  // namespace replay
