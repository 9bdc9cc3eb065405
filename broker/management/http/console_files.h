#pragma once

#include <span>
#include <string_view>

namespace quorate::management {

struct ConsoleFile {
  std::string_view name;
  std::string_view content_type;
  std::string_view content;
};

// The web console, as the build bundled it from the folder console/.
std::span<const ConsoleFile> ConsoleFiles();

}  // namespace quorate::management
