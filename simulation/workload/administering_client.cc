#include "simulation/workload/administering_client.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/client/topology_admin.h"
#include "broker/fields/field_table.h"
#include "simulation/machine.h"

namespace quorate::simulation {
namespace {

constexpr const char* kExchange = "amq.direct";

}  // namespace

AdministeringClient::AdministeringClient(Stage& stage, ClientHost& host)
    : Client(stage, host, Role::kAdministrator, 2 * stage.scenario.time_between_publishes),
      name_(Text("switch-", serial_)) {}

void AdministeringClient::Step() {
  CheckEveryNode();
  const QueueSpec& other = stage_.queues[world_.Below(stage_.queues.size())];
  if (!other.lasting && world_.OneIn(2)) return Disturb(other);
  if (other.is_lossy) return ChangePolicy(other);
  if (world_.OneIn(20) && host_.gateway().version() >= catalog::kSlicedVersion)
    return ChangeLimit();
  if (other.keeps_dead_letters || other.may_repeat) {
    const auto keeping = std::ranges::find(stage_.queues, true, &QueueSpec::keeps_dead_letters);
    if (keeping != stage_.queues.end()) return CutDeadLetterRoute(*keeping);
  }
  if (state_ == State::kAbsent) {
    world_.OneIn(3) ? RequestClose() : ChangeTo(State::kDeclared);
  } else if (world_.OneIn(4)) {
    ChangeTo(State::kAbsent);
  } else {
    ChangeTo(state_ == State::kBound ? State::kDeclared : State::kBound);
  }
}

void AdministeringClient::ChangeTo(State next) {
  LogDebug("client ", serial_, " changes ", name_, " to state ", static_cast<int>(next));
  auto done = Request("a change of topology", [this, next](const AdminResult& result) {
    ExpectSuccess("change the topology", result);
    world_.Count("topology changes checked on every node");
    state_ = next;
    CheckEveryNode();
  });
  proto::BindingDefinition binding;
  binding.set_vhost(kVhost);
  binding.set_source(kExchange);
  binding.set_destination(name_);
  binding.set_routing_key(name_);
  if (state_ == State::kAbsent) {
    session().DeclareQueue({.name = name_, .durable = true}, std::move(done));
  } else if (next == State::kAbsent) {
    session().DeleteQueue(name_, {}, std::move(done));
  } else if (next == State::kBound) {
    session().Bind(std::move(binding), std::move(done));
  } else {
    session().Unbind(std::move(binding), std::move(done));
  }
}

void AdministeringClient::Disturb(const QueueSpec& spec) {
  const catalog::Queue* queue = topology().FindQueue(kVhost, spec.name());
  if (queue == nullptr) return;
  const bool purges = world_.OneIn(2);
  LogDebug("client ", serial_, purges ? " purges " : " deletes ", spec.name());
  auto done = Request("a purge or a deletion", [this, purges](const AdminResult& result) {
    if (!result.error) world_.Count(purges ? "queues purged" : "queues deleted");
  });
  if (purges) {
    stage_.audit.OnPurging(queue->origin());
    session().PurgeQueue(spec.name(), /*seen=*/std::nullopt, std::move(done));
  } else {
    session().DeleteQueue(spec.name(), {.if_unused = world_.OneIn(3)}, std::move(done));
  }
}

void AdministeringClient::ChangePolicy(const QueueSpec& spec) {
  proto::TopologyCommand command;
  proto::PolicyDefinition& policy = *command.mutable_put_policy();
  policy.set_vhost(kVhost);
  policy.set_name("limit");
  policy.set_pattern(spec.name());
  const auto limit = fields::FieldValue::Integer(world_.Pick({1, 10, 1000}));
  policy.set_definition(
      fields::Table().Set(world_.Pick({"max-length", "max-length-bytes"}), limit).bytes());
  clients().admin().Change(std::move(command),
                           Request("a policy", [this](const AdminResult& result) {
                             ExpectSuccess("set a policy", result);
                             world_.Count("policies set");
                           }));
}

// Publishers are paced or counted, and never blocked for good.
void AdministeringClient::ChangeLimit() {
  proto::TopologyCommand command;
  proto::TopologyCommand::SetLimit& limit = *command.mutable_set_limit();
  world_.OneIn(2) ? limit.set_vhost(kVhost) : limit.set_user(std::string(auth::kGuest));
  const bool is_rate = world_.OneIn(2);
  limit.set_name(is_rate ? "max-publish-rate" : "max-stored-bytes");
  if (!world_.OneIn(3)) limit.set_value(is_rate ? 100 : 1 << 30);
  clients().admin().Change(std::move(command),
                           Request("a limit", [this](const AdminResult& result) {
                             ExpectSuccess("set a limit", result);
                             world_.Count("tenants' limits changed");
                           }));
}

// The queue's next client binds it again.
void AdministeringClient::CutDeadLetterRoute(const QueueSpec& spec) {
  session().Unbind(DeadLetterBindingOf(spec),
                   Request("an unbinding", [this](const AdminResult& result) {
                     if (result.changed) world_.Count("routes taken from kept dead letters");
                   }));
}

// A frozen node counts too: it would route the moment it woke.
void AdministeringClient::CheckEveryNode() {
  for (const ClientHost* host : stage_.client_hosts()) {
    if (!host->gateway().serving()) continue;
    const catalog::Topology& topology = host->gateway().topology();
    const auto routes = [&](std::string_view exchange) {
      return !topology.Route(*topology.FindExchange(kVhost, exchange), {name_}, scratch_).empty();
    };
    if (routes("") != (state_ != State::kAbsent) ||
        routes(kExchange) != (state_ == State::kBound)) {
      world_.Fail(host->machine().name(), " serves with stale routes to ", name_);
    }
  }
}

}  // namespace quorate::simulation
