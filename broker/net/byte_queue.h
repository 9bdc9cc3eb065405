#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace quorate::net {

// Bytes that are appended at the back and consumed from the front.
class ByteQueue {
 public:
  bool empty() const { return size() == 0; }
  size_t size() const { return bytes_.size() - consumed_; }
  // Any change invalidates it.
  std::string_view view() const { return std::string_view(bytes_).substr(consumed_); }

  // Only for appending.
  std::string& back() { return bytes_; }

  void Consume(size_t count) {
    consumed_ += count;
    if (consumed_ < size()) return;
    bytes_.erase(0, consumed_);
    consumed_ = 0;
  }
  void Clear() { Consume(size()); }

  // Frees the memory that it is not using.
  void Shrink() {
    if (bytes_.capacity() > 2 * bytes_.size()) bytes_.shrink_to_fit();
  }

 private:
  std::string bytes_;
  size_t consumed_ = 0;
};

}  // namespace quorate::net
