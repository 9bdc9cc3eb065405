#include "broker/cluster/shard/backlog_copier.h"

#include <algorithm>
#include <vector>

#include "base/log.h"
#include "broker/queue/shard/queue.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

// The destination's other queues wait behind what is on its way.
constexpr size_t kLargestCopyBytes = size_t{256} << 10;
constexpr size_t kCopiesInFlight = 8;

size_t CopyBytes(const LoopContext& context) {
  return std::min<size_t>(kLargestCopyBytes, context.node.options.snapshot_chunk_bytes);
}

bool IsLive(const std::vector<IdRange>& live, uint64_t id) {
  const auto range = std::ranges::upper_bound(live, id, {}, &IdRange::end);
  return range != live.end() && range->begin <= id;
}

}  // namespace

bool BacklogCopier::Advance(bool hurries) {
  for (const queue::Lane& lane : shard_.FindQueue(from_.id)->lanes()) {
    do {
      if (is_waiting_ || unanswered_bytes_ >= kCopiesInFlight * CopyBytes(context_)) return false;
    } while (is_stream_ ? CopyFromStream(lane, hurries) : CopyFrom(lane, hurries));
  }
  return true;
}

bool BacklogCopier::CopyFrom(const queue::Lane& lane, bool hurries) {
  uint64_t& next = next_[lane.id().lane];
  if (next >= lane.tail()) return false;
  const std::vector<IdRange> live = lane.Live().ranges;
  std::vector<StoredMessage> cached;
  size_t bytes = 0;
  for (auto range = std::ranges::upper_bound(live, next, {}, &IdRange::end); range != live.end();
       ++range) {
    for (next = std::max(next, range->begin); next < range->end; ++next) {
      StoredMessage message = lane.cache().Message(next);
      if (message.record.empty() || bytes >= CopyBytes(context_)) break;
      bytes += message.record.size();
      cached.push_back(std::move(message));
    }
    if (next < range->end) break;
  }
  if (!cached.empty()) {
    Send(lane.id().lane, cached);
    return true;
  }
  if (!IsLive(live, next)) {
    next = lane.tail();
    return false;
  }
  ReadInTurn(lane.id(), {next, lane.tail()}, hurries);
  return true;
}

bool BacklogCopier::CopyFromStream(const queue::Lane& lane, bool hurries) {
  const std::vector<IdRange> live = lane.Live().ranges;
  uint64_t& next = next_[lane.id().lane];
  if (live.empty() || next >= lane.tail()) return false;
  next = std::max(next, live.front().begin);
  if (next < lane.cache().first_cached()) {
    ReadInTurn(lane.id(), {next, lane.cache().first_cached()}, hurries);
    return true;
  }
  std::vector<StoredMessage> cached;
  size_t bytes = 0;
  lane.cache().Visit(next, [&](const StoredMessage& message) {
    cached.push_back(message);
    return (bytes += message.record.size()) < CopyBytes(context_);
  });
  CHECK(!cached.empty());
  next = cached.back().meta.id + 1;
  Send(lane.id().lane, cached);
  return true;
}

void BacklogCopier::ReadInTurn(LaneId lane, IdRange ids, bool hurries) {
  is_waiting_ = true;
  if (const Duration wait = context_.snapshot_allowed_at - context_.loop.Now();
      !hurries && wait > Duration(0)) {
    context_.loop.PostAfter(std::min(wait, kTickPeriod), lifetime_.Guard([this] {
      is_waiting_ = false;
      on_progress_();
    }));
  } else {
    Read(lane, ids);
  }
}

// The first is live and no longer in memory, so the disk has it now.
void BacklogCopier::Read(LaneId lane, IdRange ids) {
  context_.Read(
      lifetime_,
      [shard = from_.shard, lane, ids, bytes = CopyBytes(context_)](const storage::DiskView& view) {
        return storage::ReadMessages(view, shard, lane, ids, bytes);
      },
      [this, lane, first = ids.begin](absl::StatusOr<std::vector<StoredMessage>> messages) {
        if (messages.ok() &&
            (messages->empty() || (!is_stream_ && messages->front().meta.id != first))) {
          messages =
              absl::DataLossError(Text("message ", first, " of queue ", lane.queue, " is missing"));
        }
        if (!messages.ok()) return context_.FailStorage(from_.shard, messages.status());
        is_waiting_ = false;
        next_[lane.lane] = messages->back().meta.id + 1;
        const uint64_t before = sent_bytes_;
        Send(lane.lane, *messages);
        context_.snapshot_allowed_at =
            std::max(context_.snapshot_allowed_at, context_.loop.Now() - Duration(1)) +
            Duration((sent_bytes_ - before) * 1000 /
                     context_.node.options.snapshot_bytes_per_second);
        on_progress_();
      });
}

void BacklogCopier::Send(uint32_t lane, std::span<const StoredMessage> messages) {
  proto::ShardCommand command;
  proto::ShardCommand::CopyIn& copy = *command.mutable_copy_in();
  copy.set_queue(to_.id.value());
  copy.set_lane(lane);
  for (const StoredMessage& message : messages) {
    copy.add_ids(message.meta.id);
    copy.add_deadlines(queue::ToMilliseconds(message.meta.deadline));
    copy.mutable_records()->append(message.record.view());
  }
  const size_t bytes = copy.records().size();
  sent_bytes_ += bytes;
  unanswered_bytes_ += bytes;
  gateway_.CallShard(to_.shard, std::move(command),
                     lifetime_.Guard([this, bytes](const proto::ShardReply& reply) {
                       unanswered_bytes_ -= bytes;
                       was_refused_ = was_refused_ || reply.status() != proto::ShardReply::OK;
                       on_progress_();
                     }));
}

}  // namespace quorate::cluster
