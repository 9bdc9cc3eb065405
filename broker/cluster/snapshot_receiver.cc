#include "broker/cluster/snapshot_receiver.h"

#include <algorithm>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/log.h"
#include "broker/catalog/roster.h"
#include "broker/cluster/snapshot_coding.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr Duration kPullTimeout{1000};
constexpr int kMostRepeats = 4;
constexpr size_t kRangesPerPull = 256;

// A message that is live in the snapshot and lies below the replica's own tail was live at the
// replica's checkpoint too, so it is already on this disk.
Fifo<proto::Snapshot::Range> Missing(const std::vector<LiveIds>& live,
                                     const std::vector<LiveIds>& stored) {
  absl::btree_map<LaneId, uint64_t> tails;
  for (const LiveIds& lane : stored) tails[lane.lane] = lane.tail;
  Fifo<proto::Snapshot::Range> missing;
  for (const LiveIds& lane : live) {
    if (lane.ranges.empty()) continue;
    proto::Snapshot::Range range;
    range.set_queue(lane.lane.queue.value());
    range.set_lane(lane.lane.lane);
    range.set_begin(std::max(lane.ranges.front().begin, tails[lane.lane]));
    range.set_end(lane.ranges.back().end);
    if (range.begin() < range.end()) missing.push_back(std::move(range));
  }
  return missing;
}

}  // namespace

void SnapshotReceiver::Handle(const Message& message, const raft::Raft& raft) {
  const proto::Snapshot& snapshot = message.envelope.snapshot();
  if (!transfer_) {
    if (snapshot.has_offer()) Accept(message, raft);
    return;
  }
  Transfer& transfer = *transfer_;
  if (snapshot.transfer() != transfer.id || snapshot.step() != transfer.step ||
      !transfer.asked_at) {
    return;
  }
  if (snapshot.has_served()) {
    transfer.repeats = 0;
    if (snapshot.served().follows_chunk() && snapshot.attempt() == transfer.attempt) Pull(transfer);
  }
  if (!snapshot.has_chunk()) return;
  transfer.asked_at.reset();
  transfer.repeats = 0;
  ++transfer.step;
  if (transfer.live) {
    TakeMessages(transfer, message);
  } else {
    TakeRecords(transfer, snapshot.chunk());
  }
}

void SnapshotReceiver::Accept(const Message& message, const raft::Raft& raft) {
  std::optional<storage::Checkpoint> checkpoint = DecodeOffer(message.envelope.snapshot().offer());
  if (!checkpoint || checkpoint->applied.index <= raft.commit()) return;
  Transfer& transfer =
      transfer_.emplace(Transfer{message.from(), message.envelope.snapshot().transfer(),
                                 *std::move(checkpoint), raft.last_index()});
  host_.PrepareForSnapshot([this, &transfer] {
    transfer.is_prepared = true;
    Pull(transfer);
  });
}

void SnapshotReceiver::Tick(const raft::Raft& raft) {
  if (!transfer_) return;
  Transfer& transfer = *transfer_;
  if (keep_alives_.Beats(context_.loop.Now())) KeepAlive(transfer);
  if (!transfer.is_prepared) return;
  if (raft.last_index() != transfer.log_end) {
    Abandon("the log has arrived instead");
  } else if (transfer.asked_at && context_.loop.Now() - *transfer.asked_at > kPullTimeout) {
    if (++transfer.repeats > kMostRepeats) {
      Abandon("its sender does not answer");
    } else {
      RepeatPull(transfer);
    }
  }
}

void SnapshotReceiver::TakeRecords(Transfer& transfer, const proto::Snapshot::Chunk& chunk) {
  for (const proto::Snapshot::Record& record : chunk.records()) {
    transfer.records.push_back({record.key(), record.value()});
  }
  if (chunk.records().empty()) {
    absl::StatusOr<std::vector<LiveIds>> live = machine_.Survey(transfer.records);
    if (!live.ok()) {
      Abandon(FromAbsl(live.status().message()));
      return;
    }
    transfer.missing = Missing(*live, machine_.StoredTails());
    transfer.live = *std::move(live);
  }
  Continue(transfer, chunk.ByteSizeLong());
}

