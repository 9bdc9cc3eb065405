#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/route_trace.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/json/message_json.h"
#include "broker/management/routes/routes.h"
#include "broker/session/publication.h"

namespace quorate::management {
namespace {

using catalog::RouteTrace;

// By RouteTrace::EdgeKind.
constexpr std::array kEdgeKinds = {"binding", "alternate", "default"};

// What the answer shows of a message and its way.
struct Explanation {
  std::string_view outcome;
  std::string reason;
  std::vector<std::string_view> keys;
  std::optional<Duration> delay;
  RouteTrace trace;
};

std::string Counted(size_t count, std::string_view noun) {
  return Text(count, " ", noun, count == 1 ? "" : "s");
}

// Empty if the message simply follows the exchange's bindings.
std::string NoteOn(const RouteTrace::Visit& visit, const Explanation& explanation) {
  const catalog::Exchange& exchange = *visit.exchange;
  if (visit.matches) return visit.delays ? "the message waits here first" : "";
  if (exchange.name.empty()) return Text("there is no queue named '", explanation.keys[0], "'");
  std::optional<std::string_view> alternate;
  for (const RouteTrace::Edge& edge : explanation.trace.edges) {
    if (edge.binding.source != exchange.name) continue;
    if (edge.kind == RouteTrace::EdgeKind::kAlternate) alternate = edge.binding.destination;
  }
  std::string miss =
      Text("exchange '", exchange.name,
           visit.has_bindings ? "' has no binding that matches" : "' has no bindings");
  if (!alternate) return miss;
  return visit.alternate != nullptr
             ? Text(miss, ", and passes the message to its alternate exchange '", *alternate, "'")
             : Text(miss, ", and its alternate exchange '", *alternate, "' does not exist");
}

std::string WhyDropped(const Explanation& explanation) {
  const auto& visits = explanation.trace.visits;
  const auto dead_end = std::ranges::find_if(visits, [](const RouteTrace::Visit& visit) {
    return !visit.matches && visit.alternate == nullptr;
  });
  if (dead_end != visits.end()) return NoteOn(*dead_end, explanation);
  return "the exchanges lead only to each other, and to no queue";
}

void Conclude(Explanation& explanation) {
  const RouteTrace& trace = explanation.trace;
  const std::string reach =
      Text("reaches ", trace.is_partial ? "at least " : "", Counted(trace.queues.size(), "queue"));
  if (trace.only_delayed) {
    explanation.outcome = "delayed";
    explanation.reason =
        Text("waits ", explanation.delay.value_or(Duration(0)).count(),
             " ms, and then, if the bindings stay as they are, ",
             trace.queues.empty() ? "is dropped: " + WhyDropped(explanation) : reach);
  } else if (!trace.queues.empty()) {
    explanation.outcome = "routed";
    explanation.reason = reach;
  } else {
    explanation.outcome = "dropped";
    explanation.reason = WhyDropped(explanation);
  }
}

void WriteExchanges(JsonWriter& out, const Call& call, const Explanation& explanation) {
  const RouteTrace& trace = explanation.trace;
  std::set<std::string_view> shown;
  for (const RouteTrace::Visit& visit : trace.visits) {
    if (shown.size() == RouteTrace::kMostEdges) break;
    shown.insert(visit.exchange->name);
    out.Value([&] {
      out.Member("name", visit.exchange->name);
      out.Member("type", visit.exchange->type);
      out.Member("reached", explanation.outcome != "refused");
      if (explanation.outcome == "refused") return;
      if (const std::string note = NoteOn(visit, explanation); !note.empty()) {
        out.Member("note", note);
      }
      if (visit.delays && explanation.delay) out.Member("delay_ms", explanation.delay->count());
    });
  }
  for (const RouteTrace::Edge& edge : trace.edges) {
    const std::string_view name = edge.binding.destination;
    if (!edge.binding.to_exchange || !shown.insert(name).second) continue;
    const catalog::Exchange* exchange = call.topology().FindExchange(call.vhost(), name);
    out.Value([&] {
      out.Member("name", name);
      out.Member("type", exchange != nullptr ? exchange->type : "");
      out.Member("reached", edge.matched);
      if (exchange == nullptr) out.Member("missing", true);
    });
  }
}

HttpResponse Render(const Call& call, const Explanation& explanation) {
  const RouteTrace& trace = explanation.trace;
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("outcome", explanation.outcome);
    out.Member("reason", explanation.reason);
    out.Member("routing_keys", explanation.keys);
    out.Member("queue_count", trace.queues.size());
    out.ArrayMember("queues", [&] {
      for (size_t i = 0; i < std::min(trace.queues.size(), RouteTrace::kMostEdges); ++i) {
        out.Value(trace.queues[i]->name);
      }
    });
    out.ArrayMember("exchanges", [&] { WriteExchanges(out, call, explanation); });
    out.ArrayMember("bindings", [&] {
      for (const RouteTrace::Edge& edge : trace.edges) {
        out.Value([&] {
          WriteBinding(out, edge.binding);
          out.Member("kind", kEdgeKinds[static_cast<size_t>(edge.kind)]);
          out.Member("matched", edge.matched);
        });
      }
    });
    out.Member("bindings_omitted", trace.edges_omitted);
  });
}

Outcome Explain(Call& call) {
  const std::string name = ExchangeName(call["name"]);
  const catalog::Exchange* exchange = call.topology().FindExchange(call.vhost(), name);
  if (exchange == nullptr) {
    return Refused(catalog::NotFound(catalog::Resource::OfExchange(call.vhost(), name)));
  }
  JsonObject& body = call.body();
  body.Require({"routing_key"});
  const std::string properties = ReadProperties(body, call.broker().amqp.frame_max);
  session::Publication message{.record = {name, body.Name("routing_key").value_or(""), properties}};
  if (!body.status().ok()) return BadRequest(body.status());

  const message::Record& record = message.record;
  Explanation explanation{.keys = {record.routing_key}};
  if (const auto error = call.OpenSession().Route(message)) {
    explanation.outcome = "refused";
    explanation.reason = error->text;
    explanation.trace.visits.push_back({exchange});
    return Render(call, explanation);
  }
  const std::span<const std::string_view> extra_keys = message.extra_keys;
  explanation.keys.insert(explanation.keys.end(), extra_keys.begin(), extra_keys.end());
  explanation.delay = record.delay;
  explanation.trace =
      TraceRoute(call.topology(), *exchange,
                 {record.routing_key, extra_keys, record.properties, record.delay.has_value()});
  Conclude(explanation);
  if (!message.callers.empty()) {
    explanation.outcome = "routed";
    explanation.reason = "is a direct reply, and goes to its caller if that is still connected";
  }
  return Render(call, explanation);
}

constexpr auto kExplanationRoutes = std::to_array<Route>({
    WithLargeBody(InTurn({"POST", "exchanges/{vhost}/{name}/explain", Role::kManagement, Explain})),
});

}  // namespace

std::span<const Route> ExplanationRoutes() { return kExplanationRoutes; }

}  // namespace quorate::management
