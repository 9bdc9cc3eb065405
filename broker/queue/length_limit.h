#pragma once

#include <cstdint>

#include "proto/shard.pb.h"

// x-max-length and x-max-length-bytes, which count only the bodies of messages.

namespace quorate::queue {

struct QueueLength {
  uint64_t messages = 0;
  uint64_t body_bytes = 0;
};

inline bool HasLengthLimit(const proto::QueueConfig& config) {
  return config.has_max_length() || config.has_max_length_bytes();
}

inline bool ExceedsLimit(const proto::QueueConfig& config, QueueLength length) {
  return (config.has_max_length() && length.messages > config.max_length()) ||
         (config.has_max_length_bytes() && length.body_bytes > config.max_length_bytes());
}

inline bool MustDropHead(const proto::QueueConfig& config, QueueLength length) {
  return config.overflow() == proto::QueueConfig::DROP_HEAD && ExceedsLimit(config, length);
}

inline bool MayRefuse(const proto::QueueConfig& config) {
  return config.overflow() != proto::QueueConfig::DROP_HEAD && HasLengthLimit(config);
}

inline bool MustRefuse(const proto::QueueConfig& config, QueueLength length, uint64_t body_size) {
  return config.overflow() != proto::QueueConfig::DROP_HEAD &&
         ExceedsLimit(config, {length.messages + 1, length.body_bytes + body_size});
}

}  // namespace quorate::queue
