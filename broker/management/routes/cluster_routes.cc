#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/catalog/topology/topology_listing.h"
#include "broker/management/json/cluster_report.h"
#include "broker/management/monitoring/figures.h"
#include "broker/management/monitoring/identity.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/sampling.h"

namespace quorate::management {
namespace {

constexpr std::array kExchangeTypes = {
    "direct", "fanout", "headers", "topic", "x-consistent-hash", "x-delayed-message"};

// NServiceBus does not start without the last, though it uses no stream.
constexpr std::array kFeatureFlags = {"implicit_default_bindings", "quorum_queue", "user_limits",
                                      "virtual_host_metadata", "stream_queue"};

void WriteListeners(JsonWriter& out, const ClusterView::Member& member) {
  if (!member.answer) return;
  for (const proto::NodeFigures::Listener& listener : member.answer->node().listeners()) {
    out.Value([&] {
      out.Member("node", member.name);
      out.Member("protocol", listener.protocol());
      out.Member("ip_address", listener.host());
      out.Member("port", listener.port());
      out.Member("tls",
                 listener.protocol().ends_with("/ssl") || listener.protocol().starts_with("https"));
    });
  }
}

void WriteIdentity(JsonWriter& out, const Identity& identity, std::string_view cluster_name) {
  out.Member("product_name", "Quorate");
  out.Member("product_version", identity.version);
  out.Member("rabbitmq_version", session::kRabbitMqVersion);
  out.Member("management_version", session::kRabbitMqVersion);
  out.Member("cluster_name", cluster_name);
  out.Member("rates_mode", "basic");
  out.Member("disable_stats", false);
  out.Member("enable_queue_totals", false);
  // Scripts print these, and fail without them.
  out.Member("erlang_version", "none");
  out.Member("erlang_full_version", "none");
  out.Member("statistics_db_event_queue", 0);
  out.Member("is_op_policy_updating_enabled", true);
  for (const char* list : {"cluster_tags", "node_tags", "contexts"}) out.ArrayMember(list, [] {});
  out.ArrayMember("exchange_types", [&] {
    for (const char* type : kExchangeTypes) {
      out.Value([&] {
        out.Member("name", type);
        out.Member("enabled", true);
      });
    }
  });
}

void WriteChurn(JsonWriter& out, const Figures& sum) {
  WriteWithRate(out, "connection_created", sum, {Figures::CONNECTIONS_OPENED});
  WriteWithRate(out, "connection_closed", sum, {Figures::CONNECTIONS_CLOSED});
  WriteWithRate(out, "channel_created", sum, {Figures::CHANNELS_OPENED});
  WriteWithRate(out, "channel_closed", sum, {Figures::CHANNELS_CLOSED});
  WriteWithRate(out, "queue_declared", sum, {Figures::QUEUES_DECLARED});
}

Outcome ShowOverview(Call& call) {
  std::vector<std::string> vhosts;
  size_t queues = 0;
  size_t exchanges = 0;
  for (const catalog::Vhost* vhost : call.Scope()) {
    vhosts.push_back(vhost->name);
    queues += call.topology().CountQueues(vhost->name);
    exchanges += catalog::CountExchanges(*vhost);
  }
  // It holds what the clients of deleted virtual hosts did.
  if (call.SurveyScope().all()) vhosts.emplace_back();
  proto::SurveyQuestion question;
  question.set_queues(proto::SurveyQuestion::TOTALS);
  const absl::StatusOr<Sampling> sampling = Sampling::Parse(call, question);
  if (!sampling.ok()) return BadRequest(sampling.status());
  return call.Survey(
      question,
      [&call, vhosts = std::move(vhosts), queues, exchanges, past = *sampling,
       name = std::string(catalog::ClusterName(call.topology()))](const ClusterView& view) {
        Figures sum;
        for (const std::string& vhost : vhosts) Add(sum, view.TotalsOf(vhost));
        return call.listing().RenderOne([&](JsonWriter& out) {
          WriteIdentity(out, call.broker().identity, name);
          out.Member("object_totals", [&] {
            out.Member("connections", CountOf(sum, Figures::CONNECTIONS));
            out.Member("channels", CountOf(sum, Figures::CHANNELS));
            out.Member("consumers", CountOf(sum, Figures::CONSUMERS));
            out.Member("exchanges", exchanges);
            out.Member("queues", queues);
          });
          out.Member("queue_totals", [&] { past.WriteDepth(out, sum, view); });
          past.WriteClientTraffic(out, sum, view);
          out.Member("churn_rates", [&] { WriteChurn(out, sum); });
          if (!call.caller().Is(Role::kMonitor)) return;
          out.Member("node", call.broker().identity.name);
          out.ArrayMember("listeners", [&] {
            for (const ClusterView::Member& member : view.members()) WriteListeners(out, member);
          });
        });
      });
}

void WriteNode(JsonWriter& out, const ClusterView::Member& member) {
  out.Member("name", member.name);
  out.Member("type", "disc");
  out.Member("running", member.answer.has_value());
  out.ArrayMember("partitions", [] {});
  if (!member.answer) return;
  const proto::NodeFigures& node = member.answer->node();
  out.Member("product_version", node.version());
  out.Member("uptime", node.uptime_ms());
  out.Member("os_pid", Text(node.process_id()));
  out.Member("processors", node.loops());
  out.Member("rates_mode", "basic");
  out.Member("mem_used", node.memory_used());
  out.Member("mem_limit", node.memory_limit());
  out.Member("mem_alarm", node.memory_alarm());
  out.Member("disk_free", node.disk_free());
  out.Member("disk_free_limit", node.disk_free_limit());
  out.Member("disk_free_alarm", node.disk_alarm());
  out.Member("fd_used", node.open_files());
  out.Member("fd_total", node.max_files());
  out.Member("being_drained", node.is_drained());
}

Outcome ListNodes(Call& call) {
  return call.Survey({}, [&call](const ClusterView& view) {
    std::vector<Row> rows;
    for (const ClusterView::Member& member : view.members()) {
      rows.push_back({member.name, [&member](JsonWriter& out) { WriteNode(out, member); }});
    }
    std::ranges::sort(rows, {}, &Row::name);
    return call.Render(rows);
  });
}

Outcome ShowNode(Call& call) {
  return call.Survey({}, [&call](const ClusterView& view) {
    const auto member = std::ranges::find(view.members(), call["name"], &ClusterView::Member::name);
    if (member == view.members().end()) return NoSuchObject();
    return call.listing().RenderOne([&](JsonWriter& out) { WriteNode(out, *member); });
  });
}

Outcome ShowCluster(Call& call) {
  call.broker().node.Describe([held = call.shared_from_this()](cluster::ClusterStatus status) {
    held->Answer({200, ToJson({held->broker().identity.name, std::move(status)})});
  });
  return kLater;
}

Outcome RemoveMember(Call& call) {
  call.broker().node.RemoveMember(call["name"],
                                  [held = call.shared_from_this()](const absl::Status& status) {
                                    held->Answer(AcceptedUnless(status));
                                  });
  return kLater;
}

Outcome ShowClusterName(Call& call) {
  return call.Show(
      [&](JsonWriter& out) { out.Member("name", catalog::ClusterName(call.topology())); });
}

Outcome PutClusterName(Call& call) {
  call.body().Require({"name"});
  proto::TopologyCommand command;
  proto::GlobalParameter& parameter = *command.mutable_put_global_parameter();
  parameter.set_name("cluster_name");
  fields::FieldView(fields::FieldType::kString, call.body().Name("name").value_or(""))
      .AppendTo(*parameter.mutable_value());
  return call.Apply(std::move(command), Call::Change::kOther);
}

Outcome ListFeatureFlags(Call& call) {
  std::vector<Row> rows;
  rows.reserve(kFeatureFlags.size());
  for (const char* flag : kFeatureFlags) {
    rows.push_back({flag, [flag](JsonWriter& out) {
                      out.Member("name", flag);
                      out.Member("state", "enabled");
                      out.Member("stability", "required");
                      out.Member("desc", "Built in");
                      out.Member("doc_url", "");
                      out.Member("provided_by", "rabbit");
                    }});
  }
  return call.Render(rows);
}

Outcome EnableFeatureFlag(Call& call) {
  if (std::ranges::count(kFeatureFlags, call["name"]) == 0) return BadRequest("unsupported");
  call.NoteUnchanged();
  return Done();
}

Outcome ListNothing(Call& call) { return call.Render({}); }

constexpr auto kClusterRoutes = std::to_array<Route>({
    InTurn({"GET", "overview", Role::kManagement, ShowOverview}),
    InTurn({"GET", "overview/{vhost}", Role::kManagement, ShowOverview}),
    AboutNode({"GET", "nodes", Role::kMonitor, ListNodes}),
    AboutNode({"GET", "nodes/{name}", Role::kMonitor, ShowNode}),
    AboutNode({"GET", "cluster", Role::kMonitor, ShowCluster}),
    AboutNode({"DELETE", "cluster/members/{name}", Role::kAdministrator, RemoveMember}),
    {"GET", "cluster-name", Role::kManagement, ShowClusterName},
    {"PUT", "cluster-name", Role::kAdministrator, PutClusterName},
    {"GET", "feature-flags", Role::kManagement, ListFeatureFlags},
    {"PUT", "feature-flags/{name}/enable", Role::kAdministrator, EnableFeatureFlag},
    {"GET", "deprecated-features", Role::kManagement, ListNothing},
    {"GET", "deprecated-features/used", Role::kManagement, ListNothing},
    {"GET", "extensions", Role::kManagement, ListNothing},
});

}  // namespace

std::span<const Route> ClusterRoutes() { return kClusterRoutes; }

}  // namespace quorate::management
