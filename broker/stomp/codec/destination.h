#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "broker/stomp/codec/header_reader.h"

namespace quorate::stomp {

inline constexpr std::string_view kTempQueuePrefix = "/temp-queue/";

// What a destination header stands for.
struct Destination {
  enum class Kind : uint8_t {
    // It is declared by its first use.
    kQueue,
    kExistingQueue,
    kTopic,
    kExchange,
  };

  // The header is required.
  static Destination Read(HeaderReader& headers);

  bool is_queue() const { return kind <= Kind::kExistingQueue; }

  Kind kind = Kind::kQueue;
  std::string exchange;
  // The queue's name, or the routing key.
  std::string key;
  // The client has written the key's slashes as they are, and expects to see them so.
  bool has_plain_slashes = false;
};

// The destination header of a message that was published so.
std::string DestinationOf(std::string_view exchange, std::string_view key, bool has_plain_slashes);

// The reply-to header for a message's reply_to property.
std::string ReplyDestinationOf(std::string_view reply_to);

}  // namespace quorate::stomp
