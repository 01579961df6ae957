#include "base/source_owner.hpp"

#include <gtest/gtest.h>

namespace tenure::test {
namespace {

void expect_owner(detail::SourceOwner owner, std::initializer_list<const char*> paths) {
  for (const char* const path : paths) EXPECT_EQ(detail::owner_of_source(path), owner) << path;
}

TEST(SourceOwner, GoesByTheUsualNamesOfFolders) {
  using enum detail::SourceOwner;
  expect_owner(User, {"train.py", "/app/Lib/model.py", "/home/a/bin/run.py", "/src/server.cpp",
                      "<stdin>", "<ipython-input-3-0f>", "C:/work/train.py"});
  expect_owner(Unsure, {"<string>", "/opt/venv/bin/uvicorn"});
  expect_owner(Package, {"/opt/venv/lib/python3.12/site-packages/numpy/_core/numeric.py",
                         "C:/Python/Lib/site-packages/timm/layers.py"});
  expect_owner(System, {"", "<frozen runpy>", "/usr/lib/python3.11/json/decoder.py",
                        "C:/Python/Lib/runpy.py", "/usr/include/c++/12/bits/stl_vector.h",
                        "/tmp/torchinductor_a/b/kernel.py"});
}

}  // namespace
}  // namespace tenure::test
