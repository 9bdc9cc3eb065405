#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "broker/management/http/target.h"
#include "broker/management/monitoring/diagnosis.h"
#include "broker/management/monitoring/figures.h"
#include "broker/management/monitoring/trouble_watch.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

using proto::QueueTrouble;

constexpr int64_t kUsualListed = 50;
constexpr int64_t kUsualUnacknowledgedSeconds = 300;
// By QueueTrouble::Problem.
constexpr std::array kProblems = {"dead_letters_blocked", "stuck_unacknowledged",
                                  "growing_without_consumers"};

HttpResponse RenderDiagnosis(const Call& call, const cluster::ClusterStatus& status,
                             std::vector<ConnectionEntry> connections) {
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("node", call.broker().identity.name);
    WriteDiagnosis(out, status, std::move(connections));
  });
}

Outcome DiagnoseCluster(Call& call) {
  call.broker().node.Inspect(
      [held = call.shared_from_this()](const cluster::ClusterStatus& status) {
        if (std::ranges::none_of(status.members, IsLowOnMemory)) {
          return held->Answer(RenderDiagnosis(*held, status, {}));
        }
        proto::SurveyQuestion question;
        question.mutable_clients()->set_detail(proto::ClientsQuery::CONNECTIONS);
        held->Survey(question, [held, status](const ClusterView& view) {
          return RenderDiagnosis(*held, status, ConnectionsIn(view));
        });
      });
  return kLater;
}

std::string Describe(const QueueTrouble& trouble) {
  const Figures& figures = trouble.figures();
  switch (trouble.problem()) {
    case QueueTrouble::DEAD_LETTERS_BLOCKED:
      return Text(CountOf(figures, Figures::OUTBOX),
                  " dead-lettered or replayed, and the oldest has waited ", trouble.seconds(),
                  " s: it has no route, or its target is full or has no leader");
    case QueueTrouble::STUCK_UNACKNOWLEDGED:
      return Text("a consumer has held one message for at least ", trouble.seconds(),
                  " s without acknowledging it");
    default:
      return Text(CountOf(figures, Figures::READY), " ready and no consumer; it last grew ",
                  trouble.seconds(), " s ago");
  }
}

void WriteTrouble(JsonWriter& out, const QueueTrouble& trouble) {
  out.Member("vhost", trouble.vhost());
  out.Member("name", trouble.name());
  out.Member("problem", kProblems[trouble.problem()]);
  out.Member("reason", Describe(trouble));
  out.Member("seconds", trouble.seconds());
  out.Member("messages_ready", CountOf(trouble.figures(), Figures::READY));
  out.Member("messages_unacknowledged", CountOf(trouble.figures(), Figures::UNACKNOWLEDGED));
  out.Member("consumers", CountOf(trouble.figures(), Figures::CONSUMERS));
}

HttpResponse RenderTroubles(const ClusterView& view, size_t count) {
  uint64_t total = 0;
  std::vector<const QueueTrouble*> troubles;
  for (const auto& [id, shard] : view.shards()) {
    if (shard.figures == nullptr) continue;
    total += shard.figures->trouble_count();
    for (const QueueTrouble& trouble : shard.figures->troubles()) {
      // A later release may know more problems.
      if (QueueTrouble::Problem_IsValid(trouble.problem())) troubles.push_back(&trouble);
    }
  }
  std::ranges::stable_sort(troubles, {}, [](const QueueTrouble* trouble) {
    return RankOf(trouble->problem(), trouble->seconds(),
                  CountOf(trouble->figures(), Figures::READY));
  });
  troubles.resize(std::min(count, troubles.size()));
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("total", total);
    out.ArrayMember("items", [&] {
      for (const QueueTrouble* trouble : troubles) out.Value([&] { WriteTrouble(out, *trouble); });
    });
  });
}

Outcome DiagnoseQueues(Call& call) {
  const fields::Table parameters = ParametersOf(call.target(), {"count", "unacknowledged_age"});
  JsonObject query(parameters.view());
  const size_t count = query.Integer("count", 1, Listing::kMaxPageSize).value_or(kUsualListed);
  proto::SurveyQuestion question;
  *question.mutable_scope() = call.SurveyScope();
  question.mutable_troubles()->set_count(count);
  question.mutable_troubles()->set_unacknowledged_seconds(
      query.Integer("unacknowledged_age", 1).value_or(kUsualUnacknowledgedSeconds));
  if (!query.status().ok()) return BadRequest(query.status());
  return call.Survey(question,
                     [count](const ClusterView& view) { return RenderTroubles(view, count); });
}

constexpr auto kDiagnosisRoutes = std::to_array<Route>({
    AboutNode(InTurn({"GET", "health/cluster", Role::kMonitor, DiagnoseCluster})),
    InTurn({"GET", "health/queues", Role::kManagement, DiagnoseQueues}),
    InTurn({"GET", "health/queues/{vhost}", Role::kManagement, DiagnoseQueues}),
});

}  // namespace

std::span<const Route> DiagnosisRoutes() { return kDiagnosisRoutes; }

}  // namespace quorate::management
