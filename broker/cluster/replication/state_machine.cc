#include "broker/cluster/replication/state_machine.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "storage/checkpoint.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

// A multiple of the usual interval between checkpoints.
constexpr uint64_t kLargestWrite = 2;

struct Step {
  storage::DiskBatch batch;
  // What is left to write, if anything.
  std::unique_ptr<PendingCheckpoint> rest;
};

// Returns false, having moved all of `added` to `batch`, if that takes less than `limit`.
bool PutSomeMessages(GroupId group, std::vector<LaneMessages>& added, uint64_t limit,
                     storage::DiskBatch& batch) {
  for (uint64_t bytes = 0; !added.empty(); added.pop_back()) {
    if (bytes >= limit) return true;
    for (const StoredMessage& message : added.back().messages) bytes += message.record.size();
    storage::PutMessages(group, added.back(), batch);
  }
  return false;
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
  if (!step.batch.changes.empty() ||
      PutSomeMessages(group, changes.segments.added, limit, step.batch)) {
    step.rest = std::move(checkpoint);
    return step;
  }
  storage::ApplySegmentChanges(view, group, changes.segments, step.batch);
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
