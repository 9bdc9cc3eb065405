#pragma once

#include <cstddef>
#include <string>

namespace quorate::stomp {

struct Options {
  // For a client that names none.
  std::string vhost = "/";
  size_t max_frame_size = size_t{4} << 20;
};

}  // namespace quorate::stomp
