#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "broker/amqp/error.h"

// The errors of topology requests, in RabbitMQ's words: some clients match on them.

namespace quorate::catalog {

// Why a request is refused, or nothing if it is not.
using Refusal = std::optional<amqp::Error>;

// What a request is about, to name it in an error.
struct Resource {
  static Resource OfQueue(std::string_view vhost, std::string_view name) {
    return {"queue", vhost, name};
  }
  static Resource OfExchange(std::string_view vhost, std::string_view name) {
    return {"exchange", vhost, name};
  }

  // "queue 'orders' in vhost '/'"
  std::string ToText() const;

  std::string_view kind;
  std::string_view vhost;
  std::string_view name;
};

amqp::Error NotFound(const Resource& resource);
amqp::Error NoVhost(std::string_view name);
amqp::Error Locked(const Resource& queue);
amqp::Error ReservedName(const Resource& resource);
amqp::Error DefaultExchangeRefused();
amqp::Error PreconditionFailed(std::string_view detail);
amqp::Error InvalidArgument(const Resource& resource, std::string_view argument,
                            std::string_view reason);
amqp::Error Inequivalent(const Resource& resource, std::string_view argument,
                         std::string_view received, std::string_view current);

}  // namespace quorate::catalog
