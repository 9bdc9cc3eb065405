#pragma once

#include <cstddef>
#include <vector>

#include "broker/catalog/topology/topology.h"
#include "broker/routing/envelope.h"

namespace quorate::catalog {

// The way that a message takes through the exchanges. It lasts until the topology changes.
struct RouteTrace {
  // Of one exchange's bindings, and in all.
  static constexpr size_t kMostUnmatched = 100;
  static constexpr size_t kMostEdges = 2000;
  // Of all edges. Past it, only those without arguments are added.
  static constexpr size_t kMostArgumentBytes = size_t{1} << 20;

  enum class EdgeKind { kBinding, kAlternate, kDefault };

  struct Edge {
    EdgeKind kind = EdgeKind::kBinding;
    // An alternate exchange, or a queue of the default exchange, need not exist.
    Binding binding;
    bool matched = false;
  };

  struct Visit {
    const Exchange* exchange = nullptr;
    // The message waits here first.
    bool delays = false;
    bool has_bindings = false;
    // One of its bindings matches.
    bool matches = false;
    // Null if it has none, or that does not exist.
    const Exchange* alternate = nullptr;
  };

  // The first is where it was published.
  std::vector<Visit> visits;
  // Those that leave the exchanges visited.
  std::vector<Edge> edges;
  size_t edges_omitted = 0;
  // What Topology::Route() gives, and then RouteDue() if the bindings stay as they are. By name.
  std::vector<const Queue*> queues;
  // None of them gets it at once, and it waits in a delayed exchange.
  bool only_delayed = false;
  // Following all of those exchanges would cost too much, so `queues` may lack some.
  bool is_partial = false;
};

// Asks the same routers as a publish does. The result also views `envelope`.
RouteTrace TraceRoute(const Topology& topology, const Exchange& exchange,
                      const routing::Envelope& envelope);

}  // namespace quorate::catalog
