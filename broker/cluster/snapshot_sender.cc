#include "broker/cluster/snapshot_sender.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster.h"
#include "broker/cluster/snapshot_coding.h"
#include "storage/segments.h"

namespace quorate::cluster {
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

absl::StatusOr<Message> ReadChunk(const storage::DiskView& view, GroupId group,
                                  const proto::Snapshot& request, size_t budget) {
  Message message = Message::ForGroup(group);
  proto::Snapshot& answer = *message.envelope.mutable_snapshot();
  answer.set_transfer(request.transfer());
  answer.set_step(request.step());
  proto::Snapshot::Chunk& chunk = *answer.mutable_chunk();
  if (request.pull().ranges().empty()) {
    AddRecords(view, group, request.pull().after_key(), budget, chunk);
  }
  for (const proto::Snapshot::Range& range : request.pull().ranges()) {
    const absl::StatusOr<std::vector<StoredMessage>> messages =
        storage::ReadMessages(view, group, LaneOf(range), {range.begin(), range.end()}, budget);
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

size_t SizeOf(const Message& chunk) {
  size_t size = chunk.envelope.ByteSizeLong();
  for (const SharedBytes& payload : chunk.payloads) size += payload.size();
  return size;
}

}  // namespace

void SnapshotSender::Offer(MemberId peer, const storage::Checkpoint& checkpoint) {
  if (OfferAgain(peer, checkpoint.log_base.index)) return;
  LogInfo("offering ", catalog::NameOf(context_.roster(), peer), " a snapshot of ",
          catalog::NameOf(group_));
  transfers_[peer] = {context_.random(), checkpoint, context_.site.disk->View(),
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
  Message message = Message::ForGroup(group_);
  message.envelope.mutable_snapshot()->set_transfer(transfer.id);
  *message.envelope.mutable_snapshot()->mutable_offer() = EncodeOffer(transfer.checkpoint);
  context_.courier.Send(peer, std::move(message));
  return true;
}

void SnapshotSender::Handle(const Message& message) {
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
       budget = context_.site.options.snapshot_chunk_bytes](const storage::DiskView& /*newest*/) {
        return ReadChunk(*view, group, request, budget);
      },
      [this, peer, id = transfer.id](absl::StatusOr<Message> chunk) {
        if (!chunk.ok()) return context_.FailStorage(group_, chunk.status());
        if (const auto found = transfers_.find(peer);
            found != transfers_.end() && found->second.id == id) {
          --found->second.reads;
          found->second.bytes_sent += SizeOf(*chunk);
          largest_transfer_ = std::max(largest_transfer_, found->second.bytes_sent);
        }
        context_.courier.Send(peer, *std::move(chunk), raft::Traffic::kSnapshot);
      });
}

void SnapshotSender::Reassure(MemberId peer, const Transfer& transfer) {
  Message message = Message::ForGroup(group_);
  proto::Snapshot& answer = *message.envelope.mutable_snapshot();
  answer.set_transfer(transfer.id);
  answer.set_step(transfer.step);
  answer.set_attempt(transfer.attempt);
  proto::Snapshot::Served& served = *answer.mutable_served();
  context_.courier.Send(peer, message);
  if (transfer.reads > 0) return;
  served.set_follows_chunk(true);
  context_.courier.Send(peer, std::move(message), raft::Traffic::kSnapshot);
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

std::optional<Index> SnapshotSender::LowestOffer() const {
  std::optional<Index> lowest;
  for (const auto& [peer, transfer] : transfers_) {
    const Index index = transfer.checkpoint.applied.index;
    lowest = std::min(lowest.value_or(index), index);
  }
  return lowest;
}

}  // namespace quorate::cluster
