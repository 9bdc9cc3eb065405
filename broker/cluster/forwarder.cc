#include "broker/cluster/forwarder.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/cluster/outbox_records.h"
#include "broker/cluster/replica.h"

namespace quorate::cluster {
namespace {

// About this many messages are dealt with before the loop's other work has its turn.
constexpr size_t kStepMessages = 1024;
// For all outboxes together. It is several times what one may have in flight, so that a few which
// wait for a silent shard do not hold up the rest.
constexpr size_t kMostBytesInFlight = 8 * OutboxProgress::kWindowBytes;
constexpr size_t kMostReads = 2;

}  // namespace

Forwarder::Forwarder(Context& context, StreamGateway& gateway, GroupId id, queue::Shard& shard)
    : context_(context), gateway_(gateway), id_(id), shard_(shard), pump_(context.loop, [this] {
        Pump();
      }) {}

void Forwarder::Restart(bool leading) {
  lifetime_.Reset();
  sources_.clear();
  awake_.clear();
  bytes_in_flight_ = 0;
  reads_ = 0;
  leading_ = leading;
  sending_as_ = context_.standing.incarnation;
  if (!leading) return;
  for (const QueueId queue : shard_.QueuesWithOutbox()) Watch(queue);
}

void Forwarder::OnApplied() {
  for (const QueueId queue : shard_.TakeGrownOutboxes()) {
    if (leading_) Watch(queue);
  }
}

void Forwarder::Tick() {
  if (sending_as_ != context_.standing.incarnation) Restart(leading_);
  // A source stays until its trim has been applied, or it would send those messages again.
  absl::erase_if(sources_, [this](const auto& entry) {
    const auto& [queue, source] = entry;
    return !source.awake && !source.reading && source.counted_bytes == 0 &&
           source.progress->idle() && shard_.ReadOutbox(queue, 0, 1).empty();
  });
  // This ends the waits for a lease and for room in a full queue.
  for (const auto& [queue, source] : sources_) Wake(queue);
}

void Forwarder::Watch(QueueId queue) {
  std::shared_ptr<OutboxProgress>& progress = sources_[queue].progress;
  if (progress == nullptr) {
    progress = std::make_shared<OutboxProgress>(lifetime_.Guard([this, queue] { Wake(queue); }));
  }
  Wake(queue);
}

void Forwarder::Wake(QueueId queue) {
  Source& source = sources_.at(queue);
  CountBytes(source);
  if (!std::exchange(source.awake, true)) awake_.push_back(queue);
  pump_.Schedule();
}

// Without a lease the catalog may be stale, and a message that it routes nowhere is gone for good.
// Until the entries of earlier terms are applied, an outbox may still show messages that have left,
// which after a disaster recovery their targets would take again.
bool Forwarder::MayRoute() const {
  const Replica* replica = context_.groups.at(id_)->replica();
  return gateway_.serving() && sending_as_ == context_.standing.incarnation &&
         (replica == nullptr || replica->raft().TermAt(replica->applied()) == replica->term());
}

void Forwarder::Pump() {
  if (!MayRoute()) return;
  for (size_t work = 0; !awake_.empty(); ++work) {
    if (bytes_in_flight_ >= kMostBytesInFlight || reads_ >= kMostReads) return;
    if (work >= kStepMessages) {
      pump_.Schedule();
      return;
    }
    const QueueId queue = awake_.front();
    awake_.pop_front();
    Source& source = sources_.at(queue);
    source.awake = false;
    work += Serve(queue, source);
  }
}

size_t Forwarder::Serve(QueueId queue, Source& source) {
  Trim(queue, source);
  OutboxProgress& progress = *source.progress;
  const size_t room = std::min(progress.Room(context_.loop.Now()), kStepMessages);
  if (room == 0 || source.reading) return 0;
  std::vector<queue::OutboxMessage> messages = shard_.ReadOutbox(queue, progress.next(), room);
  if (messages.empty()) return 0;
  if (messages.front().number != progress.next()) {
    // This is the first look at the outbox, or an earlier leader's trim has just arrived.
    if (!progress.idle()) return 0;
    progress.SkipTo(messages.front().number);
    source.trimmed_below = progress.floor();
  }
  if (!messages.front().record.empty()) return Send(queue, source, messages);
  Read(queue, source, std::move(messages));
  return 0;
}

void Forwarder::Trim(QueueId queue, Source& source) {
  const uint64_t floor = source.progress->floor();
  if (std::exchange(source.trimmed_below, floor) == floor) return;
  proto::ShardCommand command;
  command.mutable_trim_outbox()->set_queue(queue.value());
  command.mutable_trim_outbox()->set_through(floor - 1);
  gateway_.Call(id_, std::move(command), nullptr);
}

void Forwarder::Read(QueueId queue, Source& source, std::vector<queue::OutboxMessage> messages) {
  source.reading = true;
  ++reads_;
  context_.Read(
      lifetime_,
      [id = id_, messages = std::move(messages)](const storage::DiskView& view) mutable {
        return ReadOutboxRecords(view, id, std::move(messages));
      },
      [this, queue](const absl::StatusOr<std::vector<queue::OutboxMessage>>& read) {
        if (!read.ok()) {
          context_.FailStorage(id_, read.status());
          return;
        }
        --reads_;
        Source& reader = sources_.at(queue);
        reader.reading = false;
        if (MayRoute()) Send(queue, reader, *read);
        Wake(queue);
      });
}

size_t Forwarder::Send(QueueId queue, Source& source,
                       std::span<const queue::OutboxMessage> messages) {
  const proto::QueueConfig* config = shard_.Config(queue);
  if (config == nullptr) return 0;
  OutboxProgress& progress = *source.progress;
  const Instant now = context_.loop.Now();
  // Disaster recovery can take an outbox back to numbers that its targets have had. It also gives
  // the cluster a new id, which makes this a new source to them.
  const GroupId shard_name(id_.value() ^ context_.site.cluster);
  // The same floor throughout lets the messages share one command.
  queue::ForwardMark mark{.source = {shard_name, queue}, .floor = progress.floor()};
  size_t count = 0;
  for (const queue::OutboxMessage& message : messages) {
    if (message.record.empty() || progress.Room(now) == 0 || message.number != progress.next()) {
      break;
    }
    if (const absl::Status status = departure_.Prepare(config->route(), message); !status.ok()) {
      context_.FailStorage(id_, absl::DataLossError(Text("message ", message.id, " of queue ",
                                                         queue, ": ", status.message())));
      return count;
    }
    std::span<const QueueRef> targets;
    if (message.reason == queue::OutboxReason::kDue) {
      targets = RouteDue(queue);
    } else if (message.reason == queue::OutboxReason::kReplayed) {
      targets = RouteReplayed(queue, config->route());
    } else {
      targets = RouteDeadLetter(config->route());
    }
    mark.number = message.number;
    progress.OnSent(
        gateway_.Forward(targets, departure_.record(), source.progress, message.number, mark));
    ++count;
  }
  Wake(queue);
  return count;
}

std::span<const QueueRef> Forwarder::RouteDue(QueueId queue) {
  return context_.catalog.topology().RouteDue({id_, queue}, Envelope(), scratch_);
}

std::span<const QueueRef> Forwarder::RouteDeadLetter(const proto::QueueConfig::Route& route) {
  const catalog::Topology& topology = context_.catalog.topology();
  const catalog::Exchange* exchange = topology.FindExchange(route.virtual_host(), route.exchange());
  if (exchange == nullptr) return {};
  targets_.clear();
  for (const QueueRef target : topology.Route(*exchange, Envelope(), scratch_)) {
    const catalog::Queue& found = *topology.FindQueue(target);
    if (departure_.history().WouldCycle(found.name)) continue;
    // A queue to which it returns, now or after a delay, would take it for a duplicate of itself.
    if (found.hidden() || departure_.history().HasDiedIn(found.name)) {
      departure_.record().deduplication_id.reset();
    }
    targets_.push_back(target);
  }
  return targets_;
}

// If its queue has been deleted since the replay was asked for, it goes back where it came from.
std::span<const QueueRef> Forwarder::RouteReplayed(QueueId queue,
                                                   const proto::QueueConfig::Route& route) {
  const catalog::Queue* target =
      context_.catalog.topology().FindQueue(route.virtual_host(), departure_.destination());
  targets_.assign(1, target != nullptr ? target->ref : QueueRef{id_, queue});
  return targets_;
}

routing::Envelope Forwarder::Envelope() {
  const queue::Record& record = departure_.record();
  return {.routing_key = record.routing_key,
          .extra_keys = departure_.extra_keys(),
          .properties = record.properties,
          .delayed = record.delay > Duration(0)};
}

void Forwarder::CountBytes(Source& source) {
  bytes_in_flight_ -= std::exchange(source.counted_bytes, source.progress->bytes_in_flight());
  bytes_in_flight_ += source.counted_bytes;
}

}  // namespace quorate::cluster
