#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "broker/amqp/properties.h"
#include "broker/catalog/entities.h"

// The x-delivery-count header.

namespace quorate::server {

// Consumers of a classic queue do not expect it, unless the queue acts on the count.
inline bool ShowsDeliveryCount(const catalog::Queue& queue) {
  return queue.quorum || queue.delivery_limit || queue.delays_retries;
}

inline std::string WithDeliveryCount(std::string_view encoded, uint32_t count) {
  absl::StatusOr<amqp::Properties> properties = amqp::Properties::Parse(encoded);
  if (!properties.ok()) return std::string(encoded);
  amqp::Table headers(properties->headers.value_or(amqp::TableView()));
  properties->headers = headers.Set("x-delivery-count", amqp::FieldValue::Integer(count)).view();
  return properties->Encode();
}

}  // namespace quorate::server
