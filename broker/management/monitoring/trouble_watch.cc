#include "broker/management/monitoring/trouble_watch.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "broker/management/monitoring/figures.h"
#include "broker/queue/shard/browsing.h"

namespace quorate::management {
namespace {

using proto::QueueTrouble;

uint64_t Seconds(Duration duration) {
  return std::chrono::floor<std::chrono::seconds>(duration).count();
}

// It changes when the dead letter that has waited longest moves.
uint64_t OutboxFront(const queue::Shard& shard, QueueId queue) {
  if (const IdRange kept = shard.KeptIds(queue); kept.begin < kept.end) return ~kept.begin;
  return shard.ReadOutbox(queue, 0, 1).front().number;
}

// Such a queue holds messages for a time, and is meant to have no consumer.
bool IsWaitingRoom(const proto::QueueConfig& config) {
  return config.has_message_ttl_ms() && config.dead_letters();
}

}  // namespace

TroubleRank RankOf(QueueTrouble::Problem problem, uint64_t seconds, uint64_t ready) {
  // It will block every publisher, and the sooner the worse.
  if (problem == QueueTrouble::STREAM_FILLING_DISK) return {-1, static_cast<int64_t>(seconds)};
  const bool by_depth = problem == QueueTrouble::GROWING_WITHOUT_CONSUMERS;
  // Both hold up a consumer, which is worse than a backlog.
  const int gravity =
      problem == QueueTrouble::POISON_MESSAGE ? QueueTrouble::STUCK_UNACKNOWLEDGED : problem;
  return {gravity, -static_cast<int64_t>(by_depth ? ready : seconds)};
}

proto::SurveyQuestion::Troubles UsualTroubles(uint32_t count) {
  proto::SurveyQuestion::Troubles troubles;
  troubles.set_count(count);
  troubles.set_unacknowledged_seconds(Seconds(std::chrono::minutes(5)));
  troubles.set_waiting_seconds(Seconds(std::chrono::minutes(1)));
  return troubles;
}

struct TroubleWatch::Finding {
  QueueTrouble::Problem problem{};
  uint64_t seconds = 0;
  queue::QueueCounts counts;
  std::optional<queue::ConsumerRef> consumer;
  queue::MostReturned poison;
  const catalog::Queue* queue = nullptr;
};

void TroubleWatch::BeginSample(Instant now, bool baseline) {
  now_ = now;
  baseline_ = baseline;
  earlier_ = std::exchange(latest_, {});
  latest_.backlogs.reserve(earlier_.backlogs.size());
  ages_.BeginSample(now);
}

void TroubleWatch::EndSample() {
  earlier_ = {};
  ages_.EndSample();
}

void TroubleWatch::Record(const queue::Shard& shard, const queue::QueueStats& stats) {
  if (stats.stream) return RecordStream(shard.Config(stats.id)->stream(), stats);
  const auto note_front = [this](const auto& earlier, auto& latest, auto key, uint64_t number) {
    const auto before = earlier.find(key);
    const bool unmoved = before != earlier.end() && before->second.number == number;
    latest[key] = unmoved ? before->second : Front{number, now_};
  };
  const queue::QueueCounts& counts = stats.counts;
  ages_.Record(shard, stats);
  if (stats.counters.redelivered + 1 >= kPoisonReturns && counts.ready + counts.unacknowledged > 0)
    latest_.redelivering.insert(stats.id);
  if (counts.ready > 0) {
    const auto found = earlier_.backlogs.find(stats.id);
    Backlog backlog = found != earlier_.backlogs.end() ? found->second : Backlog();
    if (counts.ready > backlog.ready) backlog.grew_at = now_;
    if (counts.ready < backlog.ready || counts.consumers > 0 || baseline_) backlog.grew_at.reset();
    backlog.ready = counts.ready;
    backlog.has_consumers = counts.consumers > 0;
    latest_.backlogs[stats.id] = backlog;
  }
  if (counts.outbox + counts.kept > 0) {
    note_front(earlier_.outboxes, latest_.outboxes, stats.id, OutboxFront(shard, stats.id));
  }
  if (counts.unacknowledged > 0) {
    queue::VisitOldestDeliveries(
        shard, stats.id, [&](uint64_t consumer, queue::ConsumerRef /*address*/, uint64_t delivery) {
          note_front(earlier_.deliveries, latest_.deliveries, std::pair(stats.id, consumer),
                     delivery);
        });
  }
}

void TroubleWatch::RecordStream(const proto::QueueConfig::Stream& retention,
                                const queue::QueueStats& stats) {
  if (retention.has_max_age_ms()) return;
  const Growth::Size size{stats.counts.ready_body_bytes, now_};
  const auto before = earlier_.streams.find(stats.id);
  Growth growth = before != earlier_.streams.end() ? before->second : Growth{size, size};
  if (now_ - growth.newer.time >= std::chrono::minutes(30)) growth = {growth.newer, size};
  latest_.streams[stats.id] = growth;
}

std::optional<TroubleWatch::Finding> TroubleWatch::ExamineStream(const queue::Shard& shard,
                                                                 QueueId stream,
                                                                 const Growth& growth, Instant now,
                                                                 uint64_t disk_room) {
  // A short burst says little about a day.
  constexpr Duration kShortestTrend = std::chrono::minutes(30);
  const std::optional<queue::QueueCounts> counts = shard.Counts(stream);
  if (!counts || counts->ready_body_bytes <= growth.older.bytes) return std::nullopt;
  const proto::QueueConfig::Stream& retention = shard.Config(stream)->stream();
  const uint64_t bytes = counts->ready_body_bytes;
  if (retention.has_max_age_ms() ||
      (retention.has_max_bytes() &&
       retention.max_bytes() - std::min(retention.max_bytes(), bytes) <= disk_room))
    return std::nullopt;

  const double seconds =
      static_cast<double>(Seconds(std::max<Duration>(now - growth.older.time, kShortestTrend))) *
      static_cast<double>(disk_room) / static_cast<double>(bytes - growth.older.bytes);
  if (seconds > static_cast<double>(Seconds(kFillingNotice))) return std::nullopt;
  return Finding{QueueTrouble::STREAM_FILLING_DISK, static_cast<uint64_t>(seconds), *counts};
}

std::optional<TroubleWatch::Finding> TroubleWatch::Examine(
    const queue::Shard& shard, QueueId queue, Instant now,
    const proto::SurveyQuestion::Troubles& patience) const {
  const std::optional<queue::QueueCounts> counts = shard.Counts(queue);
  if (!counts) return std::nullopt;
  if (const auto outbox = latest_.outboxes.find(queue);
      outbox != latest_.outboxes.end() && now - outbox->second.since >= kOutboxPatience &&
      counts->outbox + counts->kept > 0 && OutboxFront(shard, queue) == outbox->second.number) {
    return Finding{QueueTrouble::DEAD_LETTERS_BLOCKED, Seconds(now - outbox->second.since),
                   *counts};
  }
  if (const queue::MostReturned most = queue::FindMostReturned(shard, queue);
      most.returns >= kPoisonReturns) {
    return Finding{QueueTrouble::POISON_MESSAGE, 0, *counts, most.holder, most};
  }

  Instant held_since = now;
  std::optional<queue::ConsumerRef> slowest;
  queue::VisitOldestDeliveries(
      shard, queue, [&](uint64_t consumer, queue::ConsumerRef address, uint64_t delivery) {
        const auto held = latest_.deliveries.find(std::pair(queue, consumer));
        const Instant since = held != latest_.deliveries.end() && held->second.number == delivery
                                  ? held->second.since
                                  : now;
        if (!slowest || since < held_since) slowest = address;
        held_since = std::min(held_since, since);
      });
  if (held_since < now && Seconds(now - held_since) >= patience.unacknowledged_seconds()) {
    return Finding{QueueTrouble::STUCK_UNACKNOWLEDGED, Seconds(now - held_since), *counts, slowest};
  }
  if (const uint64_t waited = Seconds(ages_.OldestIn(shard, queue, now));
      counts->consumers > 0 && patience.waiting_seconds() > 0 &&
      waited >= patience.waiting_seconds()) {
    return Finding{QueueTrouble::CONSUMERS_BEHIND, waited, *counts, slowest};
  }

  const auto found = latest_.backlogs.find(queue);
  const Backlog backlog = found != latest_.backlogs.end() ? found->second : Backlog();
  if (backlog.grew_at && now - *backlog.grew_at <= kGrowthMemory && counts->consumers == 0 &&
      counts->ready >= backlog.ready && !IsWaitingRoom(*shard.Config(queue))) {
    return Finding{QueueTrouble::GROWING_WITHOUT_CONSUMERS, Seconds(now - *backlog.grew_at),
                   *counts};
  }
  return std::nullopt;
}

std::vector<QueueId> TroubleWatch::FindSuspects(
    const queue::Shard& shard, Instant now, const proto::SurveyQuestion::Troubles& patience) const {
  std::vector<QueueId> suspects(latest_.redelivering.begin(), latest_.redelivering.end());
  for (const auto& [queue, front] : latest_.outboxes) suspects.push_back(queue);
  for (const auto& [key, front] : latest_.deliveries) {
    if (Seconds(now - front.since) >= patience.unacknowledged_seconds())
      suspects.push_back(key.first);
  }
  for (const auto& [queue, backlog] : latest_.backlogs) {
    if (backlog.grew_at && now - *backlog.grew_at <= kGrowthMemory) suspects.push_back(queue);
    if (backlog.has_consumers &&
        Seconds(ages_.OldestIn(shard, queue, now)) >= patience.waiting_seconds())
      suspects.push_back(queue);
  }
  for (const auto& [stream, growth] : latest_.streams) suspects.push_back(stream);
  std::ranges::sort(suspects);
  suspects.erase(std::unique(suspects.begin(), suspects.end()), suspects.end());
  return suspects;
}

void TroubleWatch::Report(const queue::Shard& shard, const catalog::Topology& topology, Instant now,
                          uint64_t disk_room, const proto::SurveyQuestion& question,
                          proto::ShardFigures& answer) const {
  const auto& names = question.scope().vhosts();
  const absl::flat_hash_set<absl::string_view> vhosts(names.begin(), names.end());
  std::vector<Finding> findings;
  for (const QueueId id : FindSuspects(shard, now, question.troubles())) {
    const catalog::Queue* queue = topology.FindQueue(QueueRef{GroupId(answer.id()), id});
    if (queue == nullptr || queue->hidden()) continue;
    if (!question.scope().all() && !vhosts.contains(ToAbsl(queue->vhost()))) continue;
    const auto growth = latest_.streams.find(id);
    if (const std::optional<Finding> finding =
            growth != latest_.streams.end()
                ? ExamineStream(shard, id, growth->second, now, disk_room)
                : Examine(shard, id, now, question.troubles())) {
      findings.emplace_back(*finding).queue = queue;
    }
  }
  answer.set_trouble_count(findings.size());
  const auto shown = std::min<size_t>(question.troubles().count(), findings.size());
  std::ranges::partial_sort(
      findings, findings.begin() + static_cast<ptrdiff_t>(shown), {}, [](const Finding& finding) {
        return std::pair(RankOf(finding.problem, finding.seconds, finding.counts.ready),
                         finding.queue->ref);
      });
  findings.resize(shown);
  for (const Finding& finding : findings) {
    QueueTrouble& trouble = *answer.add_troubles();
    trouble.set_vhost(std::string(finding.queue->vhost()));
    trouble.set_name(finding.queue->name);
    trouble.set_problem(finding.problem);
    trouble.set_seconds(finding.seconds);
    trouble.set_queue_id(finding.queue->ref.id.value());
    trouble.set_oldest_seconds(Seconds(ages_.OldestIn(shard, finding.queue->ref.id, now)));
    if (finding.consumer) *trouble.mutable_consumer() = AddressOf(*finding.consumer);
    if (finding.poison.returns > 0)
      trouble.set_message_id(Text(finding.poison.lane, "-", finding.poison.id));
    trouble.set_returns(finding.poison.returns);
    Figures& figures = *trouble.mutable_figures();
    Add(figures, Figures::READY, finding.counts.ready);
    Add(figures, Figures::UNACKNOWLEDGED, finding.counts.unacknowledged);
    Add(figures, Figures::OUTBOX, finding.counts.outbox + finding.counts.kept);
    Add(figures, Figures::CONSUMERS, finding.counts.consumers);
  }
}

}  // namespace quorate::management
