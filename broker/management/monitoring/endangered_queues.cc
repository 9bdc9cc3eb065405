#include "broker/management/monitoring/endangered_queues.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "broker/catalog/topology/topology_records.h"
#include "broker/management/monitoring/cluster_view.h"
#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

using catalog::PolicyKind;

constexpr size_t kMaxEndangeredQueues = 1000;

// The limits under which a queue lets go of messages, by policy key.
std::map<std::string_view, uint64_t> LossLimitsOf(const proto::QueueConfig& config) {
  std::map<std::string_view, uint64_t> limits;
  if (config.overflow() == proto::QueueConfig::DROP_HEAD) {
    if (config.has_max_length()) limits["max-length"] = config.max_length();
    if (config.has_max_length_bytes()) limits["max-length-bytes"] = config.max_length_bytes();
  }
  if (config.has_message_ttl_ms()) limits["message-ttl"] = config.message_ttl_ms();
  if (config.has_expires_ms()) limits["expires"] = config.expires_ms();
  if (config.has_delivery_limit()) limits["delivery-limit"] = config.delivery_limit();
  const proto::QueueConfig::Stream& stream = config.stream();
  if (stream.has_max_bytes()) limits["max-length-bytes"] = stream.max_bytes();
  if (stream.has_max_age_ms()) limits["max-age"] = stream.max_age_ms();
  return limits;
}

proto::QueueConfig ConfigIfDeclaredNow(const catalog::Topology& topology,
                                       const catalog::Queue& queue) {
  proto::TopologyCommand declaration;
  *declaration.mutable_declare_queue() = catalog::DefinitionOf(queue);
  declaration.mutable_declare_queue()->clear_policies();
  catalog::PolicyChoice choice = topology.ChoosePolicies(declaration);
  while (!choice.finished()) choice.Step();
  *declaration.mutable_chosen_policies() = choice.chosen();
  return topology.ConfigOf(declaration);
}

struct Danger {
  const EndangeredQueue* queue = nullptr;
  // Absent if no replica answered.
  std::optional<uint64_t> messages;
  std::optional<uint64_t> dropped;
};

// For a limit on bytes, it takes the messages to be of one size.
Danger Assess(const EndangeredQueue& queue, const proto::QueueFigures* figures) {
  if (figures == nullptr) return {&queue};
  const uint64_t ready = CountOf(figures->figures(), Figures::READY);
  const uint64_t bytes = CountOf(figures->figures(), Figures::READY_BYTES);
  uint64_t kept = ready;
  if (const auto max = queue.limits.find("max-length"); max != queue.limits.end()) {
    kept = std::min(kept, max->second);
  }
  if (const auto max = queue.limits.find("max-length-bytes");
      max != queue.limits.end() && max->second < bytes && ready > 0) {
    kept = std::min(kept, max->second / ((bytes + ready - 1) / ready));
  }
  return {&queue, ready, ready - kept};
}

}  // namespace

proto::TopologyResult PolicyTrial::Apply(catalog::Topology& copy,
                                         const proto::TopologyCommand& command) {
  proto::TopologyResult result = copy.Preview(command);
  if (!result.changed()) return result;
  // An earlier version would change the queues at once.
  const uint32_t version = copy.version();
  copy.set_version(std::max(version, catalog::kSlicedVersion));
  size_t removals_left = SIZE_MAX;
  result = copy.Apply(command, removals_left);
  copy.set_version(version);

  const proto::PolicyDefinition& changed =
      command.has_put_policy() ? command.put_policy() : command.delete_policy();
  proto::PolicyAssignments none;
  none.set_vhost(changed.vhost());
  none.set_revision(copy.PolicyRevisionOf(changed.vhost()));
  none.set_completes(none.revision());
  copy.Assign(none);

  const auto kind = changed.is_operator() ? PolicyKind::kOperator : PolicyKind::kUser;
  Changes& changes = changes_[changed.vhost()];
  changes.names.emplace(kind, changed.name());
  if (const catalog::Policy* policy = copy.FindPolicy(kind, changed.vhost(), changed.name())) {
    changes.patterns.push_back(policy->pattern);
  }
  return result;
}

bool PolicyTrial::MayAffect(const Changes& changes, const catalog::Queue& queue) {
  return changes.names.contains({PolicyKind::kUser, queue.policies().policy}) ||
         changes.names.contains({PolicyKind::kOperator, queue.policies().operator_policy}) ||
         std::ranges::any_of(changes.patterns, [&](const auth::Pattern& pattern) {
           return pattern.Matches(queue.name);
         });
}

bool PolicyTrial::Step(const catalog::Topology& copy, std::vector<EndangeredQueue>& found) {
  if (changes_.empty()) return false;
  const auto& [vhost, changes] = *changes_.begin();
  if (!queues_) {
    queues_ = copy.Queues(vhost);
    std::ranges::reverse(*queues_);
  }
  if (queues_->empty()) {
    queues_.reset();
    changes_.erase(changes_.begin());
    return true;
  }
  const catalog::Queue& queue = *queues_->back();
  queues_->pop_back();
  if (!MayAffect(changes, queue)) return true;
  auto limits = LossLimitsOf(ConfigIfDeclaredNow(copy, queue));
  for (const auto& [key, value] : LossLimitsOf(copy.ConfigOf(queue))) {
    if (limits.contains(key) && limits[key] >= value) limits.erase(key);
  }
  if (!limits.empty()) found.push_back({queue.ref, vhost, queue.name, std::move(limits)});
  return true;
}

proto::SurveyQuestion QuestionAbout(std::span<const EndangeredQueue> queues) {
  proto::SurveyQuestion question;
  question.set_queues(proto::SurveyQuestion::LISTED);
  for (const EndangeredQueue& queue : queues) *question.add_listed() = catalog::ToProto(queue.ref);
  return question;
}

void WriteEndangeredQueues(JsonWriter& out, std::span<const EndangeredQueue> queues,
                           const ClusterView& view) {
  std::vector<Danger> dangers;
  dangers.reserve(queues.size());
  for (const EndangeredQueue& queue : queues) {
    dangers.push_back(Assess(queue, view.FindQueue(queue.ref)));
  }
  std::ranges::stable_sort(dangers, std::greater(), [](const Danger& danger) {
    return std::pair(danger.dropped.value_or(UINT64_MAX), danger.messages.value_or(0));
  });
  dangers.resize(std::min(dangers.size(), kMaxEndangeredQueues));
  out.ArrayMember("endangered_queues", [&] {
    for (const Danger& danger : dangers) {
      out.Value([&] {
        out.Member("vhost", danger.queue->vhost);
        out.Member("name", danger.queue->name);
        out.Member("limits", [&] {
          for (const auto& limit : danger.queue->limits) out.Member(limit.first, limit.second);
        });
        out.Member("messages", danger.messages);
        out.Member("dropped", danger.dropped);
      });
    }
  });
}

}  // namespace quorate::management
