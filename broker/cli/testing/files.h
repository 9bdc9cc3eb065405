#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/log.h"

namespace quorate::cli {

// A folder of the test's own.
class FilesTest : public ::testing::Test {
 protected:
  FilesTest() { std::filesystem::create_directory(folder_); }
  ~FilesTest() override { std::filesystem::remove_all(folder_); }

  std::string Write(const std::string& name, std::string_view contents) const {
    std::ofstream(folder_ + name) << contents;
    return folder_ + name;
  }

  const std::string folder_ = Text(::testing::TempDir(), "cli-test-", getpid(), "/");
};

}  // namespace quorate::cli
