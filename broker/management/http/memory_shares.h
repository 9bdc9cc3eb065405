#pragma once

#include <algorithm>
#include <cstddef>

namespace quorate::management {

// The bounds of the HTTP API that follow the node's memory limit.
class MemoryShares {
 public:
  // A very small limit must still leave the API usable.
  explicit MemoryShares(size_t memory_limit) : limit_(std::max(memory_limit, 256 * kMiB)) {}

  // For the requests that need much, from their start until the socket has taken their answers.
  size_t room() const { return limit_ / 4; }
  // A list or a page that needs no more than this takes none of that.
  size_t without_room() const { return limit_ / 128; }
  // For the other large answers that wait for their sockets, on each port.
  size_t unread_answers() const { return std::min(limit_ / 16, 128 * kMiB); }
  size_t uploads() const { return std::min(limit_ / 32, 128 * kMiB); }

  // It always holds the largest message in base64.
  size_t body(size_t max_message_size) const {
    return std::max(std::min(limit_ / 16, 64 * kMiB), (max_message_size / 3 * 4) + kMiB);
  }
  size_t list_text() const { return std::min(limit_ / 4, 256 * kMiB); }
  size_t export_text() const { return limit_ / 4; }
  size_t import_entries() const { return limit_ / 2048; }
  // A get takes no further message once it has this much.
  size_t fetched() const { return std::min(limit_ / 64, 64 * kMiB); }
  // That a scrape shows one by one.
  size_t scraped_queues() const { return limit_ / 8192; }

 private:
  static constexpr size_t kMiB = size_t{1} << 20;

  size_t limit_;
};

}  // namespace quorate::management
