#include <limits>
#include <utility>

#include "base/log.h"
#include "broker/amqp/field_table.h"
#include "broker/catalog/exchange_arguments.h"
#include "broker/catalog/queue_arguments.h"
#include "broker/catalog/refusal.h"
#include "broker/management/definitions_format.h"
#include "broker/management/definitions_plan.h"
#include "broker/management/responses.h"

namespace quorate::management {
namespace {

using catalog::Resource;

// No real queue lives there.
constexpr GroupId kImaginaryShard{std::numeric_limits<uint64_t>::max()};

std::string Because(const Resource& resource, std::string_view reason) {
  return Text(resource.ToText(), ": ", reason);
}

std::optional<std::string> IfDifferent(const Resource& resource, const catalog::Refusal& refusal) {
  if (!refusal) return std::nullopt;
  return Because(resource, Text("it exists with other settings (", DetailOf(refusal->text), ")"));
}

bool IsStream(const proto::QueueDefinition& queue) {
  const auto type = amqp::TableView(queue.arguments()).Find("x-queue-type");
  return type && type->AsString() == "stream";
}

}  // namespace

Rehearsal::Rehearsal(const catalog::Topology& topology) {
  copy_.StopTrackingChanges();
  CHECK(copy_.Load(topology.Records()).ok());
}

absl::Status Rehearsal::Try(ImportStep step, ImportPlan& plan) {
  if (step.only_makes_room && !RaisesQueueLimit(step.command.set_limit())) return absl::OkStatus();
  proto::TopologyCommand command = step.command;
  std::optional<std::string> skipped;
  if (command.has_declare_queue()) skipped = Prepare(*command.mutable_declare_queue());
  if (command.has_declare_exchange()) skipped = Prepare(*command.mutable_declare_exchange());
  if (command.has_bind()) skipped = Prepare(command.bind());
  if (command.has_put_policy()) policy_vhosts_.insert(command.put_policy().vhost());
  if (skipped) {
    plan.report.skipped.push_back(*std::move(skipped));
    return absl::OkStatus();
  }
  const proto::TopologyResult result = copy_.Apply(command);
  if (result.code() != 0) {
    return absl::InvalidArgumentError(Text(step.place, ": ", DetailOf(result.text())));
  }
  if (result.changed() || step.password) plan.steps.push_back(std::move(step));
  return absl::OkStatus();
}

void Rehearsal::Review(ImportReport& report) const {
  for (const std::string& vhost : policy_vhosts_) {
    // One for each policy.
    std::set<const catalog::Policy*> warned;
    for (const catalog::Queue* queue : copy_.Queues(vhost)) {
      for (const catalog::Policy* policy :
           {copy_.FindPolicy(catalog::PolicyKind::kUser, vhost, queue->policies.policy),
            copy_.FindPolicy(catalog::PolicyKind::kOperator, vhost,
                             queue->policies.operator_policy)}) {
        if (policy == nullptr) continue;
        for (const auto& [key, value] : amqp::TableView(policy->definition)) {
          if (!RabbitMqLacks(key, queue->quorum) || !warned.insert(policy).second) continue;
          report.warnings.push_back(Because(
              {"policy", vhost, policy->name},
              Text("it applies to ", queue->quorum ? "quorum" : "classic", " queues such as '",
                   queue->name, "', which RabbitMQ spares because of '", key,
                   "'; narrow its apply-to if that is not wanted")));
        }
      }
    }
  }
}

std::optional<std::string> Rehearsal::Prepare(proto::QueueDefinition& queue) {
  const Resource resource = Resource::OfQueue(queue.vhost(), queue.name());
  const catalog::Queue* current = copy_.FindQueue(queue.vhost(), queue.name());
  if (IsStream(queue) || catalog::IsReserved(queue.name())) {
    missing_.emplace(false, queue.vhost(), queue.name());
    return Because(resource, IsStream(queue) ? "streams are not implemented"
                                             : "only the broker may give such a name");
  }
  catalog::AddDefaultQueueType(copy_.FindVhost(queue.vhost()), current, queue);
  if (current != nullptr) return IfDifferent(resource, catalog::CheckEquivalent(queue, *current));
  *queue.mutable_address() = NewAddress();
  return std::nullopt;
}

std::optional<std::string> Rehearsal::Prepare(proto::ExchangeDefinition& exchange) {
  const Resource resource = Resource::OfExchange(exchange.vhost(), exchange.name());
  if (const catalog::Exchange* current = copy_.FindExchange(exchange.vhost(), exchange.name())) {
    return IfDifferent(resource, catalog::CheckEquivalent(exchange, *current));
  }
  if (exchange.type() == catalog::kDelayedExchangeType) {
    *exchange.mutable_delayed_queue() = NewAddress();
    return std::nullopt;
  }
  // Plugins' types start so. Any other that is unknown is a mistake.
  const bool is_foreign =
      exchange.type().starts_with("x-") && !catalog::ReadExchangeSettings(exchange).router;
  if (!is_foreign && !catalog::IsReserved(exchange.name())) return std::nullopt;
  missing_.emplace(true, exchange.vhost(), exchange.name());
  return Because(resource, is_foreign ? Text("the type '", exchange.type(), "' is not implemented")
                                      : "only the broker may give such a name");
}

std::optional<std::string> Rehearsal::Prepare(const proto::BindingDefinition& binding) const {
  const std::string& vhost = binding.vhost();
  const catalog::Queue* queue =
      binding.to_exchange() ? nullptr : copy_.FindQueue(vhost, binding.destination());
  const bool is_locked = queue != nullptr && queue->owner;
  if (!is_locked && !missing_.contains({true, vhost, binding.source()}) &&
      !missing_.contains({binding.to_exchange(), vhost, binding.destination()})) {
    return std::nullopt;
  }
  return Text("binding from '", binding.source(), "' to '", binding.destination(), "' in vhost '",
              vhost, "': ", is_locked ? "the queue is exclusive" : "one of its ends was skipped");
}

bool Rehearsal::RaisesQueueLimit(const proto::TopologyCommand::SetLimit& limit) const {
  const catalog::Vhost* vhost = copy_.FindVhost(limit.vhost());
  if (vhost == nullptr || !vhost->limits.max_queues) return false;
  return limit.value() < 0 || std::cmp_greater(limit.value(), *vhost->limits.max_queues);
}

proto::QueueAddress Rehearsal::NewAddress() {
  return catalog::ToProto(QueueRef{kImaginaryShard, QueueId(++addresses_)});
}

}  // namespace quorate::management
