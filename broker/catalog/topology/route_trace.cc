#include "broker/catalog/topology/route_trace.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "broker/catalog/topology/topology_state.h"

namespace quorate::catalog {
namespace {

using EdgeKind = RouteTrace::EdgeKind;

class Tracer {
 public:
  Tracer(const routing::Envelope& envelope, RouteTrace& trace)
      : message_(envelope), trace_(trace) {}

  // A message waits only once, so what lies beyond a delayed exchange is visited last, without it.
  void Run(const ExchangeNode& start) {
    Reach(&start);
    std::vector<size_t> waits;
    size_t next = 0;
    for (; next < trace_.visits.size(); ++next) {
      RouteTrace::Visit& visit = trace_.visits[next];
      visit.delays = message_.envelope().delayed && visit.exchange->delayed_queue;
      visit.delays ? waits.push_back(next) : Leave(next);
    }
    for (const size_t visit : waits) Leave(visit);
    for (; next < trace_.visits.size(); ++next) Leave(next);
  }

 private:
  void Reach(const ExchangeNode* exchange) {
    if (exchange != nullptr && seen_.insert(exchange).second) trace_.visits.push_back({exchange});
  }

  void Add(EdgeKind kind, const Binding& binding, bool matched) {
    if (trace_.edges.size() < RouteTrace::kMostEdges &&
        argument_bytes_ + binding.arguments.size() <= RouteTrace::kMostArgumentBytes) {
      argument_bytes_ += binding.arguments.size();
      trace_.edges.push_back({kind, binding, matched});
    } else {
      ++trace_.edges_omitted;
    }
  }

  void Leave(size_t visit) {
    const auto& exchange = static_cast<const ExchangeNode&>(*trace_.visits[visit].exchange);
    const bool matches = exchange.name.empty() ? FollowNames(exchange) : FollowBindings(exchange);
    trace_.visits[visit].has_bindings = !exchange.outgoing.empty();
    trace_.visits[visit].matches = matches;
    if (!exchange.alternate) return;
    const ExchangeNode* alternate = exchange.host->FindExchange(*exchange.alternate);
    trace_.visits[visit].alternate = alternate;
    const bool taken = !matches && alternate != nullptr;
    Add(EdgeKind::kAlternate, {exchange.vhost, exchange.name, *exchange.alternate, true}, taken);
    if (taken) Reach(alternate);
  }

  bool FollowNames(const ExchangeNode& exchange) {
    bool matches = false;
    message_.envelope().ForEachKey([&](std::string_view key) {
      if (exchange.host->FindQueue(key) == nullptr) return;
      matches = true;
      Add(EdgeKind::kDefault, {exchange.vhost, exchange.name, key, false, key}, true);
    });
    return matches;
  }

  bool FollowBindings(const ExchangeNode& exchange) {
    routing::Matches matches;
    exchange.router->Match(message_, matches);
    const absl::flat_hash_set<const routing::Binding*> matched(matches.begin(), matches.end());
    size_t unmatched = 0;
    for (const auto& owner : exchange.outgoing) {
      const BindingNode& node = *owner;
      const bool is_match = matched.contains(&node);
      if (is_match) Reach(node.exchange());
      if (is_match || ++unmatched <= RouteTrace::kMostUnmatched) {
        Add(EdgeKind::kBinding,
            {exchange.vhost, exchange.name, node.destination, node.to_exchange, node.key,
             *node.arguments},
            is_match);
      } else {
        ++trace_.edges_omitted;
      }
    }
    return !matches.empty();
  }

  routing::ParsedEnvelope message_;
  RouteTrace& trace_;
  size_t argument_bytes_ = 0;
  absl::flat_hash_set<const ExchangeNode*> seen_;
};

void FindQueues(const Topology& topology, const Exchange& exchange,
                const routing::Envelope& envelope, RouteTrace& trace) {
  RouteScratch scratch;
  std::vector<QueueRef> waits;
  for (const QueueRef ref : topology.Route(exchange, envelope, scratch)) {
    const Queue* queue = topology.FindQueue(ref);
    queue->hidden() ? waits.push_back(ref) : trace.queues.push_back(queue);
  }
  trace.only_delayed = trace.queues.empty() && !waits.empty();
  absl::flat_hash_set<const Queue*> seen(trace.queues.begin(), trace.queues.end());
  size_t steps = 0;
  for (const QueueRef hidden : waits) {
    trace.is_partial = steps > routing::kMostSteps;
    if (trace.is_partial) break;
    for (const QueueRef ref : topology.RouteDue(hidden, envelope, scratch)) {
      const Queue* queue = topology.FindQueue(ref);
      if (seen.insert(queue).second) trace.queues.push_back(queue);
    }
    steps += scratch.steps();
  }
  std::ranges::sort(trace.queues, {}, &Queue::name);
}

}  // namespace

RouteTrace TraceRoute(const Topology& topology, const Exchange& exchange,
                      const routing::Envelope& envelope) {
  RouteTrace trace;
  Tracer(envelope, trace).Run(static_cast<const ExchangeNode&>(exchange));
  FindQueues(topology, exchange, envelope, trace);
  return trace;
}

}  // namespace quorate::catalog
