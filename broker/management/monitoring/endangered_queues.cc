#include "broker/management/monitoring/endangered_queues.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <utility>

#include "broker/management/monitoring/cluster_view.h"
#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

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
  return limits;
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

void FindEndangeredQueues(const catalog::Topology& before, const catalog::Topology& after,
                          std::string_view vhost, std::vector<EndangeredQueue>& found) {
  for (const catalog::Queue* was : before.Queues(vhost)) {
    const catalog::Queue* is = after.FindQueue(was->ref);
    if (is == nullptr || is->policies.definition == was->policies.definition) continue;
    auto limits = LossLimitsOf(after.ConfigOf(*is));
    for (const auto& [key, value] : LossLimitsOf(before.ConfigOf(*was))) {
      if (limits.contains(key) && limits[key] >= value) limits.erase(key);
    }
    if (limits.empty()) continue;
    found.push_back({was->ref, std::string(vhost), was->name, std::move(limits)});
  }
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
