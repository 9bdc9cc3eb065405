#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "broker/amqp/error.h"
#include "broker/amqp/properties.h"
#include "broker/catalog/topology.h"
#include "broker/queue/record.h"
#include "broker/server/access.h"

namespace quorate::server {

// A published message on its way to its queues. It owns nothing.
struct Message {
  queue::Record record;
  bool mandatory = false;
  std::span<const QueueRef> queues;
  // The addresses that get it as a direct reply.
  std::span<const std::string_view> callers;
};

// Checks published messages, and the right to publish them, and finds their queues. One serves a
// whole loop.
class MessageRouter {
 public:
  // Takes a message as the client sent it: the exchange, routing key, properties and body. Fills in
  // the rest, with views that last until the next call. `reply_to` is what the channel's direct
  // replies are addressed to, or empty if it consumes none.
  std::optional<amqp::Error> Route(Access& access, std::string_view reply_to, Message& message);
  // The CC and BCC keys of the message that it last routed.
  std::span<const std::string_view> extra_keys() const { return extra_keys_; }

 private:
  std::optional<amqp::Error> ReadProperties(const Access& access, std::string_view reply_to,
                                            queue::Record& record);
  std::optional<amqp::Error> ReadHeaders(amqp::TableView headers, queue::Record& record);
  std::optional<amqp::Error> ReadExtraKeys(const amqp::TableEntry& header, queue::Record& record);

  catalog::RouteScratch scratch_;
  std::vector<std::string_view> extra_keys_;
  std::vector<std::string_view> callers_;
  std::string hidden_keys_;
  std::string deduplication_id_;
  std::string changed_properties_;
};

}  // namespace quorate::server
