#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/ids.h"
#include "base/time.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/monitoring/age_watch.h"
#include "broker/queue/shard/shard.h"
#include "proto/survey.pb.h"

namespace quorate::management {

// By QueueTrouble::Problem.
inline constexpr std::array kProblemNames = {"dead_letters_blocked",      "stuck_unacknowledged",
                                             "growing_without_consumers", "poison_message",
                                             "consumers_behind",          "stream_filling_disk"};

// Lists that many for each shard, with the usual patience.
proto::SurveyQuestion::Troubles UsualTroubles(uint32_t count);

// Less is worse.
using TroubleRank = std::pair<int, int64_t>;
TroubleRank RankOf(proto::QueueTrouble::Problem problem, uint64_t seconds, uint64_t ready);

// Finds the queues of one replica that need attention, by comparing samples. It remembers nothing
// of an empty queue, and what it knows is neither replicated nor saved.
class TroubleWatch {
 public:
  // For how long a queue counts as growing once it has grown.
  static constexpr Duration kGrowthMemory = std::chrono::minutes(5);
  static constexpr Duration kOutboxPatience = std::chrono::seconds(10);
  // A message that has been given back this often is poison.
  static constexpr uint32_t kPoisonReturns = 10;
  // A stream needs attention once it would fill a disk within this.
  static constexpr Duration kFillingNotice = std::chrono::hours(24);

  // Call it, and then Record() for each queue. Nothing counts as having grown in a `baseline`.
  void BeginSample(Instant now, bool baseline);
  void Record(const queue::Shard& shard, const queue::QueueStats& stats);
  void EndSample();
  const AgeWatch& ages() const { return ages_; }

  // Leaves out what has been put right since the last sample. `disk_room` is the least of any
  // replica.
  void Report(const queue::Shard& shard, const catalog::Topology& topology, Instant now,
              uint64_t disk_room, const proto::SurveyQuestion& question,
              proto::ShardFigures& answer) const;

 private:
  struct Backlog {
    uint64_t ready = 0;
    // While it had no consumer, if it has not shrunk since.
    std::optional<Instant> grew_at;
    bool has_consumers = false;
  };
  // The number at the front of a line, and when it was first seen there.
  struct Front {
    uint64_t number = 0;
    Instant since;
  };
  // A stream's size at two earlier moments. The older is up to an hour ago.
  struct Growth {
    struct Size {
      uint64_t bytes = 0;
      Instant time;
    };

    Size older;
    Size newer;
  };

  struct Sample {
    absl::flat_hash_map<QueueId, Backlog> backlogs;
    // Of the dead letters that are kept, or else of the outbox.
    absl::flat_hash_map<QueueId, Front> outboxes;
    // By queue and consumer.
    absl::flat_hash_map<std::pair<QueueId, uint64_t>, Front> deliveries;
    // The queues that have redelivered anything, and may again.
    absl::flat_hash_set<QueueId> redelivering;
    // Of those without a limit on age.
    absl::flat_hash_map<QueueId, Growth> streams;
  };
  struct Finding;

  std::optional<Finding> Examine(const queue::Shard& shard, QueueId queue, Instant now,
                                 const proto::SurveyQuestion::Troubles& patience) const;
  void RecordStream(const proto::QueueConfig::Stream& retention, const queue::QueueStats& stats);
  static std::optional<Finding> ExamineStream(const queue::Shard& shard, QueueId stream,
                                              const Growth& growth, Instant now,
                                              uint64_t disk_room);
  std::vector<QueueId> FindSuspects(const queue::Shard& shard, Instant now,
                                    const proto::SurveyQuestion::Troubles& patience) const;

  Instant now_;
  bool baseline_ = false;
  Sample earlier_;
  Sample latest_;
  AgeWatch ages_;
};

}  // namespace quorate::management
