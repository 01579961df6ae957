#pragma once

// These tests run under `tenure run --share`. A worker is a child that is forked before any model
// is loaded, so it has nothing in common with the others but its bytes.

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "support/child.hpp"

namespace tenure::test {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kModelBytes = 24 * kMiB;

/// A block from `malloc`, whose every word follows from a seed and its place.
class Tensor {
 public:
  Tensor(std::uint64_t seed, std::size_t bytes)
      : seed_(seed), bytes_(bytes), words_(static_cast<std::uint64_t*>(std::malloc(bytes))) {
    for (std::size_t index = 0; index < bytes / 8; ++index) words_[index] = word_at(index);
  }

  [[nodiscard]] std::uint64_t word_at(std::size_t index) const {
    const std::uint64_t mixed = (index + (seed_ << 32) + 1) * 0x9e37'79b9'7f4a'7c15;
    return mixed ^ mixed >> 29;
  }
  [[nodiscard]] bool is_intact() const {
    for (std::size_t index = 0; index < bytes_ / 8; ++index) {
      if (words_[index] != word_at(index)) return false;
    }
    return true;
  }

  [[nodiscard]] char* data() const { return reinterpret_cast<char*>(words_.get()); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// It keeps its words, as far as they fit.
  void reallocate(std::size_t bytes) {
    words_.reset(static_cast<std::uint64_t*>(std::realloc(words_.release(), bytes)));
    bytes_ = std::min(bytes_, bytes);
  }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };

  std::uint64_t seed_;
  std::size_t bytes_;
  std::unique_ptr<std::uint64_t[], Free> words_;
};

struct Copies {
  std::size_t mapped_bytes = 0;
  std::set<std::uint64_t> files;
};

/// What the kernel says of a range, or of the whole process.
inline Copies copies_in(const void* first = nullptr, std::size_t bytes = SIZE_MAX) {
  const auto from = reinterpret_cast<std::uintptr_t>(first);
  Copies copies;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("/memfd:tenure-share") == std::string::npos) continue;
    char* rest = nullptr;
    const std::uintptr_t start =
        std::max<std::uintptr_t>(std::strtoul(line.c_str(), &rest, 16), from);
    const std::uintptr_t end =
        std::min<std::uintptr_t>(std::strtoul(rest + 1, nullptr, 16), from + bytes);
    if (start >= end) continue;
    copies.mapped_bytes += end - start;
    copies.files.insert(std::stoul(line.substr(line.find(' ', line.find(':')))));
  }
  return copies;
}

inline std::size_t shared_bytes(const Tensor& tensor) {
  return copies_in(tensor.data(), tensor.bytes()).mapped_bytes;
}

/// Returns whether the condition has come to hold, within a time that only a fault can use up.
[[nodiscard]] inline bool eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 3000; ++tries, usleep(20'000)) {
    if (holds()) return true;
  }
  return false;
}

[[nodiscard]] inline bool becomes_shared(const Tensor& tensor) {
  return eventually([&] { return shared_bytes(tensor) == tensor.bytes(); });
}

/// A process that loads some tensors, and holds them until it is ended.
class Worker {
 public:
  using Load = std::function<std::vector<Tensor>()>;

  explicit Worker(const Load& load) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    process_ = start_child([&] {
      sigset_t end;
      sigemptyset(&end);
      sigaddset(&end, SIGTERM);
      sigprocmask(SIG_BLOCK, &end, nullptr);
      const std::vector<Tensor> tensors = load();
      close(ends[1]);
      EXPECT_EQ(sigwaitinfo(&end, nullptr), SIGTERM);
      for (const Tensor& tensor : tensors) EXPECT_TRUE(tensor.is_intact());
    });
    close(ends[1]);
    char nothing = 0;
    EXPECT_EQ(read(ends[0], &nothing, 1), 0);
    close(ends[0]);
  }
  /// With one tensor.
  explicit Worker(std::uint64_t seed, std::size_t bytes = kModelBytes)
      : Worker([=] {
          std::vector<Tensor> tensors;
          tensors.emplace_back(seed, bytes);
          return tensors;
        }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  /// Its tensors must still be whole.
  ~Worker() {
    if (process_ == 0) return;
    ::kill(process_, SIGTERM);
    EXPECT_EQ(wait_for(process_), 0);
  }

  void kill() {
    ::kill(process_, SIGKILL);
    wait_for(process_);
    process_ = 0;
  }

 private:
  pid_t process_;
};

}  // namespace tenure::test