void SnapshotReceiver::TakeMessages(Transfer& transfer, const Message& message) {
  const auto& covered = message.envelope.snapshot().chunk().covered();
  storage::DiskBatch batch;
  size_t bytes = 0;
  bool is_sound = !covered.empty() && std::cmp_equal(covered.size(), message.payloads.size());
  for (int i = 0; is_sound && i < covered.size(); ++i) {
    const std::optional<LaneMessages> lane = DecodeMessages(covered[i], message.payloads[i]);
    is_sound = lane && !transfer.missing.empty() &&
               lane->lane == LaneOf(transfer.missing.front()) &&
               covered[i].begin() == transfer.missing.front().begin();
    if (!lane || !is_sound) break;
    storage::PutMessages(group_, *lane, batch);
    bytes += message.payloads[i].size();
    transfer.missing.front().set_begin(covered[i].end());
    if (covered[i].end() >= transfer.missing.front().end()) transfer.missing.pop_front();
  }
  if (!is_sound) {
    Abandon("a chunk is malformed");
    return;
  }
  context_.Write(std::move(batch), storage::Disk::Sync::kNo, lifetime_,
                 [this, &transfer, bytes] { Continue(transfer, bytes); });
}

void SnapshotReceiver::Continue(Transfer& transfer, size_t received_bytes) {
  if (transfer.live && transfer.missing.empty()) {
    Install(transfer);
    return;
  }
  const Instant now = context_.loop.Now();
  const Instant start = std::max(now, context_.snapshot_allowed_at);
  context_.snapshot_allowed_at =
      start + Duration(received_bytes * 1000 / context_.site.options.snapshot_bytes_per_second);
  context_.loop.PostAfter(start - now, lifetime_.Guard([this, &transfer] { Pull(transfer); }));
}

void SnapshotReceiver::Pull(Transfer& transfer) {
  ++transfer.attempt;
  RepeatPull(transfer);
}

void SnapshotReceiver::RepeatPull(Transfer& transfer) {
  Message message = Message::ForGroup(group_);
  proto::Snapshot& snapshot = *message.envelope.mutable_snapshot();
  snapshot.set_transfer(transfer.id);
  snapshot.set_step(transfer.step);
  snapshot.set_attempt(transfer.attempt);
  proto::Snapshot::Pull& pull = *snapshot.mutable_pull();
  if (!transfer.records.empty()) pull.set_after_key(transfer.records.back().key);
  for (size_t i = 0; i < std::min(kRangesPerPull, transfer.missing.size()); ++i) {
    *pull.add_ranges() = transfer.missing[i];
  }
  transfer.asked_at = context_.loop.Now();
  context_.courier.Send(transfer.source, std::move(message));
}

void SnapshotReceiver::KeepAlive(const Transfer& transfer) {
  Message message = Message::ForGroup(group_);
  message.envelope.mutable_snapshot()->set_transfer(transfer.id);
  message.envelope.mutable_snapshot()->mutable_keep_alive();
  context_.courier.Send(transfer.source, std::move(message));
}

void SnapshotReceiver::Install(Transfer& transfer) {
  context_.Read(
      lifetime_,
      [group = group_, records = transfer.records,
       live = transfer.live.value_or(std::vector<LiveIds>())](
          const storage::DiskView& view) mutable -> absl::StatusOr<storage::DiskBatch> {
        storage::DiskBatch batch;
        storage::EraseRecords(view, group, batch);
        storage::PutRecords(group, std::move(records), batch);
        absl::Status swept = storage::SweepSegments(view, group, live, batch);
        if (!swept.ok()) return swept;
        return batch;
      },
      [this, &transfer](absl::StatusOr<storage::DiskBatch> batch) {
        if (!batch.ok()) {
          context_.FailStorage(group_, batch.status());
          return;
        }
        Transfer finished = std::move(transfer);
        transfer_.reset();
        host_.InstallSnapshot(finished.checkpoint, std::move(finished.records), *std::move(batch));
      });
}

void SnapshotReceiver::Abandon(std::string_view reason) {
  LogInfo("abandoned a snapshot of ", catalog::NameOf(group_), ": ", reason);
  transfer_.reset();
  lifetime_.Reset();
  // The checkpoint that sweeps up must see the segments that are still being written.
  context_.Write({}, storage::Disk::Sync::kNo, abandoning_, [this] { host_.AbandonSnapshot(); });
}

}  // namespace quorate::cluster
