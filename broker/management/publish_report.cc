#include "broker/management/publish_report.h"

#include <cstddef>
#include <utility>

#include "broker/queue/length_limit.h"

namespace quorate::management {
namespace {

bool OnlyPassesThrough(const proto::QueueConfig& config, const queue::Record& record) {
  return record.ttl == Duration(0) ||
         (config.has_message_ttl_ms() && config.message_ttl_ms() == 0) ||
         queue::MustDropHead(config, {.messages = 1, .body_bytes = record.body.size()});
}

}  // namespace

PublishReport::PublishReport(const catalog::Topology& topology, std::span<const QueueRef> queues,
                             const queue::Record& record, bool replied)
    : otherwise_(replied ? "it went to a direct reply address, and to no queue"
                         : "no queue took it") {
  for (const QueueRef ref : queues) {
    const catalog::Queue* queue = topology.FindQueue(ref);
    if (queue == nullptr) continue;
    const proto::QueueConfig config = topology.ConfigOf(*queue);
    if (config.holds_delayed()) {
      otherwise_ = "no queue has it yet: it waits in a delayed exchange, which routes it when due";
    } else if (OnlyPassesThrough(config, record)) {
      otherwise_ =
          "no queue keeps it: for a TTL of 0 or a length limit it was dropped or dead-lettered, "
          "unless a consumer took it at once";
    } else if (config.deduplicate() && record.deduplication_id) {
      candidates_.push_back({.queue = ref, .may_be_duplicate = true});
    } else {
      candidates_ = {{.queue = ref}};
      return;
    }
  }
}

void PublishReport::CountArrivals(cluster::Gateway& gateway) {
  for (size_t i = 0; i < candidates_.size(); ++i) {
    proto::ShardCommand command;
    command.mutable_inspect_queue()->set_queue(candidates_[i].queue.id.value());
    command.mutable_inspect_queue()->set_count_arrivals(true);
    gateway.Call(candidates_[i].queue.shard, std::move(command),
                 [self = shared_from_this(), i](const proto::ShardReply& reply) {
                   Candidate& candidate = self->candidates_[i];
                   candidate.exists = reply.status() == proto::ShardReply::OK;
                   if (reply.has_arrivals()) candidate.arrivals.push_back(reply.arrivals());
                 });
  }
}

std::string_view PublishReport::WhyNotQueued() const {
  std::string_view why = otherwise_;
  for (const Candidate& candidate : candidates_) {
    if (!candidate.exists) continue;
    if (!candidate.may_be_duplicate) return "";
    if (candidate.arrivals.empty()) {
      why = "its queue may have dropped it as a duplicate";
    } else if (candidate.arrivals.front() == candidate.arrivals.back()) {
      why = "no queue took it: it was dropped as a duplicate";
    } else {
      return "";
    }
  }
  return why;
}

void PublishReport::Write(JsonWriter& out) const {
  const std::string_view why = WhyNotQueued();
  out.Member("queued", why.empty());
  out.Member("reason", why.empty() ? "a queue took it" : why);
}

}  // namespace quorate::management
