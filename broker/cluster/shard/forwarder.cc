#include "broker/cluster/shard/forwarder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/replication/replica.h"
#include "broker/cluster/shard/outbox_router.h"
#include "broker/queue/shard/queue.h"

namespace quorate::cluster {
namespace {

// About this many messages are dealt with before the loop's other work has its turn.
constexpr size_t kStepMessages = 1024;
// For all outboxes together. It is several times what one may have in flight, so that a few which
// wait for a silent shard do not hold up the rest.
constexpr size_t kMostBytesInFlight = 8 * OutboxProgress::kWindowBytes;
// During a disk alarm. Moving on lets consumers end the alarm, but may also multiply messages, and
// the disk must not fill between two measurements.
constexpr size_t kMostBytesInAlarm = size_t{128} << 10;
constexpr size_t kMostReads = 2;
// With this many delayed messages due, it reads up to so many ahead, and as many bytes as so many
// checkpoints have. It keeps them for as long as it goes on using them.
constexpr size_t kManyDue = 2048;
constexpr size_t kMostReadAhead = 100'000;
constexpr size_t kReadAheadCheckpoints = 2;
constexpr Duration kReadAheadLife{5000};
constexpr size_t kRoutingStepsPerMessage = 128;
// For a message that has to wait in its outbox.
constexpr Duration kWaitPeriod{1000};

}  // namespace

Forwarder::Forwarder(LoopContext& context, LoopGateway& gateway, GroupId id, queue::Shard& shard)
    : context_(context),
      gateway_(gateway),
      id_(id),
      shard_(shard),
      router_(context, id),
      route_watch_(context, gateway, id, shard),
      pump_(context.loop, [this] { Pump(); }) {}

void Forwarder::Restart(bool leading) {
  lifetime_.Reset();
  sources_.clear();
  awake_.clear();
  bytes_in_flight_ = 0;
  reads_ = 0;
  ahead_ = {};
  leading_ = leading;
  sending_as_ = context_.standing.incarnation;
  route_watch_.Restart(leading);
  if (!leading) return;
  for (const QueueId queue : shard_.QueuesWithOutbox()) Watch(queue);
}

void Forwarder::OnApplied() {
  for (const QueueId queue : shard_.TakeGrownOutboxes()) {
    if (leading_) Watch(queue);
  }
  route_watch_.OnApplied();
}

void Forwarder::Tick() {
  if (sending_as_ != context_.standing.incarnation) Restart(leading_);
  // A source stays until its trim has been applied, or it would send those messages again.
  absl::erase_if(sources_, [this](const auto& entry) {
    const auto& [queue, source] = entry;
    return !source.awake && !source.reading && source.counted_bytes == 0 &&
           source.progress->idle() && shard_.ReadOutbox(queue, 0, 1).empty();
  });
  const auto ahead = sources_.find(ahead_.queue);
  if (ahead == sources_.end() ||
      (!ahead->second.reading && context_.loop.Now() - ahead_.used_at > kReadAheadLife)) {
    ahead_ = {};
  }
  // This ends the waits for a lease and for room in a full queue.
  for (const auto& [queue, source] : sources_) Wake(queue);
  route_watch_.Tick();
}

void Forwarder::Watch(QueueId queue) {
  std::unique_ptr<OutboxProgress>& progress = sources_[queue].progress;
  if (progress == nullptr) {
    progress = std::make_unique<OutboxProgress>([this, queue] { Wake(queue); });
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

bool Forwarder::HasRoomInFlight() const {
  const bool has_alarm = context_.standing.alarm.disk != DiskShortage::kNone;
  return bytes_in_flight_ < (has_alarm ? kMostBytesInAlarm : kMostBytesInFlight);
}

void Forwarder::Pump() {
  if (!MayRoute()) return;
  for (size_t work = 0; !awake_.empty(); ++work) {
    if (!HasRoomInFlight() || reads_ >= kMostReads) return;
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
  if (room == 0 || source.reading || context_.loop.Now() < source.waits_until) return 0;
  std::vector<queue::OutboxMessage> messages = shard_.ReadOutbox(queue, progress.next(), room);
  if (messages.empty()) return 0;
  if (messages.front().number != progress.next()) {
    // This is the first look at the outbox, or an earlier leader's trim has just arrived.
    if (!progress.idle()) return 0;
    progress.SkipTo(messages.front().number);
    source.trimmed_below = progress.floor();
  }
  if (queue == ahead_.queue) {
    ahead_.records.Fill(messages);
    ahead_.used_at = context_.loop.Now();
  }
  if (!messages.front().record.empty()) return Send(queue, source, messages);
  // After a refusal there is room for one, which is likely to be refused again.
  if (room == 1 || !ReadAhead(queue, source)) Read(queue, source, std::move(messages));
  return 0;
}

void Forwarder::Trim(QueueId queue, Source& source) {
  const uint64_t floor = source.progress->floor();
  if (std::exchange(source.trimmed_below, floor) == floor) return;
  const QueueRef self{id_, queue};
  size_t cost = 0;
  for (const OutboxProgress::Return& each : source.progress->TakeReturns()) {
    ByteReader reader(each.record.view());
    gateway_.Forward({&self, 1}, message::ReadRecord(reader), /*publisher=*/{}, each.number,
                     {.source = self, .number = each.number, .returns = true});
    cost += each.cost();
  }
  Gateway::ReplyCallback done;
  if (cost > 0) {
    done = source.progress->lifetime().Guard(
        [progress = source.progress.get(), cost](const proto::ShardReply& /*reply*/) {
          progress->OnReturned(cost);
        });
  }
  proto::ShardCommand command;
  command.mutable_trim_outbox()->set_queue(queue.value());
  command.mutable_trim_outbox()->set_through(floor - 1);
  gateway_.CallShard(id_, std::move(command), std::move(done));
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

bool Forwarder::ReadAhead(QueueId queue, Source& source) {
  const uint64_t next = source.progress->next();
  const queue::Queue* found = shard_.FindQueue(queue);
  if (found == nullptr || !found->config().holds_delayed() || found->outbox_size() < kManyDue ||
      (ahead_.queue && (ahead_.queue != queue || next < ahead_.until))) {
    return false;
  }
  const queue::QueueCounts counts = found->Counts();
  const size_t bytes = kReadAheadCheckpoints * context_.node.options.checkpoint_bytes;
  const size_t record_size = 1 + (found->StoredBytes() / (counts.delayed + counts.outbox));
  std::vector<uint64_t> ids =
      shard_.DueIds(queue, next, std::min(bytes / record_size, kMostReadAhead));
  if (ids.size() < kManyDue) return false;

  ahead_ = {.queue = queue, .until = next + ids.size()};
  source.reading = true;
  ++reads_;
  context_.Read(
      lifetime_,
      [id = id_, queue, ids = std::move(ids), bytes](const storage::DiskView& view) mutable {
        return DueRecords::Read(view, id, {queue, 0}, std::move(ids), 2 * bytes);
      },
      [this, queue](absl::StatusOr<DueRecords> records) {
        if (!records.ok()) return context_.FailStorage(id_, records.status());
        --reads_;
        sources_.at(queue).reading = false;
        ahead_.records = *std::move(records);
        ahead_.used_at = context_.loop.Now();
        Wake(queue);
      });
  return true;
}

size_t Forwarder::Send(QueueId queue, Source& source,
                       std::span<const queue::OutboxMessage> messages) {
  const proto::QueueConfig* config = shard_.Config(queue);
  if (config == nullptr) return 0;
  OutboxProgress& progress = *source.progress;
  const Instant now = context_.loop.Now();
  // Disaster recovery can take an outbox back to numbers that its targets have had. It also gives
  // the cluster a new id, which makes this a new source to them. KeepForwardMarks() undoes that.
  const GroupId shard_name(id_.value() ^ context_.node.cluster);
  // The same floor throughout lets the messages share one command.
  queue::ForwardMark mark{.source = {shard_name, queue},
                          .floor = progress.floor_for_targets(),
                          .needs_targets = gateway_.version() >= queue::kSafeMovesVersion};
  size_t work = 0;
  for (const queue::OutboxMessage& message : messages) {
    if (message.record.empty() || progress.Room(now) == 0 || message.number != progress.next() ||
        work >= kStepMessages || !HasRoomInFlight()) {
      break;
    }
    mark.number = message.number;
    const bool is_sent = Dispatch(queue, source, *config, message, mark);
    work += 1 + (router_.steps() / kRoutingStepsPerMessage);
    CountBytes(source);
    if (is_sent) continue;
    source.waits_until = now + kWaitPeriod;
    break;
  }
  Wake(queue);
  return work;
}

bool Forwarder::Dispatch(QueueId queue, Source& source, const proto::QueueConfig& config,
                         const queue::OutboxMessage& message, const queue::ForwardMark& mark) {
  std::span<const QueueRef> targets = router_.Route(queue, config.route(), message);
  message::Republication& republication = router_.republication();
  const bool is_damaged = !republication.damage().empty();
  if (is_damaged && !std::exchange(source.reported_damage, true)) {
    LogWarning("message ", message.id, " of queue ", queue, " in ", catalog::NameOf(id_),
               " cannot be read, and is passed on as bytes: ", republication.damage());
  }
  const bool is_costly = router_.was_too_costly();
  if (is_costly) ReportCost(queue, source, config);
  const bool has_replied = Reply(source, message.number);
  // One that goes nowhere only makes room.
  const bool may_store = MayStore(config);
  const QueueRef self{id_, queue};
  if (targets.empty() && !has_replied && shard_.Contains(queue)) {
    const bool is_replayed = message.reason == message::OutboxReason::kReplayed ||
                             message.reason == message::OutboxReason::kMoved;
    const bool may_return = gateway_.version() >= queue::kSafeMovesVersion;
    if (config.keeps_dead_letters() || message.reason == message::OutboxReason::kKept ||
        (may_return && (is_replayed || is_damaged || is_costly))) {
      if (!may_store) return false;
      std::string record;
      message::AppendRecord(republication.returned(), record);
      source.progress->OnStranded(SharedBytes(std::move(record)));
      return true;
    }
    // Until every member understands a return, it is enqueued there like any other.
    if (is_replayed) targets = {&self, 1};
  }
  if (is_costly || (!may_store && !targets.empty())) return false;
  source.progress->OnSent(gateway_.Forward(targets, republication.record(), source.progress->ref(),
                                           message.number, mark));
  return true;
}

bool Forwarder::MayStore(const proto::QueueConfig& config) const {
  return context_.standing.alarm.disk < DiskShortage::kSevere &&
         !context_.overflowing_vhosts.contains(config.route().virtual_host());
}

void Forwarder::ReportCost(QueueId queue, Source& source, const proto::QueueConfig& config) {
  if (std::exchange(source.reported_cost, true)) return;
  const catalog::Exchange* delayed = context_.catalog.topology().FindDelayedExchange({id_, queue});
  const proto::QueueConfig::Route& route = config.route();
  const auto holder = delayed != nullptr
                          ? catalog::Resource::OfExchange(delayed->vhost, delayed->name)
                          : catalog::Resource::OfQueue(route.virtual_host(), route.queue());
  LogWarning(holder.ToText(), " keeps a message ", router_.DescribeExcess());
}

bool Forwarder::Reply(Source& source, uint64_t number) {
  if (router_.callers().empty()) return false;
  if (number <= source.replied_through) return true;
  bool sent = false;
  for (const std::string_view caller : router_.callers()) {
    sent = gateway_.SendReply(caller, router_.republication().record()) || sent;
  }
  if (sent) source.replied_through = number;
  return sent;
}

void Forwarder::CountBytes(Source& source) {
  bytes_in_flight_ -= std::exchange(source.counted_bytes, source.progress->bytes_in_flight());
  bytes_in_flight_ += source.counted_bytes;
}

}  // namespace quorate::cluster
