#include "broker/mqtt/flows/subscriptions.h"

#include <algorithm>
#include <vector>

#include "broker/fields/field_table.h"
#include "broker/message/mqtt_topics.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/routing/subscriptions.h"

namespace quorate::mqtt {

namespace {

constexpr std::string_view kRetainArgument = "x-mqtt-retain-as-published";
constexpr std::string_view kIdentifierArgument = "x-mqtt-subscription-id";

size_t CostOf(std::string_view filter) { return 112 + filter.size(); }

}  // namespace

proto::BindingDefinition BindingFor(std::string_view filter, const SubscriptionOptions& options,
                                    std::string_view queue) {
  using fields::FieldValue;
  fields::Table arguments;
  arguments.Set(routing::kQosArgument, FieldValue::Integer(options.qos));
  if (!message::FitsKey(filter))
    arguments.Set(routing::kFilterArgument, FieldValue::String(filter));
  if (options.no_local) arguments.Set(routing::kNoLocalArgument, FieldValue::Bool(true));
  if (options.retains_as_published) arguments.Set(kRetainArgument, FieldValue::Bool(true));
  if (options.identifier != 0)
    arguments.Set(kIdentifierArgument, FieldValue::Integer(options.identifier));

  proto::BindingDefinition binding;
  binding.set_source(std::string(message::kMqttExchange));
  binding.set_destination(std::string(queue));
  binding.set_routing_key(message::KeyOfTopic(filter));
  binding.set_arguments(arguments.view().Canonical());
  return binding;
}

std::pair<std::string, SubscriptionOptions> SubscriptionOf(const catalog::Binding& binding,
                                                           uint8_t queue_qos) {
  constexpr int64_t kLargestIdentifier = (1 << 28) - 1;
  const fields::TableView arguments(binding.arguments);
  const auto find = [&](std::string_view name) {
    return arguments.Find(name).value_or(fields::FieldView());
  };
  const int64_t identifier = find(kIdentifierArgument).AsInteger().value_or(0);
  const auto filter = find(routing::kFilterArgument).AsString();
  return {filter && message::KeyOfTopic(*filter) == binding.routing_key
              ? std::string(*filter)
              : message::FilterOfKey(binding.routing_key),
          {.qos = queue_qos > 0 && find(routing::kQosArgument).AsInteger() == 2 ? uint8_t{2}
                                                                                : queue_qos,
           .no_local = arguments.Find(routing::kNoLocalArgument).has_value(),
           .retains_as_published = arguments.Find(kRetainArgument).has_value(),
           .identifier =
               static_cast<uint32_t>(std::clamp<int64_t>(identifier, 0, kLargestIdentifier))}};
}

const SubscriptionOptions* Subscriptions::Find(std::string_view filter) const {
  const auto found = by_filter_.find(filter);
  return found == by_filter_.end() ? nullptr : &found->second;
}

void Subscriptions::Put(std::string_view filter, const SubscriptionOptions& options) {
  Remove(filter);
  by_filter_.emplace(filter, options);
  if (options.no_local) ++no_local_;
  highest_qos_ = std::max(highest_qos_, options.qos);
  bytes_.Add(CostOf(filter));
}

void Subscriptions::Remove(std::string_view filter) {
  const auto found = by_filter_.find(filter);
  if (found == by_filter_.end()) return;
  if (found->second.no_local) --no_local_;
  bytes_.Remove(CostOf(filter));
  by_filter_.erase(found);
}

// Sorted filters can be walked as a tree of levels, which costs no memory.
size_t Subscriptions::Match(std::string_view topic, Visitor visit) const {
  const auto offer = [&](const ByFilter::value_type& entry) {
    if (!IsShared(entry.first) && message::FilterMatches(entry.first, topic)) visit(entry.second);
  };
  constexpr size_t kFew = 8;
  if (by_filter_.size() <= kFew) {
    std::ranges::for_each(by_filter_, offer);
    return 0;
  }
  const auto try_filter = [&](const std::string& filter) {
    if (const auto found = by_filter_.find(filter); found != by_filter_.end()) offer(*found);
  };
  // The levels of a filter so far, and those of the topic that are left.
  std::vector<std::pair<std::string, std::string_view>> paths{{"", topic}};
  constexpr size_t kMostSteps = 4096;
  size_t steps = 0;
  for (; !paths.empty() && steps < kMostSteps; ++steps) {
    const auto [start, rest] = std::move(paths.back());
    paths.pop_back();
    try_filter(start + "#");
    const std::string_view level = rest.substr(0, rest.find('/'));
    for (const std::string_view word : {level, std::string_view("+")}) {
      const std::string filter = start + std::string(word);
      if (level.size() == rest.size()) {
        try_filter(filter);
        try_filter(filter + "/#");
      } else if (const auto next = by_filter_.lower_bound(filter + "/");
                 next != by_filter_.end() && next->first.starts_with(filter + "/")) {
        paths.emplace_back(filter + "/", rest.substr(level.size() + 1));
      }
    }
  }
  return steps;
}

}  // namespace quorate::mqtt
