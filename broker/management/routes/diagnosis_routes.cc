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
    case QueueTrouble::POISON_MESSAGE:
      return Text("message ", trouble.message_id(), " has been given back ", trouble.returns(),
                  " times; a delivery limit would dead-letter it");
    case QueueTrouble::STREAM_FILLING_DISK:
      return Text(
          "at its present rate this stream fills a disk in about ", 1 + (trouble.seconds() / 3600),
          " h, which blocks all publishers; give it max-age or max-length-bytes by a policy");
    case QueueTrouble::CONSUMERS_BEHIND:
      return Text("its consumers are behind: the oldest of ", CountOf(figures, Figures::READY),
                  " ready has waited at least ", trouble.seconds(), " s");
    default:
      return Text(CountOf(figures, Figures::READY), " ready and no consumer; it last grew ",
                  trouble.seconds(), " s ago");
  }
}

// The worst, and how many there are in all.
struct Troubles {
  std::vector<std::pair<QueueRef, QueueTrouble>> worst;
  uint64_t total = 0;
};

// Without a consumer in the report, one that a queue has alone is at fault.
const ConsumerEntry* FindCulprit(QueueRef queue, const QueueTrouble& trouble,
                                 const std::vector<ConsumerEntry>& consumers) {
  if (!trouble.has_consumer() && (trouble.problem() < QueueTrouble::POISON_MESSAGE ||
                                  trouble.problem() == QueueTrouble::STREAM_FILLING_DISK ||
                                  CountOf(trouble.figures(), Figures::CONSUMERS) != 1))
    return nullptr;
  const auto found = std::ranges::find_if(consumers, [&](const ConsumerEntry& entry) {
    return trouble.has_consumer() ? entry.Is(trouble.consumer()) : entry.queue() == queue;
  });
  return found != consumers.end() ? &*found : nullptr;
}

void WriteCulprit(JsonWriter& out, const ConsumerEntry& consumer) {
  const proto::ConnectionReport& connection = *consumer.channel.connection.report;
  out.Member("consumer_tag", consumer.name());
  out.Member("connection", connection.name());
  if (const auto name = fields::TableView(connection.client_properties()).Find("connection_name"))
    out.Member("user_provided_name", *name);
  out.Member("user", connection.user());
}

void WriteTrouble(JsonWriter& out, const QueueTrouble& trouble) {
  out.Member("vhost", trouble.vhost());
  out.Member("name", trouble.name());
  out.Member("problem", kProblemNames.at(trouble.problem()));
  out.Member("reason", Describe(trouble));
  out.Member("seconds", trouble.seconds());
  out.Member("oldest_message_age", trouble.oldest_seconds());
  if (!trouble.message_id().empty()) out.Member("message_id", trouble.message_id());
  out.Member("messages_ready", CountOf(trouble.figures(), Figures::READY));
  out.Member("messages_unacknowledged", CountOf(trouble.figures(), Figures::UNACKNOWLEDGED));
  out.Member("consumers", CountOf(trouble.figures(), Figures::CONSUMERS));
}

Troubles TroublesIn(const ClusterView& view, size_t count) {
  Troubles troubles;
  for (const auto& [id, shard] : view.shards()) {
    if (shard.figures == nullptr) continue;
    troubles.total += shard.figures->trouble_count();
    for (const QueueTrouble& trouble : shard.figures->troubles()) {
      // A later release may know more problems.
      if (QueueTrouble::Problem_IsValid(trouble.problem()))
        troubles.worst.emplace_back(QueueRef{id, QueueId(trouble.queue_id())}, trouble);
    }
  }
  std::ranges::stable_sort(troubles.worst, {}, [](const auto& entry) {
    return RankOf(entry.second.problem(), entry.second.seconds(),
                  CountOf(entry.second.figures(), Figures::READY));
  });
  troubles.worst.resize(std::min(count, troubles.worst.size()));
  return troubles;
}

HttpResponse RenderTroubles(const Troubles& troubles, const std::vector<ConsumerEntry>& consumers) {
  return ObjectResponse([&](JsonWriter& out) {
    out.Member("total", troubles.total);
    out.ArrayMember("items", [&] {
      for (const auto& entry : troubles.worst) {
        out.Value([&] {
          WriteTrouble(out, entry.second);
          if (const ConsumerEntry* culprit = FindCulprit(entry.first, entry.second, consumers))
            WriteCulprit(out, *culprit);
        });
      }
    });
  });
}

// Runs in the background.
void NameCulprits(Call& call, Troubles troubles, const ClusterView& view) {
  proto::SurveyQuestion question;
  proto::ClientsQuery& clients = *question.mutable_clients();
  clients.set_detail(proto::ClientsQuery::CHANNELS);
  for (const auto& [queue, trouble] : troubles.worst) {
    if (CountOf(trouble.figures(), Figures::CONSUMERS) > 0) AddQueueTo(clients, queue);
  }
  if (clients.queues().empty())
    return call.Answer(Call::WithSilentMembers(RenderTroubles(troubles, {}), view));
  call.Survey(question, [troubles = std::move(troubles)](const ClusterView& second) {
    return RenderTroubles(troubles, ConsumersIn(second));
  });
}

Outcome DiagnoseQueues(Call& call) {
  const fields::Table parameters =
      ParametersOf(call.target(), {"count", "unacknowledged_age", "waiting_age"});
  JsonObject query(parameters.view());
  const size_t count = query.Integer("count", 1, Listing::kMaxPageSize).value_or(kUsualListed);
  proto::SurveyQuestion question;
  *question.mutable_scope() = call.SurveyScope();
  proto::SurveyQuestion::Troubles& patience = *question.mutable_troubles() = UsualTroubles(count);
  if (const auto seconds = query.Integer("unacknowledged_age", 1))
    patience.set_unacknowledged_seconds(*seconds);
  if (const auto seconds = query.Integer("waiting_age", 1)) patience.set_waiting_seconds(*seconds);
  if (!query.status().ok()) return BadRequest(query.status());
  ClusterView::Survey(call.broker().node, question, call.broker().background,
                      [held = call.shared_from_this(), count](const ClusterView& view) {
                        NameCulprits(*held, TroublesIn(view, count), view);
                      });
  return kLater;
}

constexpr auto kDiagnosisRoutes = std::to_array<Route>({
    AboutNode(InTurn({"GET", "health/cluster", Role::kMonitor, DiagnoseCluster})),
    InTurn({"GET", "health/queues", Role::kManagement, DiagnoseQueues}),
    InTurn({"GET", "health/queues/{vhost}", Role::kManagement, DiagnoseQueues}),
});

}  // namespace

std::span<const Route> DiagnosisRoutes() { return kDiagnosisRoutes; }

}  // namespace quorate::management
