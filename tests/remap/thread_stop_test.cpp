#include "remap/thread_stop.hpp"

#include <gtest/gtest.h>
#include <pthread.h>

#include <functional>

#include "os/direct_mapping.hpp"
#include "os/uninterrupted.hpp"
#include "support/child.hpp"

namespace tenure::test {
namespace {

using detail::Extent;

constexpr std::size_t kStackBytes = std::size_t{1} << 20;

void* expect_unused_in_a_stop(void* memory) {
  detail::ThreadStop stop;
  std::size_t used_bytes = 0;
  const auto work = [&] {
    for (const Extent used : stop.memory_in_use())
      used_bytes += used.overlap({detail::address_of(memory), kStackBytes}).bytes;
  };
  const detail::Uninterrupted uninterrupted;
  EXPECT_EQ(stop.run(std::ref(work)), detail::ThreadStop::Outcome::Done);
  EXPECT_EQ(used_bytes, 0U);
  return nullptr;
}

TEST(ThreadStop, HoldsNothingOfWhatFollowsAThreadsStack) {
  SKIP_IF_SANITIZED();
  const Extent both{detail::map_private({0, 2 * kStackBytes}, detail::kReadAndWrite, 0),
                    2 * kStackBytes};
  ASSERT_NE(both.address, 0U);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstack(&attributes, detail::pointer_to(both.address), kStackBytes), 0);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, expect_unused_in_a_stop,
                           detail::pointer_to(both.address + kStackBytes)),
            0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  detail::unmap(both);
}

}  // namespace
}  // namespace tenure::test
