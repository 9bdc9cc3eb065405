#include "simulation/workload/replaying_client.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "broker/amqp/field_table.h"
#include "broker/catalog/topology.h"

namespace quorate::simulation {

ReplayingClient::ReplayingClient(Stage& stage, Frontend& frontend, const QueueSpec& parked)
    : Client(stage, frontend, Role::kReplayer, stage.scenario.time_between_publishes / 2),
      parked_(parked),
      origin_(Text("origin-", number_)) {}

void ReplayingClient::Step() {
  if (!Prepare(parked_) || !gateway_.alarm().empty() || AwaitsConfirms()) return;
  if (!declared_) return DeclareOrigin();
  const catalog::Queue* origin = gateway_.topology().FindQueue(kVhost, origin_);
  const catalog::Queue* parked = gateway_.topology().FindQueue(kVhost, parked_.name());
  if (origin == nullptr || parked == nullptr)
    world_.Fail("a queue of client ", number_, " has vanished");
  if (world_.OneIn(3)) {
    for (uint64_t left = 1 + world_.Below(5); left > 0; --left) Publish(origin->ref, parked->ref);
  } else {
    Replay(parked->ref);
    if (parked_.may_repeat && world_.OneIn(2)) DeleteOrigin();
  }
  if (world_.OneIn(50)) RequestClose();
}

void ReplayingClient::DeclareOrigin() {
  using amqp::FieldValue;
  amqp::Table arguments;
  arguments.Set("x-message-ttl", FieldValue::Integer(world_.Pick({0, 0, 30})))
      .Set("x-dead-letter-exchange", FieldValue::String(""))
      .Set("x-dead-letter-routing-key", FieldValue::String(parked_.name()));
  frontend_.admin().DeclareQueue(
      {.vhost = kVhost, .name = origin_, .durable = true, .arguments = arguments.bytes()}, number_,
      Request("its queue", [this](const AdminResult& result) {
        ExpectSuccess("declare", result);
        declared_ = true;
      }));
}

void ReplayingClient::DeleteOrigin() {
  frontend_.admin().DeleteQueue(kVhost, origin_, {.if_empty = true}, number_,
                                Request("a deletion", [this](const AdminResult& result) {
                                  if (result.error) return;
                                  world_.Count("queues deleted under a replay");
                                  declared_ = false;
                                }));
}

void ReplayingClient::Publish(QueueRef origin, QueueRef parked) {
  const Ledger::Destination destination{parked, &parked_};
  const MessageId id = stage_.ledger.OnPublished(
      {.publisher = number_, .body_size = world_.Below(stage_.scenario.largest_body)},
      {&destination, 1});
  const std::string body = stage_.ledger.BodyOf(id);
  LogDebug("client ", number_, " publishes message ", id, " to ", origin_);
  NoteUseOf(origin.shard);
  unconfirmed_[++last_tag_] = id;
  gateway_.Publish(
      {&origin, 1},
      {.routing_key = origin_, .properties = std::string_view("\0\0", 2), .body = body},
      {shared_from_this(), this}, last_tag_);
  ++stage_.parked_so_far;
}

// It cannot browse, so it names the newest ids that the queue can have given out. The shard skips
// those that are not ready.
void ReplayingClient::Replay(QueueRef parked) {
  constexpr uint64_t kReach = 60;
  proto::ShardCommand command;
  proto::ShardCommand::Replay& replay = *command.mutable_replay();
  replay.set_queue(parked.id.value());
  replay.set_virtual_host(kVhost);
  const uint64_t newest = stage_.parked_so_far;
  for (uint64_t id = newest - std::min(newest, kReach) + 1; id <= newest; ++id) {
    if (world_.OneIn(2)) continue;
    replay.add_messages(0);
    replay.add_messages(id);
  }
  Send(parked.shard, std::move(command), [&stage = stage_](const proto::ShardReply& reply) {
    stage.parked_so_far += reply.messages();
    stage.world.Count("messages replayed", reply.messages());
  });
}

void ReplayingClient::OnApplied(uint64_t first_tag, uint32_t count, size_t /*bytes*/,
                                bool refused) {
  if (!connected()) return;
  for (uint64_t tag = first_tag; tag < first_tag + count; ++tag) {
    stage_.ledger.OnConfirmed(unconfirmed_.extract(tag).mapped(), refused);
  }
}

}  // namespace quorate::simulation
