#include "broker/cluster/replication/snapshots.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "storage/segments.h"

namespace quorate::cluster {

proto::Snapshot::Offer EncodeOffer(const storage::Checkpoint& checkpoint) {
  proto::Snapshot::Offer offer;
  offer.set_index(checkpoint.applied.index.value());
  offer.set_term(checkpoint.applied.term.value());
  offer.set_configuration(std::string(raft::EncodeConfiguration(checkpoint.configuration).view()));
  return offer;
}

std::optional<storage::Checkpoint> DecodeOffer(const proto::Snapshot::Offer& offer) {
  absl::StatusOr<raft::Configuration> configuration =
      raft::DecodeConfiguration(offer.configuration());
  if (!configuration.ok() || std::max(offer.term(), offer.index()) > raft::kMaxNumber) {
    return std::nullopt;
  }
  const raft::Position position{Term(offer.term()), Index(offer.index())};
  return storage::Checkpoint{position, *std::move(configuration), position};
}

SharedBytes EncodeMessages(std::span<const StoredMessage> messages) {
  std::string payload;
  for (const StoredMessage& message : messages) {
    PutVarint(payload, message.meta.id);
    PutVarint(payload, message.meta.body_size);
    PutVarint(payload, message.meta.deadline.time_since_epoch().count());
    PutVarint(payload, message.record.size());
    payload.append(message.record.view());
    if (!message.shared) continue;
    PutVarint(payload, message.shared.value());
    PutVarint(payload, message.meta.record_size);
  }
  return SharedBytes(std::move(payload));
}

std::optional<LaneMessages> DecodeMessages(const proto::Snapshot::Range& range,
                                           const SharedBytes& payload) {
  LaneMessages lane{LaneOf(range), {}};
  uint64_t lowest = range.begin();
  for (ByteReader reader(payload.view()); !reader.empty();) {
    StoredMessage& message = lane.messages.emplace_back();
    message.meta.id = reader.Varint();
    message.meta.body_size = reader.Varint();
    message.meta.deadline = WallTime(Duration(static_cast<int64_t>(reader.Varint())));
    message.record = payload.Share(reader.Bytes(reader.Varint()));
    message.meta.record_size = message.record.size();
    if (message.record.empty()) {
      message.shared = SharedId(reader.Varint());
      message.meta.record_size = reader.Varint();
      if (!message.shared || IsSharedLane(lane.lane)) reader.Fail();
    }
    if (!reader.ok() || message.meta.id < lowest || message.meta.id >= range.end()) {
      return std::nullopt;
    }
    lowest = message.meta.id + 1;
  }
  return lane;
}

namespace {

constexpr Duration kUnusedOfferLimit{10'000};

void AddRecords(const storage::DiskView& view, GroupId group, const std::string& after_key,
                size_t budget, proto::Snapshot::Chunk& chunk) {
  std::optional<std::string_view> after;
  if (!after_key.empty()) after = after_key;
  for (StateRecord& record : storage::ReadRecords(view, group, after, budget).records) {
    proto::Snapshot::Record& sent = *chunk.add_records();
    sent.set_key(std::move(record.key));
    sent.set_value(std::move(record.value).value_or(""));
  }
}

absl::StatusOr<PeerMessage> ReadChunk(const storage::DiskView& view, GroupId group,
                                      const proto::Snapshot& request, size_t budget) {
  PeerMessage message = PeerMessage::ForGroup(group);
  proto::Snapshot& answer = *message.envelope.mutable_snapshot();
  answer.set_transfer(request.transfer());
  answer.set_step(request.step());
  proto::Snapshot::Chunk& chunk = *answer.mutable_chunk();
  if (request.pull().ranges().empty()) {
    AddRecords(view, group, request.pull().after_key(), budget, chunk);
  }
  for (const proto::Snapshot::Range& range : request.pull().ranges()) {
    const absl::StatusOr<std::vector<StoredMessage>> messages =
        storage::ReadAsStored(view, group, LaneOf(range), {range.begin(), range.end()}, budget);
    if (!messages.ok()) return messages.status();
    proto::Snapshot::Range& covered = *chunk.add_covered() = range;
    const size_t size = message.payloads.emplace_back(EncodeMessages(*messages)).size();
    // A read that stopped short has come to the budget, and its payload to more.
    if (size >= budget) {
      covered.set_end(messages->back().meta.id + 1);
      break;
    }
    budget -= size;
  }
  return message;
}

size_t SizeOf(const PeerMessage& chunk) {
  size_t size = chunk.envelope.ByteSizeLong();
  for (const SharedBytes& payload : chunk.payloads) size += payload.size();
  return size;
}

}  // namespace

void SnapshotSender::Offer(MemberId peer, const storage::Checkpoint& checkpoint) {
  if (OfferAgain(peer, checkpoint.log_base.index)) return;
  LogInfo("offering ", catalog::NameOf(context_.roster(), peer), " a snapshot of ",
          catalog::NameOf(group_));
  transfers_[peer] = {context_.random(), checkpoint, context_.node.disk->View(),
                      context_.loop.Now()};
  OfferAgain(peer, checkpoint.log_base.index);
}

bool SnapshotSender::OfferAgain(MemberId peer, Index log_base) {
  const auto found = transfers_.find(peer);
  if (found == transfers_.end()) return false;
  const Transfer& transfer = found->second;
  // A transfer under way is finished even if the log has moved on: the next then has little to do.
  const bool is_under_way = context_.loop.Now() - transfer.last_used < Duration(1000);
  if (transfer.checkpoint.applied.index < log_base && !is_under_way) return false;
  PeerMessage message = PeerMessage::ForGroup(group_);
  message.envelope.mutable_snapshot()->set_transfer(transfer.id);
  *message.envelope.mutable_snapshot()->mutable_offer() = EncodeOffer(transfer.checkpoint);
  context_.messenger.Send(peer, std::move(message));
  return true;
}

void SnapshotSender::Handle(const PeerMessage& message) {
  const auto found = transfers_.find(message.from());
  const proto::Snapshot& request = message.envelope.snapshot();
  if (found == transfers_.end() || found->second.id != request.transfer()) return;
  Transfer& transfer = found->second;
  transfer.last_used = context_.loop.Now();
  if (!request.has_pull()) return;
  if (request.attempt() != 0 && request.attempt() == transfer.attempt &&
      request.step() == transfer.step) {
    Reassure(message.from(), transfer);
  } else {
    Serve(message.from(), transfer, request);
  }
}

void SnapshotSender::Serve(MemberId peer, Transfer& transfer, const proto::Snapshot& request) {
  transfer.step = request.step();
  transfer.attempt = request.attempt();
  ++transfer.reads;
  context_.Read(
      lifetime_,
      [view = transfer.view, group = group_, request,
       budget = context_.node.options.snapshot_chunk_bytes](const storage::DiskView& /*newest*/) {
        return ReadChunk(*view, group, request, budget);
      },
      [this, peer, id = transfer.id](absl::StatusOr<PeerMessage> chunk) {
        if (!chunk.ok()) return context_.FailStorage(group_, chunk.status());
        if (const auto found = transfers_.find(peer);
            found != transfers_.end() && found->second.id == id) {
          CHECK(found->second.reads > 0);
          --found->second.reads;
          found->second.bytes_sent += SizeOf(*chunk);
          largest_transfer_ = std::max(largest_transfer_, found->second.bytes_sent);
        }
        context_.messenger.Send(peer, *std::move(chunk), raft::Traffic::kSnapshot);
      });
}

void SnapshotSender::Reassure(MemberId peer, const Transfer& transfer) {
  PeerMessage message = PeerMessage::ForGroup(group_);
  proto::Snapshot& answer = *message.envelope.mutable_snapshot();
  answer.set_transfer(transfer.id);
  answer.set_step(transfer.step);
  answer.set_attempt(transfer.attempt);
  proto::Snapshot::Served& served = *answer.mutable_served();
  context_.messenger.Send(peer, message);
  if (transfer.reads > 0) return;
  served.set_follows_chunk(true);
  context_.messenger.Send(peer, std::move(message), raft::Traffic::kSnapshot);
}

void SnapshotSender::Tick(const raft::Raft& raft) {
  absl::erase_if(transfers_, [&](const auto& entry) {
    const Transfer& transfer = entry.second;
    return context_.loop.Now() - transfer.last_used > kUnusedOfferLimit ||
           std::ranges::any_of(raft.Progress(), [&](const raft::PeerProgress& peer) {
             return peer.member == entry.first && peer.match >= transfer.checkpoint.applied.index;
           });
  });
}

SnapshotSender::Progress SnapshotSender::ProgressOf(MemberId peer) const {
  const auto found = transfers_.find(peer);
  if (found == transfers_.end()) return {};
  return {found->second.checkpoint.applied.index, found->second.bytes_sent};
}

std::optional<Index> SnapshotSender::LowestOffer() const {
  std::optional<Index> lowest;
  for (const auto& [peer, transfer] : transfers_) {
    const Index index = transfer.checkpoint.applied.index;
    lowest = std::min(lowest.value_or(index), index);
  }
  return lowest;
}

namespace {

constexpr Duration kPullTimeout{1000};
constexpr int kMostRepeats = 4;
constexpr size_t kRangesPerPull = 256;

// A message that is live in the snapshot and lies below the replica's own tail was live at the
// replica's checkpoint too, so it is already on this disk. Any other is newer, and so is the shared
// record that it may refer to. Those come first.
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

void SnapshotReceiver::Handle(const PeerMessage& message, const raft::Raft& raft) {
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

void SnapshotReceiver::Accept(const PeerMessage& message, const raft::Raft& raft) {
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

void SnapshotReceiver::TakeMessages(Transfer& transfer, const PeerMessage& message) {
  const auto& covered = message.envelope.snapshot().chunk().covered();
  SegmentChanges changes;
  size_t bytes = 0;
  bool is_sound = !covered.empty() && std::cmp_equal(covered.size(), message.payloads.size());
  for (int i = 0; is_sound && i < covered.size(); ++i) {
    std::optional<LaneMessages> lane = DecodeMessages(covered[i], message.payloads[i]);
    is_sound = lane && !transfer.missing.empty() &&
               lane->lane == LaneOf(transfer.missing.front()) &&
               covered[i].begin() == transfer.missing.front().begin();
    if (!lane || !is_sound) break;
    changes.added.push_back(*std::move(lane));
    bytes += message.payloads[i].size();
    transfer.missing.front().set_begin(covered[i].end());
    if (covered[i].end() >= transfer.missing.front().end()) transfer.missing.pop_front();
  }
  if (!is_sound) {
    Abandon("a chunk is malformed");
    return;
  }
  context_.Read(
      lifetime_,
      [group = group_, changes = std::move(changes)](
          const storage::DiskView& view) -> absl::StatusOr<storage::DiskBatch> {
        storage::DiskBatch batch;
        absl::Status applied = storage::ApplySegmentChanges(view, group, changes, batch);
        if (!applied.ok()) return applied;
        return batch;
      },
      [this, &transfer, bytes](absl::StatusOr<storage::DiskBatch> batch) {
        if (!batch.ok()) return Abandon(FromAbsl(batch.status().message()));
        context_.Write(*std::move(batch), storage::Disk::Sync::kNo, lifetime_,
                       [this, &transfer, bytes] { Continue(transfer, bytes); });
      });
}

void SnapshotReceiver::Continue(Transfer& transfer, size_t received_bytes) {
  // One pull at a time, or a chunk could overtake the write of the one before.
  CHECK(!transfer.asked_at);
  if (transfer.live && transfer.missing.empty()) {
    Install(transfer);
    return;
  }
  const Instant now = context_.loop.Now();
  const Instant start = std::max(now, context_.snapshot_allowed_at);
  context_.snapshot_allowed_at =
      start + Duration(received_bytes * 1000 / context_.node.options.snapshot_bytes_per_second);
  context_.loop.PostAfter(start - now, lifetime_.Guard([this, &transfer] { Pull(transfer); }));
}

void SnapshotReceiver::Pull(Transfer& transfer) {
  ++transfer.attempt;
  RepeatPull(transfer);
}

void SnapshotReceiver::RepeatPull(Transfer& transfer) {
  // Until then the group's own checkpoints may write segments too.
  CHECK(transfer.is_prepared);
  PeerMessage message = PeerMessage::ForGroup(group_);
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
  context_.messenger.Send(transfer.source, std::move(message));
}

void SnapshotReceiver::KeepAlive(const Transfer& transfer) {
  PeerMessage message = PeerMessage::ForGroup(group_);
  message.envelope.mutable_snapshot()->set_transfer(transfer.id);
  message.envelope.mutable_snapshot()->mutable_keep_alive();
  context_.messenger.Send(transfer.source, std::move(message));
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
        CHECK(transfer_ && transfer.missing.empty());
        Transfer finished = std::move(transfer);
        transfer_.reset();
        host_.InstallSnapshot(finished.checkpoint, std::move(finished.records), *std::move(batch));
      });
}

void SnapshotReceiver::Abandon(std::string_view reason) {
  // Otherwise the host has no hold on checkpoints to release.
  CHECK(transfer_ && transfer_->is_prepared);
  LogInfo("abandoned a snapshot of ", catalog::NameOf(group_), ": ", reason);
  transfer_.reset();
  lifetime_.Reset();
  // The checkpoint that sweeps up must see the segments that are still being written.
  context_.Write({}, storage::Disk::Sync::kNo, abandoning_, [this] { host_.AbandonSnapshot(); });
}

}  // namespace quorate::cluster
