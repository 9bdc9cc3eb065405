#pragma once

#include <cctype>
#include <cstdint>
#include <string>
#include <string_view>

#include "connection10.h"
#include "topology.h"

namespace amqpload::v1 {

inline constexpr bool kSenderRole = false, kReceiverRole = true;

inline std::string percent_encode(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF", kPlain = "-._~";
  std::string encoded;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    if (std::isalnum(byte) || kPlain.find(character) != std::string_view::npos)
      encoded += character;
    else
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return encoded;
}

inline std::string queue_address(const Options& o, uint32_t queue) {
  return "/queues/" + percent_encode(o.queue_name(queue));
}

inline std::string binding_address(const Options& o, uint32_t binding) {
  if (o.exchange == Exchange::kDefault) return queue_address(o, binding);
  const std::string key = percent_encode(routing_key(o, binding));
  return "/exchanges/" + percent_encode(o.name) + (key.empty() ? "" : "/") + key;
}

struct Attached {
  uint32_t handle, delivery_count;  // both the broker's
};

// `node` is the terminus on the broker's side.
inline Attached attach(Connection& connection, uint32_t handle, bool role, bool settled,
                       const Composite& node) {
  if (handle > connection.handle_max())
    fail("the broker allows " + std::to_string(handle) + " links on a session: add --consumers");
  Composite request(kAttach);
  request.string("link-" + std::to_string(handle)).u32(handle).boolean(role).u8(settled).u8(0);
  if (role == kSenderRole)
    request.nested(Composite(kSource)).nested(node).null(2).u32(0);
  else
    request.nested(node).nested(Composite(kTarget));
  connection.send(request);
  Values reply = connection.await(kAttach, "attach");
  const uint32_t theirs = reply.skip(1).next().u32();
  if (theirs > Connection::kHandleMax) fail("handle larger than handle-max");
  if (reply.skip(role == kSenderRole ? 4 : 3).next().is_null())
    fail_on({kDetach, connection.await(kDetach, "reason for a refused attach"), {}});
  return {theirs, role == kSenderRole ? 0 : reply.skip(3).next().u32()};
}

}  // namespace amqpload::v1
