#include "simulation/workload/replaying_client.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "broker/catalog/topology/topology.h"
#include "broker/fields/field_table.h"
#include "broker/message/properties.h"

namespace quorate::simulation {

ReplayingClient::ReplayingClient(Stage& stage, ClientHost& host, const QueueSpec& parked)
    : Client(stage, host, Role::kReplayer, stage.scenario.time_between_publishes / 2),
      parked_(parked),
      origin_(Text("origin-", serial_)) {}

void ReplayingClient::Step() {
  if (!Prepare(parked_) || HoldsPublish() || AwaitsConfirms()) return;
  if (!declared_) return DeclareOrigin();
  const catalog::Queue* origin = topology().FindQueue(kVhost, origin_);
  const catalog::Queue* parked = topology().FindQueue(kVhost, parked_.name());
  if (origin == nullptr || parked == nullptr)
    world_.Fail("a queue of client ", serial_, " has vanished");
  if (world_.OneIn(3)) {
    for (uint64_t left = 1 + world_.Below(5); left > 0; --left) Publish(parked->origin());
  } else {
    Replay(parked->ref);
    if (parked_.may_repeat && world_.OneIn(2)) DeleteOrigin();
  }
  if (world_.OneIn(50)) RequestClose();
}

void ReplayingClient::DeclareOrigin() {
  using fields::FieldValue;
  fields::Table arguments;
  arguments.Set("x-message-ttl", FieldValue::Integer(world_.Pick({0, 0, 30})))
      .Set("x-dead-letter-exchange", FieldValue::String(""))
      .Set("x-dead-letter-routing-key", FieldValue::String(parked_.name()));
  session().DeclareQueue({.name = origin_, .durable = true, .arguments = arguments.bytes()},
                         Request("its queue", [this](const AdminResult& result) {
                           ExpectSuccess("declare", result);
                           declared_ = true;
                         }));
}

void ReplayingClient::DeleteOrigin() {
  session().DeleteQueue(origin_, {.if_empty = true},
                        Request("a deletion", [this](const AdminResult& result) {
                          if (result.error) return;
                          world_.Count("queues deleted under a replay");
                          declared_ = false;
                        }));
}

void ReplayingClient::Publish(QueueRef parked) {
  const Audit::Destination destination{parked, &parked_};
  const MessageId id = stage_.audit.OnPublished(
      {.publisher = serial_, .body_size = world_.Below(stage_.scenario.largest_body)},
      {&destination, 1});
  const std::string body = stage_.audit.BodyOf(id);
  LogDebug("client ", serial_, " publishes message ", id, " to ", origin_);
  unconfirmed_.push_back(id);
  session::Publication publication{.record = {"", origin_, message::kNoProperties, body}};
  Route(publication);
  CHECK(channel().StartConfirming());
  channel().Publish(publication);
  ++stage_.parked_so_far;
}

// It cannot browse, so it names the newest ids that the queue can have given out. The shard skips
// those that are not ready.
void ReplayingClient::Replay(QueueRef parked) {
  constexpr uint64_t kReach = 60;
  std::vector<session::Session::MessagePlace> messages;
  const uint64_t newest = stage_.parked_so_far;
  for (uint64_t id = newest - std::min(newest, kReach) + 1; id <= newest; ++id) {
    if (world_.OneIn(2)) messages.push_back({.lane = 0, .id = id});
  }
  session::Session::Fate fate;
  // From there it comes back like one that was replayed.
  if (topology().version() >= catalog::kAuditVersion && world_.OneIn(3)) {
    fate.destination = origin_;
    world_.Count("requests to move messages");
  }
  session().Replay(parked, messages, fate,
                   [&stage = stage_](const session::Session::Replayed& result) {
                     stage.parked_so_far += result.messages;
                     stage.world.Count("messages replayed", result.messages);
                   });
}

void ReplayingClient::OnConfirmed(uint64_t /*last*/, uint64_t count, bool refused) {
  if (!connected()) return;
  for (; count > 0; --count, unconfirmed_.pop_front()) {
    stage_.audit.OnConfirmed(unconfirmed_.front(), refused);
  }
}

}  // namespace quorate::simulation
