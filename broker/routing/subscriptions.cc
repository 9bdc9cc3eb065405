#include "broker/routing/subscriptions.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/bytes.h"
#include "broker/fields/field_table.h"
#include "broker/message/mqtt_topics.h"

namespace quorate::routing {

namespace {

// Of the session whose queue that is. Empty for any other.
std::string_view ClientOf(const Binding& binding) {
  constexpr std::string_view kEnding = "qos0";
  std::string_view name = binding.destination;
  if (!binding.is_subscription || !name.starts_with(kSubscriptionPrefix)) return "";
  name.remove_prefix(kSubscriptionPrefix.size());
  if (name.starts_with(kSharePrefix) || name.size() < kEnding.size()) return "";
  return name.substr(0, name.size() - kEnding.size());
}

bool IsFor(const Binding& binding, std::string_view key, const message::MqttEnvelope* mqtt) {
  if (key.starts_with('$') && !binding.key.starts_with('$')) return false;
  if (mqtt == nullptr) return true;
  if (binding.is_not_local && !mqtt->publisher.empty() && mqtt->publisher == ClientOf(binding))
    return false;
  return !binding.has_own_filter ||
         (!mqtt->topic.empty() && message::FilterMatches(OwnFilterOf(binding), mqtt->topic));
}

bool LeadsToQos(const Binding& binding, char qos) {
  return binding.is_subscription && binding.destination.ends_with(qos);
}

}  // namespace

void ReadSubscription(Binding& binding) {
  const fields::TableView arguments(*binding.arguments);
  binding.is_subscription = !binding.to_exchange && arguments.Find(kQosArgument);
  if (!binding.is_subscription) return;
  binding.is_not_local = arguments.Find(kNoLocalArgument).has_value();
  // Rights are checked against the key, so no other filter may widen the binding.
  const auto filter = arguments.Find(kFilterArgument).value_or(fields::FieldView()).AsString();
  binding.has_own_filter = filter && message::KeyOfTopic(*filter) == binding.key;
}

std::string_view OwnFilterOf(const Binding& binding) {
  if (!binding.has_own_filter) return "";
  const auto filter = fields::TableView(*binding.arguments).Find(kFilterArgument);
  return filter.value_or(fields::FieldView()).payload();
}

std::string ExactKeyOf(std::string_view topic) {
  std::string levels(topic);
  std::ranges::replace(levels, '.', '\0');
  return message::KeyOfTopic(levels);
}

void SiftSubscriptions(std::string_view routing_key, const message::MqttEnvelope* mqtt,
                       Matches& matches, size_t first) {
  const auto begin = matches.begin() + static_cast<ptrdiff_t>(first);
  auto end = std::remove_if(begin, matches.end(), [&](const Binding* binding) {
    return binding->is_subscription && !IsFor(*binding, routing_key, mqtt);
  });
  // A session gets one copy, in the queue of its highest QoS.
  if (std::any_of(begin, end, [](const Binding* binding) { return LeadsToQos(*binding, '0'); })) {
    absl::flat_hash_set<absl::string_view> served;
    for (const Binding* binding : std::span(begin, end)) {
      if (LeadsToQos(*binding, '1') && !ClientOf(*binding).empty())
        served.insert(ToAbsl(ClientOf(*binding)));
    }
    end = served.empty() ? end : std::remove_if(begin, end, [&](const Binding* binding) {
      return LeadsToQos(*binding, '0') && served.contains(ToAbsl(ClientOf(*binding)));
    });
  }
  matches.erase(end, matches.end());
}

}  // namespace quorate::routing
