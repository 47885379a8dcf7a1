#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace ortolan::impl {

/// A test with a folder of its own, in which it makes up files of /proc or /sys.
class TemporaryRoot : public testing::Test {
 protected:
  TemporaryRoot() { EXPECT_NE(mkdtemp(root.data()), nullptr); }
  ~TemporaryRoot() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << line << '\n';
  }

  std::string root = testing::TempDir() + "rootXXXXXX";
};

}  // namespace ortolan::impl
