#include "broker/cluster/shard/outbox_router.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/log.h"
#include "broker/routing/envelope.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr size_t kReadBytes = size_t{1} << 20;
constexpr size_t kMostPropertyBytes = size_t{8} << 20;
constexpr size_t kMostCopiesInCycles = 100'000;

// Among queues that all dead-letter to each other, a message visits them in every order. One that
// has been through `visited` of them, and has `ahead` left, is about to become one of
// (ahead + visited - 1) * ... * ahead copies.
bool MultipliesTooFar(size_t visited, size_t ahead) {
  size_t copies = 1;
  for (size_t i = 0; i < visited && copies <= kMostCopiesInCycles; ++i) copies *= ahead + i;
  return ahead > 1 && copies > kMostCopiesInCycles;
}

}  // namespace

absl::StatusOr<std::vector<queue::OutboxMessage>> ReadOutboxRecords(
    const storage::DiskView& view, GroupId shard, std::vector<queue::OutboxMessage> messages) {
  // Delayed messages leave in the order of their times, which need not be that of their ids.
  absl::btree_map<std::pair<LaneId, uint64_t>, SharedBytes*> lacking;
  for (queue::OutboxMessage& message : messages) {
    if (message.record.empty()) lacking[{message.lane, message.id}] = &message.record;
  }
  size_t bytes = 0;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    if (!message->record.empty()) continue;
    if (bytes >= kReadBytes) {
      messages.erase(message, messages.end());
      break;
    }
    const absl::StatusOr<std::vector<StoredMessage>> segment = storage::ReadMessages(
        view, shard, message->lane, {message->id, std::numeric_limits<uint64_t>::max()},
        /*about_bytes=*/1);
    if (!segment.ok()) return segment.status();
    if (segment->empty() || segment->front().meta.id != message->id) {
      return absl::DataLossError(
          Text("message ", message->id, " of queue ", message->lane.queue, " is missing"));
    }
    for (auto wanted = lacking.find({message->lane, message->id});
         const StoredMessage& stored : *segment) {
      if (wanted == lacking.end()) break;
      if (wanted->first != std::pair(message->lane, stored.meta.id)) continue;
      // A copy, so that a small record does not keep its whole segment in memory.
      *wanted->second = SharedBytes(std::string(stored.record.view()));
      bytes += stored.record.size();
      wanted = lacking.erase(wanted);
    }
  }
  return messages;
}

std::span<const QueueRef> OutboxRouter::Route(QueueId source,
                                              const proto::QueueConfig::Route& route,
                                              const queue::OutboxMessage& message) {
  const catalog::Topology& topology = context_.catalog.topology();
  republication_.Prepare(route, message.record.view(), {message.reason, message.time},
                         message.annotations);
  targets_.clear();
  callers_.clear();
  // Each death adds to a letter's history, until no link between nodes would carry it.
  const bool is_too_large = republication_.record().properties.size() > kMostPropertyBytes;
  excess_ = is_too_large ? Excess::kProperties : Excess::kNone;
  steps_ = is_too_large ? routing::kMostSteps : 0;
  if (is_too_large) return {};
  if (republication_.reason() == message::OutboxReason::kDue) {
    if (topology.FindDelayedExchange({shard_, source}) == nullptr) return {};
    const std::span<const QueueRef> due = topology.RouteDue({shard_, source}, Envelope(), scratch_);
    NoteWalk();
    return due;
  }
  if (republication_.reason() != message::OutboxReason::kReplayed &&
      message.destination == nullptr) {
    RouteDeadLetter(route);
    return targets_;
  }
  const std::string_view name =
      message.destination != nullptr ? *message.destination : republication_.destination();
  if (const catalog::Queue* target = topology.FindQueue(route.virtual_host(), name))
    targets_.push_back(target->ref);
  return targets_;
}

void OutboxRouter::RouteDeadLetter(const proto::QueueConfig::Route& route) {
  const catalog::Topology& topology = context_.catalog.topology();
  const catalog::Exchange* exchange = topology.FindExchange(route.virtual_host(), route.exchange());
  if (exchange == nullptr) return;
  size_t visited = 0;
  size_t ahead = 0;
  for (const QueueRef target : topology.Route(*exchange, Envelope(), scratch_)) {
    const catalog::Queue& found = *topology.FindQueue(target);
    if (republication_.history().WouldCycle(found.name)) {
      ++visited;
      continue;
    }
    if (found.has_dead_letter_exchange()) ++ahead;
    // A queue to which it returns, now or after a delay, would take it for a duplicate of itself.
    if (found.hidden() || republication_.history().HasDiedIn(found.name)) {
      republication_.record().deduplication_id.reset();
    }
    targets_.push_back(target);
  }
  NoteWalk();
  if (!MultipliesTooFar(visited, ahead)) return;
  excess_ = Excess::kCopies;
  targets_.clear();
  callers_.clear();
}

std::string OutboxRouter::DescribeExcess() const {
  if (excess_ == Excess::kProperties) {
    return Text("whose properties have grown beyond ", kMostPropertyBytes, " bytes");
  }
  if (excess_ == Excess::kCopies) {
    return Text("that would become more than ", kMostCopiesInCycles,
                " copies in queues that dead-letter to each other, until their routes change");
  }
  return Text("that takes more than ", routing::kMostSteps,
              " steps to route, until the bindings change");
}

void OutboxRouter::NoteWalk() {
  steps_ = scratch_.steps();
  if (steps_ > routing::kMostSteps) excess_ = Excess::kSteps;
  if (!scratch_.reached_default_exchange()) return;
  callers_ = routing::ReplyAddressesOf(Envelope());
  callers_.resize(std::min(callers_.size(), routing::kMostReplyAddresses));
}

routing::Envelope OutboxRouter::Envelope() {
  const message::Record& record = republication_.record();
  return {.routing_key = record.routing_key,
          .extra_keys = republication_.extra_keys(),
          .properties = record.properties,
          .delayed = record.delay > Duration(0),
          .unconverted = record.is_amqp091() ? nullptr : &record,
          .mqtt = record.mqtt};
}

}  // namespace quorate::cluster
