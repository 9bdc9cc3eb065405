#include "broker/links/carriers/link.h"

#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/links/settings/bridge_names.h"

namespace quorate::links {

using proto::LinkDefinition;
using proto::LinkStatus;

catalog::LinkKey LinkId::key() const {
  if (kind == LinkStatus::BRIDGE) return catalog::LinkKey::OfBridge(vhost);
  return {vhost, kind == LinkStatus::SHOVEL ? LinkDefinition::SHOVEL : LinkDefinition::UPSTREAM,
          name};
}

std::string LinkId::ToText() const {
  if (kind == LinkStatus::BRIDGE) return std::string(kBridgeTitle);
  if (kind == LinkStatus::SHOVEL) return Text("Shovel ", name);
  return Text("Federation link (upstream: ", name, ", ",
              kind == LinkStatus::QUEUE ? "queue" : "exchange", ": ", downstream, ")");
}

Link::Link(const Surroundings& surroundings, LinkId id, LinkDefinition definition,
           std::optional<Duration> reconnect_delay)
    : id_(std::move(id)),
      context_(surroundings, std::move(definition), id_.ToText(), reconnect_delay,
               [this] { advance_.Schedule(); }),
      state_(context_.definition.paused() ? LinkStatus::PAUSED : LinkStatus::STARTING),
      state_since_(surroundings.loop().WallNow()),
      advance_(surroundings.loop(), [this] { Advance(/*is_tick=*/false); }) {}

void Link::Tick() { Advance(/*is_tick=*/true); }

void Link::Advance(bool is_tick) {
  if (stop_began_at_) {
    is_stopped_ = is_stopped_ || WindDown(context_.Now() - *stop_began_at_);
    return;
  }
  if (definition().paused()) return;
  Work(is_tick);
  const LinkStatus::State now = state();
  if (now == state_) return;
  if (std::exchange(state_, now) != LinkStatus::BLOCKED && now == LinkStatus::RUNNING) {
    Log(id_.downstream.empty() ? LogLevel::kInfo : LogLevel::kDebug, context_.title, " in vhost '",
        id_.vhost, "' is running");
  }
  state_since_ = context_.surroundings.loop().WallNow();
}

void Link::Stop(bool is_removed, const LinkDefinition* successor) {
  if (!stopping()) stop_began_at_ = context_.Now();
  if (definition().has_started()) PlanStop(is_removed, successor);
  advance_.Schedule();
}

void Link::ChangeRecord(proto::LinkChange change) {
  cluster::Gateway& gateway = context_.surroundings.clients.gateway();
  if (!gateway.serving() || std::exchange(is_changing_record_, true)) return;
  change.MergeFrom(catalog::ChangeOf(id_.key()));
  change.set_revision(definition().revision());
  gateway.ChangeTopology(catalog::CommandOf(std::move(change)),
                         lifetime_.Guard([this](const proto::TopologyResult& /*result*/) {
                           is_changing_record_ = false;
                         }));
}

void Link::Describe(LinkStatus& status) const {
  status.set_kind(id_.kind);
  status.set_vhost(id_.vhost);
  status.set_name(id_.name);
  status.set_downstream(id_.downstream);
  status.set_upstream(id_.upstream);
  status.set_state(state_);
  status.set_since_ms(state_since_.time_since_epoch().count());
  context_.Describe(status);
  DescribeWork(status);
}

}  // namespace quorate::links
