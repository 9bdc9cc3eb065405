#include "broker/cluster/replication/state_machine.h"

#include <cstdint>
#include <iterator>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "storage/checkpoint.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

// A multiple of the usual interval between checkpoints.
constexpr uint64_t kLargestWrite = 2;
// Each takes two keys at least, and every commit on the node waits for them.
constexpr uint64_t kMostLanesPerWrite = 1024;

struct Step {
  storage::DiskBatch batch;
  // What is left to write, if anything.
  std::unique_ptr<PendingCheckpoint> rest;
};

// Takes the first of `added`, until they come to `limit`.
SegmentChanges TakeSomeMessages(std::vector<LaneMessages>& added, uint64_t limit) {
  auto end = added.begin();
  for (uint64_t bytes = 0; end != added.end() && bytes < limit; ++end) {
    bytes += limit / kMostLanesPerWrite;
    for (const StoredMessage& message : end->messages) {
      bytes += message.shared ? storage::kReferenceBytes : message.record.size();
    }
  }
  SegmentChanges some;
  some.added.assign(std::make_move_iterator(added.begin()), std::make_move_iterator(end));
  added.erase(added.begin(), end);
  return some;
}

absl::StatusOr<Step> Prepare(const storage::DiskView& view, uint64_t limit,
                             std::unique_ptr<PendingCheckpoint> checkpoint) {
  const GroupId group = checkpoint->group;
  StateMachine::Changes& changes = checkpoint->changes;
  Step step;
  if (const auto kept = std::exchange(checkpoint->kept, std::nullopt)) {
    absl::Status swept = storage::SweepSegments(view, group, *kept, step.batch);
    if (!swept.ok()) return swept;
  }
  if (!step.batch.changes.empty()) {
    step.rest = std::move(checkpoint);
    return step;
  }

  SegmentChanges segments = TakeSomeMessages(changes.segments.added, limit);
  const bool is_last = changes.segments.added.empty();
  if (is_last) {
    segments.dead = std::move(changes.segments.dead);
    segments.deleted_queues = std::move(changes.segments.deleted_queues);
  }
  absl::Status applied = storage::ApplySegmentChanges(view, group, segments, step.batch);
  if (!applied.ok()) return applied;
  if (!is_last) {
    step.rest = std::move(checkpoint);
    return step;
  }
  storage::PutRecords(group, std::move(changes.records), step.batch);
  for (auto& change : checkpoint->batch.changes) step.batch.changes.push_back(std::move(change));
  return step;
}

}  // namespace

void WriteCheckpoint(const LoopContext& context, const Lifetime& lifetime,
                     PendingCheckpoint checkpoint) {
  const GroupId group = checkpoint.group;
  Task done = std::move(checkpoint.done);
  context.Read(
      lifetime,
      [limit = kLargestWrite * context.node.options.checkpoint_bytes,
       pending = std::make_unique<PendingCheckpoint>(std::move(checkpoint))](
          const storage::DiskView& view) mutable {
        return Prepare(view, limit, std::move(pending));
      },
      [&context, &lifetime, group, then = std::move(done)](absl::StatusOr<Step> step) mutable {
        if (!step.ok()) {
          context.FailStorage(group, step.status());
          return;
        }
        if (step->rest != nullptr) {
          step->rest->done = std::move(then);
          then = [&context, &lifetime, rest = std::move(step->rest)]() mutable {
            WriteCheckpoint(context, lifetime, std::move(*rest));
          };
        }
        context.Write(std::move(step->batch), storage::Disk::Sync::kNo, lifetime, std::move(then));
      });
}

}  // namespace quorate::cluster
