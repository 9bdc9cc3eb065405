#include "simulation/workload/publishing_client.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <utility>

#include "broker/message/conversion.h"
#include "broker/message/properties.h"
#include "broker/queue/model/shard_types.h"
#include "simulation/machine.h"

namespace quorate::simulation {
namespace {

using Entrance = QueueSpec::Entrance;

constexpr size_t kMostUnconfirmed = 40;
constexpr size_t kHugeBody = size_t{1200} << 10;
constexpr uint64_t kHashedKeys = 8;

// The result views `kept`.
message::Record AsSentInAmqp10(const message::Record& record, std::array<std::string, 2>& kept) {
  auto& [sections, properties] = kept;
  const std::string_view rest = message::BeginAmqp10(record, {}, sections);
  sections.append(rest);
  message::Record sent = message::RecordOfAmqp10(
      sections, message::amqp10::Sections::Split(sections).value_or(message::amqp10::Sections()),
      properties);
  sent.exchange = record.exchange;
  sent.routing_key = record.routing_key;
  return sent;
}

}  // namespace

PublishingClient::PublishingClient(Stage& stage, ClientHost& host, const QueueSpec& spec,
                                   uint64_t bursts, Role role)
    : Client(stage, host, role, stage.scenario.time_between_publishes),
      spec_(spec),
      bursts_left_(bursts) {}

void PublishingClient::Step() {
  if (!Prepare(spec_)) return;
  if (!std::exchange(has_mode_, true)) return ChooseMode();
  if (!uncommitted_.empty() && !world_.OneIn(3)) return EndTransaction();
  if (HoldsPublish() || unconfirmed_.size() > kMostUnconfirmed) return;
  if (bursts_left_ == 0) return uncommitted_.empty() ? RequestClose() : EndTransaction();
  --bursts_left_;
  uint64_t left = world_.OneIn(4) ? 1 + world_.Below(12) : 1;
  if (role() == Role::kFlooder) left = 20 + world_.Below(80);
  for (; left > 0; --left) PublishOne();
  if (!uncommitted_.empty() && world_.OneIn(2)) EndTransaction();
}

void PublishingClient::ChooseMode() {
  // A transaction is atomic only within a shard.
  const bool may_spread =
      spec_.entrance == Entrance::kCopied || spec_.entrance == Entrance::kHashed;
  const bool may_split = spec_.refuses && host_.gateway().version() < queue::kSafeMovesVersion;
  if (may_spread || may_split || spec_.deduplicates || bursts_left_ == 1 || !world_.OneIn(4)) {
    CHECK(channel().StartConfirming());
    return;
  }
  channel().StartTransactions(
      Then("transactions", [this] { transaction_ = ++stage_.last_number; }));
}

void PublishingClient::EndTransaction() {
  transaction_ = ++stage_.last_number;
  if (world_.OneIn(6)) {
    world_.Count("transactions rolled back");
    CHECK(channel().Rollback());
    return ForgetUncommitted();
  }
  world_.Count("transactions");
  for (const Unconfirmed& message : std::exchange(uncommitted_, {})) NoteSent(message);
  channel().Commit(Then("a commit", [this] { Conclude(unconfirmed_.size(), /*refused=*/false); }));
}

void PublishingClient::ForgetUncommitted() {
  for (const Unconfirmed& message : std::exchange(uncommitted_, {})) {
    stage_.audit.OnWithdrawn(message.id);
  }
}

// A commit that a queue refuses closes the channel.
bool PublishingClient::Expects(const Error& error) {
  if (transaction_ == 0 || unconfirmed_.empty() || error.kind != Error::Kind::kPreconditionFailed) {
    return false;
  }
  Conclude(unconfirmed_.size(), /*refused=*/true);
  return true;
}

void PublishingClient::PublishOne() {
  Audit::Publication publication{.publisher = serial_,
                                 .priority = static_cast<uint8_t>(world_.Below(5)),
                                 .transaction = transaction_,
                                 .body_size = world_.Below(stage_.scenario.largest_body)};
  if (role() == Role::kFlooder) {
    if (!world_.OneIn(30)) publication.body_size %= 20;
    // A queue looks ahead only until it has had two priorities.
    if (!world_.OneIn(300)) publication.priority = 1;
  } else if (stage_.scenario.has_huge_bodies && world_.OneIn(25)) {
    publication.body_size = world_.Below(kHugeBody);
  } else if (stage_.scenario.is_short_of_memory() && world_.OneIn(10)) {
    publication.body_size = stage_.scenario.consumer_window;
  }
  if (spec_.entrance == Entrance::kDelayed) {
    publication.delay = std::chrono::ceil<Duration>(world_.AnyScale(1ms, 3s));
  }
  if (spec_.ttl > 0ms && world_.OneIn(3)) publication.ttl = Duration(world_.Below(500));

  const bool is_direct =
      spec_.entrance == Entrance::kFanout && (transaction_ != 0 || !world_.OneIn(3));
  const std::string exchange = is_direct ? "" : spec_.exchange();
  const std::string key =
      spec_.entrance == Entrance::kHashed ? Text(world_.Below(kHashedKeys)) : spec_.name();
  const std::vector<QueueRef> routed = ExpectedRoute(exchange, key);
  if (routed.empty()) {
    if (spec_.lasting) world_.Fail("nothing is routed to ", spec_.name(), " after its declaration");
    return RequestClose();
  }
  const auto local = std::ranges::find_if(routed, IsLocalShard, &QueueRef::shard);
  const QueueRef local_queue = local == routed.end() ? QueueRef() : *local;
  // A commit has one answer, which could not speak for a queue and for its successor.
  if (!uncommitted_.empty() && uncommitted_.back().local_queue != local_queue) return;

  std::optional<MessageId> id;
  if (spec_.deduplicates && !spec_.is_forgetful && world_.OneIn(3)) {
    id = stage_.audit.PickForRepeat(routed.front());
  }
  if (!id) id = stage_.audit.OnPublished(publication, DestinationsOf(routed));
  LogDebug("client ", serial_, " publishes message ", *id, " to ", spec_.name(), " in group ",
           routed.front().shard);

  const std::string body = stage_.audit.BodyOf(*id);
  const std::string properties = PropertiesOf(publication, *id);
  session::Publication sent{.record = {exchange, key, properties, body}};
  std::array<std::string, 2> kept;
  // It has no blind copies.
  if (topology().version() >= catalog::kAmqp10Version && spec_.entrance != Entrance::kCopied &&
      world_.OneIn(3)) {
    sent.record = AsSentInAmqp10(sent.record, kept);
    world_.Count("messages published in AMQP 1.0");
  }
  Route(sent);
  if (!std::ranges::equal(sent.queues, routed)) world_.Fail("message ", *id, " was misrouted");
  const Unconfirmed message{.id = *id, .local_queue = local_queue};
  transaction_ != 0 ? uncommitted_.push_back(message) : NoteSent(message);
  channel().Publish(sent);
}

std::string PublishingClient::PropertiesOf(const Audit::Publication& publication,
                                           MessageId id) const {
  using fields::FieldValue;
  fields::Table headers;
  if (publication.delay) headers.Set("x-delay", FieldValue::Integer(publication.delay->count()));
  if (spec_.deduplicates) headers.Set("x-deduplication-header", FieldValue::String(Text(id)));
  if (spec_.entrance == Entrance::kCopied) {
    const FieldValue partner = FieldValue::String(spec_.partner->name());
    headers.Set("BCC", FieldValue::Array({&partner, 1}));
  }
  message::Properties properties{.priority = publication.priority};
  if (!headers.view().empty()) properties.headers = headers.view();
  const std::string expiration = Text(publication.ttl.value_or(0ms).count());
  if (publication.ttl) properties.expiration = expiration;
  return properties.Encode();
}

std::vector<QueueRef> PublishingClient::ExpectedRoute(const std::string& exchange,
                                                      const std::string& key) {
  const catalog::Exchange* found = topology().FindExchange(kVhost, exchange);
  if (found == nullptr) world_.Fail("the exchange ", exchange, " has vanished");
  std::vector<std::string_view> copies;
  if (spec_.entrance == Entrance::kCopied) copies.push_back(spec_.partner->name());
  const std::span<const QueueRef> routed = topology().Route(
      *found, {key, copies, message::kNoProperties, spec_.entrance == Entrance::kDelayed},
      scratch_);
  if (!copies.empty() && routed.size() != 2) world_.Fail("a blind copy was not routed");
  if (spec_.entrance == Entrance::kHashed && !routed.empty()) {
    const std::string& queue = topology().FindQueue(routed.front())->name;
    if (routed.size() > 1 || stage_.hashed_keys.try_emplace(key, queue).first->second != queue) {
      world_.Fail("the key ", key, " was hashed to two queues");
    }
  }
  return {routed.begin(), routed.end()};
}

std::vector<Audit::Destination> PublishingClient::DestinationsOf(
    std::span<const QueueRef> routed) const {
  const auto find = [&](const QueueSpec& spec) {
    const catalog::Queue* queue = topology().FindQueue(kVhost, spec.name());
    if (queue == nullptr) world_.Fail("the queue ", spec.name(), " has vanished");
    return queue->origin();
  };
  std::vector<Audit::Destination> destinations;
  for (const QueueRef ref : routed) {
    const catalog::Queue& queue = *topology().FindQueue(ref);
    const QueueSpec& spec =
        queue.hidden() ? spec_ : *std::ranges::find(stage_.queues, queue.name, &QueueSpec::name);
    destinations.push_back(
        {find(spec), &spec, spec.dead_letter_queue ? find(*spec.dead_letter_queue) : QueueRef()});
  }
  return destinations;
}

void PublishingClient::NoteSent(Unconfirmed message) {
  const GroupId local_shard = message.local_queue.shard;
  message.sent_at = world_.now();
  message.tolerable_pause = host_.machine().tolerable_pause;
  for (const QueueRef frozen : topology().FrozenQueues()) {
    const uint64_t freezes = topology().FindQueue(frozen)->move().value_or(catalog::Move()).freezes;
    message.freeze_limit = std::max<Micros>(message.freeze_limit, cluster::kFreezeLimit * freezes);
  }
  if (!unconfirmed_.empty()) {
    message.freeze_limit = std::max(message.freeze_limit, unconfirmed_.back().freeze_limit);
  }
  // A commit rightly drops what is for a queue that somebody has deleted since.
  message.was_dead = local_shard && !stage_.is_running(OwnerOf(local_shard)) &&
                     (topology().FindQueue(message.local_queue) != nullptr ||
                      host_.gateway().HasEnded(local_shard));
  // A disk alarm holds large commits back.
  message.may_wait = local_shard ||
                     host_.gateway().disk_shortage() != cluster::DiskShortage::kNone ||
                     (!unconfirmed_.empty() && unconfirmed_.back().may_wait);
  unconfirmed_.push_back(message);
}

void PublishingClient::OnConfirmed(uint64_t last, uint64_t count, bool refused) {
  if (!connected()) return;
  if (last - count != last_confirmed_ || count == 0 || count > unconfirmed_.size()) {
    world_.Fail("client ", serial_, " got ", count, " confirms up to ", last, " after ",
                last_confirmed_);
  }
  last_confirmed_ = last;
  Conclude(count, refused);
}

void PublishingClient::Conclude(uint64_t count, bool refused) {
  const Machine& machine = host_.machine();
  for (; count > 0; --count, unconfirmed_.pop_front()) {
    const Unconfirmed& message = unconfirmed_.front();
    const Micros pause = world_.now() - message.sent_at;
    if (!message.may_wait &&
        std::max(machine.spared_since, machine.braked_until) <= message.sent_at &&
        pause - message.freeze_limit > std::max(message.tolerable_pause, machine.tolerable_pause)) {
      world_.Fail("a healthy node took ", pause / 1ms, " ms to confirm message ", message.id);
    }
    LogDebug("message ", message.id, refused ? " is refused" : " is confirmed");
    if (message.was_dead && !refused) {
      world_.Fail("message ", message.id, " was confirmed by a queue that had died with its node");
    }
    // Its other queues have it all the same, and the one that died is owed nothing.
    const bool has_died = refused && host_.gateway().HasEnded(message.local_queue.shard);
    if (has_died) world_.Count("messages refused by a queue that died");
    stage_.audit.OnConfirmed(message.id, refused && !has_died);
  }
}

}  // namespace quorate::simulation
