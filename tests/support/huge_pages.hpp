#pragma once

#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <string>

namespace tenure::test {

/// Whether the kernel gives huge pages of 2 MiB. With pages of 16 or 64 KiB, they are far larger.
inline bool has_huge_frames() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  std::size_t bytes = 0;
  std::ifstream("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size") >> bytes;
  return bytes == std::size_t{2} << 20 && modes.find("[never]") == std::string::npos;
}

/// Whether it gives them to every large mapping, as Debian's does by default.
inline bool has_huge_frames_unasked() {
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  return has_huge_frames() && modes.find("[always]") != std::string::npos;
}

/// Whether the kernel would give the mapping at this address huge pages on request.
inline bool is_advised_huge(const void* address) {
  std::ifstream mappings("/proc/self/smaps");
  bool is_inside = false;
  for (std::string line; std::getline(mappings, line);) {
    char* rest = nullptr;
    const auto* const start = reinterpret_cast<void*>(std::strtoull(line.c_str(), &rest, 16));
    if (*rest == '-')
      is_inside = start <= address &&
                  address < reinterpret_cast<void*>(std::strtoull(rest + 1, nullptr, 16));
    if (is_inside && line.starts_with("VmFlags:")) return line.find(" hg") != std::string::npos;
  }
  return false;
}

}  // namespace tenure::test
