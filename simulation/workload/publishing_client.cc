#include "simulation/workload/publishing_client.h"

#include <algorithm>
#include <string>

#include "broker/queue/shard_types.h"
#include "simulation/machine.h"

namespace quorate::simulation {
namespace {

using Entrance = QueueSpec::Entrance;

constexpr size_t kMostUnconfirmed = 40;
constexpr size_t kHugeBody = size_t{1200} << 10;
constexpr uint64_t kHashedKeys = 8;
// The property flags of a message without properties.
constexpr std::string_view kNoProperties("\0\0", 2);

}  // namespace

PublishingClient::PublishingClient(Stage& stage, Frontend& frontend, const QueueSpec& spec,
                                   uint64_t bursts)
    : Client(stage, frontend, Role::kPublisher, stage.scenario.time_between_publishes),
      spec_(spec),
      bursts_left_(bursts) {}

void PublishingClient::Step() {
  if (!Prepare(spec_) || !gateway_.alarm().empty() || unconfirmed_.size() > kMostUnconfirmed)
    return;
  if (--bursts_left_ == 0) RequestClose();
  const uint64_t count = world_.OneIn(4) ? 1 + world_.Below(12) : 1;
  const auto publish = [&](uint64_t transaction) {
    for (uint64_t i = 0; i < count; ++i) PublishOne(transaction);
  };
  // A transaction is atomic only within a shard.
  const bool may_spread =
      spec_.entrance == Entrance::kCopied || spec_.entrance == Entrance::kHashed;
  const bool may_split = spec_.refuses && gateway_.version() < queue::kSafeMovesVersion;
  if (count > 1 && !may_spread && !may_split && !spec_.deduplicates && world_.OneIn(3)) {
    world_.Count("transactions");
    gateway_.Atomically([&] { publish(++stage_.last_number); });
  } else {
    publish(0);
  }
}

void PublishingClient::PublishOne(uint64_t transaction) {
  Ledger::Publication publication{.publisher = number_,
                                  .priority = static_cast<uint8_t>(world_.Below(5)),
                                  .transaction = transaction,
                                  .body_size = world_.Below(stage_.scenario.largest_body)};
  if (stage_.scenario.has_huge_bodies && world_.OneIn(25))
    publication.body_size = world_.Below(kHugeBody);
  if (spec_.entrance == Entrance::kDelayed) {
    publication.delay = std::chrono::ceil<Duration>(world_.AnyScale(1ms, 3s));
  }
  if (spec_.ttl > 0ms && world_.OneIn(3)) publication.ttl = Duration(world_.Below(500));

  const bool is_direct =
      spec_.entrance == Entrance::kFanout && (transaction != 0 || !world_.OneIn(3));
  const std::string exchange = is_direct ? "" : spec_.exchange();
  const std::string key =
      spec_.entrance == Entrance::kHashed ? Text(world_.Below(kHashedKeys)) : spec_.name();
  const std::span<const QueueRef> routed = Route(exchange, key);
  if (routed.empty()) {
    if (spec_.lasting) world_.Fail("nothing is routed to ", spec_.name(), " after its declaration");
    RequestClose();
    return;
  }

  std::optional<MessageId> id;
  if (spec_.deduplicates && !spec_.is_forgetful && world_.OneIn(3)) {
    id = stage_.ledger.PickForRepeat(routed.front());
  }
  if (!id) id = stage_.ledger.OnPublished(publication, DestinationsOf(routed));
  const std::string body = stage_.ledger.BodyOf(*id);
  const std::string name = Text(*id);
  const queue::Record record{.exchange = exchange,
                             .routing_key = key,
                             .properties = kNoProperties,
                             .body = body,
                             .priority = publication.priority,
                             .ttl = publication.ttl,
                             .delay = publication.delay,
                             .deduplication_id = spec_.deduplicates
                                                     ? std::optional<std::string_view>(name)
                                                     : std::nullopt};
  const cluster::Gateway::Receipt receipt =
      gateway_.Publish(routed, record, {shared_from_this(), this}, ++last_tag_);
  LogDebug("client ", number_, " publishes message ", *id, " to ", spec_.name(), " in group ",
           routed.front().shard);
  for (const QueueRef queue : routed) NoteUseOf(queue.shard);
  const auto local = std::ranges::find_if(routed, IsLocalShard, &QueueRef::shard);
  const GroupId local_shard = local == routed.end() ? GroupId() : local->shard;
  unconfirmed_[last_tag_] = {.id = *id,
                             .shards = receipt.shards,
                             .sent_at = world_.now(),
                             .tolerable_pause = frontend_.machine().tolerable_pause,
                             .local_shard = local_shard,
                             .was_dead = local_shard && !stage_.is_running(OwnerOf(local_shard))};
}

std::span<const QueueRef> PublishingClient::Route(const std::string& exchange,
                                                  const std::string& key) {
  const catalog::Topology& topology = gateway_.topology();
  const catalog::Exchange* found = topology.FindExchange(kVhost, exchange);
  if (found == nullptr) world_.Fail("the exchange ", exchange, " has vanished");
  std::vector<std::string_view> copies;
  if (spec_.entrance == Entrance::kCopied) copies.push_back(spec_.partner->name());
  const std::span<const QueueRef> routed = topology.Route(
      *found, {key, copies, kNoProperties, /*delayed=*/spec_.entrance == Entrance::kDelayed},
      scratch_);
  if (!copies.empty() && routed.size() != 2) world_.Fail("a blind copy was not routed");
  if (spec_.entrance == Entrance::kHashed && !routed.empty()) {
    const std::string& queue = topology.FindQueue(routed.front())->name;
    if (routed.size() > 1 || stage_.hashed_keys.try_emplace(key, queue).first->second != queue) {
      world_.Fail("the key ", key, " was hashed to two queues");
    }
  }
  return routed;
}

std::vector<Ledger::Destination> PublishingClient::DestinationsOf(
    std::span<const QueueRef> routed) const {
  const catalog::Topology& topology = gateway_.topology();
  const auto find = [&](const QueueSpec& spec) {
    const catalog::Queue* queue = topology.FindQueue(kVhost, spec.name());
    if (queue == nullptr) world_.Fail("the queue ", spec.name(), " has vanished");
    return queue->ref;
  };
  std::vector<Ledger::Destination> destinations;
  for (const QueueRef ref : routed) {
    const catalog::Queue& queue = *topology.FindQueue(ref);
    const QueueSpec& spec =
        queue.hidden() ? spec_ : *std::ranges::find(stage_.queues, queue.name, &QueueSpec::name);
    destinations.push_back(
        {find(spec), &spec, spec.dead_letter_queue ? find(*spec.dead_letter_queue) : QueueRef()});
  }
  return destinations;
}

void PublishingClient::OnApplied(uint64_t first_tag, uint32_t count, size_t /*bytes*/,
                                 bool refused) {
  if (!connected()) return;
  for (uint64_t tag = first_tag; tag < first_tag + count; ++tag) {
    const auto entry = unconfirmed_.find(tag);
    if (entry == unconfirmed_.end()) world_.Fail("client ", number_, " got a stray confirm");
    Unconfirmed& message = entry->second;
    message.refused |= refused;
    if (--message.shards > 0) continue;
    if (!message.local_shard && frontend_.machine().spared_since <= message.sent_at &&
        world_.now() - message.sent_at >
            std::max(message.tolerable_pause, frontend_.machine().tolerable_pause)) {
      world_.Fail("a healthy node took ", (world_.now() - message.sent_at) / 1ms,
                  " ms to confirm message ", message.id);
    }
    LogDebug("message ", message.id, message.refused ? " is refused" : " is confirmed");
    if (message.was_dead && !message.refused)
      world_.Fail("message ", message.id, " was confirmed by a queue that had died with its node");
    // Its other queues have it all the same, and the one that died is owed nothing.
    const bool has_died =
        message.refused && message.local_shard && gateway_.HasEnded(message.local_shard);
    if (has_died) world_.Count("messages refused by a queue that died");
    stage_.ledger.OnConfirmed(message.id, message.refused && !has_died);
    unconfirmed_.erase(entry);
  }
}

}  // namespace quorate::simulation
