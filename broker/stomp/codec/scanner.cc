#include "broker/stomp/codec/scanner.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/stomp/codec/frame.h"

namespace quorate::stomp {

size_t Scanner::CountFiller(std::string_view bytes) {
  return std::min(bytes.find_first_not_of(std::string_view("\n\r\0", 3)), bytes.size());
}

bool Scanner::Scan(std::string_view bytes, size_t largest_frame) {
  const auto refuse_size = [&] {
    return Refuse(Text("a frame is larger than the limit of ", largest_frame, " bytes"));
  };
  if (head_size_ == 0 && !ScanHead(bytes.substr(0, std::min(largest_frame, kLargestHead)))) {
    if (refusal_) return false;
    if (scanned_ == kLargestHead)
      return Refuse(Text("the headers of a frame are larger than ", kLargestHead, " bytes"));
    return scanned_ == largest_frame && refuse_size();
  }
  if (has_bad_length_) return Refuse("the header content-length is not a number of bytes");
  if (!content_length_) {
    scanned_ = std::min(bytes.find('\0', scanned_), bytes.size());
    return scanned_ < largest_frame ? scanned_ < bytes.size() : refuse_size();
  }
  if (*content_length_ >= largest_frame - head_size_) return refuse_size();
  scanned_ = head_size_ + *content_length_;
  return scanned_ < bytes.size() &&
         (bytes[scanned_] == '\0' || Refuse("a frame's body is longer than its content-length"));
}

bool Scanner::ScanHead(std::string_view bytes) {
  constexpr std::string_view kLength = "content-length:";
  while (scanned_ < bytes.size()) {
    const size_t end = std::min(bytes.find('\n', scanned_), bytes.size());
    if (bytes.substr(0, end).find('\0', scanned_) != std::string_view::npos)
      return Refuse("a frame ends before the empty line that must follow its headers");
    scanned_ = std::min(end + 1, bytes.size());
    if (end == bytes.size()) break;
    const std::string_view line = bytes.substr(line_start_, end - line_start_);
    line_start_ = scanned_;
    if (line.empty() || line == "\r") {
      head_size_ = scanned_;
      return true;
    }
    if (!content_length_ && line.starts_with(kLength))
      has_bad_length_ =
          !absl::SimpleAtoi(ToAbsl(line.substr(kLength.size())), &content_length_.emplace());
  }
  return false;
}

bool Scanner::Refuse(std::string_view reason) {
  refusal_ = PreconditionFailed(reason);
  return false;
}

}  // namespace quorate::stomp
