#include <benchmark/benchmark.h>

#include <deque>
#include <string>

#include "base/log.h"
#include "broker/routing/router.h"

namespace quorate::routing {
namespace {

// Each message matches one of the bindings, whose keys end in `ending`.
void Route(benchmark::State& state, std::string_view type, std::string_view ending) {
  std::deque<Binding> bindings;
  std::vector<std::string> keys;
  const std::unique_ptr<Router> router = MakeRouter(type, {});
  for (int64_t i = 0; i < state.range(); ++i) {
    const std::string stem = Text("region", i % 10, ".shop", i, ".");
    router->Add(bindings.emplace_back(Binding{"queue", Text(stem, ending)}));
    keys.push_back(stem + "order.created");
  }
  Matches matches;
  for (size_t i = 0; state.KeepRunning(); ++i) {
    const Envelope envelope{.routing_key = keys[i % keys.size()]};
    ParsedEnvelope message(envelope);
    matches.clear();
    router->Match(message, matches);
    CHECK(matches.size() == 1);
  }
}
BENCHMARK_CAPTURE(Route, direct, "direct", "order.created")->Arg(10)->Arg(10'000);
BENCHMARK_CAPTURE(Route, topic_star, "topic", "*.created")->Arg(10)->Arg(10'000);
BENCHMARK_CAPTURE(Route, topic_hash, "topic", "#")->Arg(10)->Arg(10'000);

}  // namespace
}  // namespace quorate::routing
