#pragma once

#include <string>
#include <string_view>

#include "broker/message/mqtt_envelope.h"
#include "broker/routing/router.h"

namespace quorate::routing {

// A binding with the argument kQosArgument is a subscription of MQTT. It matches by that
// protocol's rules, where those differ from a topic exchange's.

inline constexpr std::string_view kQosArgument = "x-mqtt-qos";
// Present if the binding key does not tell it.
inline constexpr std::string_view kFilterArgument = "x-mqtt-filter";
inline constexpr std::string_view kNoLocalArgument = "x-mqtt-no-local";

// A queue's name is this, and then a client's id and "qos0" or "qos1", or else a shared filter.
inline constexpr std::string_view kSubscriptionPrefix = "mqtt-subscription-";
inline constexpr std::string_view kSharePrefix = "$share/";

// Sets the binding's flags.
void ReadSubscription(Binding& binding);
// Empty unless it `has_own_filter`.
std::string_view OwnFilterOf(const Binding& binding);

// A key with one word for each level of a topic or a filter, even for a level with dots.
std::string ExactKeyOf(std::string_view topic);

// Removes from `matches`, from position `first` on, the subscriptions that must not get the message
// although their keys match. `mqtt` is null if it came by another protocol.
void SiftSubscriptions(std::string_view routing_key, const message::MqttEnvelope* mqtt,
                       Matches& matches, size_t first);

}  // namespace quorate::routing
