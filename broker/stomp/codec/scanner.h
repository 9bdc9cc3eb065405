#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace quorate::stomp {

// Finds where one frame ends. It looks at each byte once, in however many pieces they arrive.
class Scanner {
 public:
  // The size of the heart-beats and padding with which `bytes` begins.
  static size_t CountFiller(std::string_view bytes);

  // `bytes` begins with the frame's command, and has at least what it had in the last call. Returns
  // whether the frame is whole. After a refusal the frames' boundaries are lost.
  bool Scan(std::string_view bytes, size_t largest_frame);
  const Refusal& refusal() const { return refusal_; }

  // With the empty line. Zero until that has been seen.
  size_t head_size() const { return head_size_; }
  // These two are for a whole frame. The size includes the NUL.
  size_t size() const { return scanned_ + 1; }
  std::string_view BodyIn(std::string_view bytes) const {
    return bytes.substr(head_size_, scanned_ - head_size_);
  }

 private:
  bool ScanHead(std::string_view bytes);
  bool Refuse(std::string_view reason);

  size_t scanned_ = 0;
  size_t line_start_ = 0;
  size_t head_size_ = 0;
  std::optional<size_t> content_length_;
  bool has_bad_length_ = false;
  Refusal refusal_;
};

}  // namespace quorate::stomp
