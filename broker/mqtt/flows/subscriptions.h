#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "broker/catalog/model/entities.h"
#include "broker/mqtt/codec/packets.h"
#include "broker/session/limits.h"

namespace quorate::mqtt {

// The binding that stands for a subscription.
proto::BindingDefinition BindingFor(std::string_view filter, const SubscriptionOptions& options,
                                    std::string_view queue);
// The way back, for a binding to a session's queue of that QoS. One that RabbitMQ or an operator
// has made has no options.
std::pair<std::string, SubscriptionOptions> SubscriptionOf(const catalog::Binding& binding,
                                                           uint8_t queue_qos);

// A connection's copy of its session's subscriptions. Routing has chosen its messages already, and
// this tells with which QoS, flag and identifiers it is to get them.
class Subscriptions {
 public:
  using ByFilter = std::map<std::string, SubscriptionOptions, std::less<>>;
  using Visitor = absl::FunctionRef<void(const SubscriptionOptions&)>;

  explicit Subscriptions(session::Usage& usage) : bytes_(usage.protocol_objects) {}

  const ByFilter& all() const { return by_filter_; }
  // Null if there is none.
  const SubscriptionOptions* Find(std::string_view filter) const;
  bool has_no_local() const { return no_local_ > 0; }
  // Of all that it has ever had, and at least 1.
  uint8_t highest_qos() const { return highest_qos_; }

  void Put(std::string_view filter, const SubscriptionOptions& options);
  void Remove(std::string_view filter);
  // Visits those that match and are not shared, and returns how many steps that took. It gives up
  // after a few thousand, far more than real filters need.
  size_t Match(std::string_view topic, Visitor visit) const;

 private:
  ByFilter by_filter_;
  size_t no_local_ = 0;
  uint8_t highest_qos_ = 1;
  session::Share bytes_;
};

}  // namespace quorate::mqtt
