#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "broker/stomp/codec/frame.h"

namespace quorate::stomp {

// Reads a frame's headers as values, and remembers the first that is wrong. Each method gives
// nothing for a header that is absent or wrong.
class HeaderReader {
 public:
  explicit HeaderReader(const Frame& frame) : frame_(frame) {}

  const Frame& frame() const { return frame_; }
  const Refusal& refusal() const { return refusal_; }

  // Of up to 255 bytes.
  std::optional<std::string_view> Short(std::string_view name);
  // The same, in UTF-8.
  std::optional<std::string_view> Name(std::string_view name);
  std::optional<bool> Flag(std::string_view name);
  std::optional<int64_t> Integer(std::string_view name,
                                 int64_t least = std::numeric_limits<int64_t>::min(),
                                 int64_t most = std::numeric_limits<int64_t>::max());
  // Refuses the frame if it lacks the header.
  void Require(std::string_view name);
  // "it must be a number"
  void Refuse(std::string_view name, std::string_view reason);

 private:
  const Frame& frame_;
  Refusal refusal_;
};

}  // namespace quorate::stomp
