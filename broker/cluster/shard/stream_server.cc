#include "broker/cluster/shard/stream_server.h"

#include <numeric>

#include "base/log.h"
#include "broker/cluster/client/stream_page.h"
#include "broker/queue/shard/queue.h"
#include "storage/segments.h"

namespace quorate::cluster {

namespace {

using queue::FirstIdAbove;

constexpr size_t kMostStreamReads = 2;
constexpr size_t kPagesForetold = 2;
constexpr Duration kLongestUnreminded{3000};
// A snapshot takes old records from the disk a moment before it replaces the shard.
constexpr Duration kLongestAbsence{5000};
// A record in memory keeps its whole entry there. One from the disk keeps only its neighbours.
constexpr size_t kSharedFromMemory = 32 << 10;
constexpr size_t kSharedFromDisk = 2 << 10;
// What a record counts toward a page beside its bytes.
constexpr size_t kRecordOverhead = 64;

size_t StreamPageBytes(const LoopContext& context) {
  return context.node.options.checkpoint_bytes / 8;
}

PeerMessage AnswerTo(const proto::StreamRequest& request) {
  PeerMessage answer = PeerMessage::ForLoop(request.loop());
  answer.envelope.mutable_stream_answer()->set_request(request.request());
  return answer;
}

// The lowest of `offsets` that lies in a record of that time or later, or else their end. Times
// never fall, and each look at the index halves the range at least.
absl::StatusOr<uint64_t> BisectTime(const storage::DiskView& view, GroupId shard, LaneId lane,
                                    IdRange offsets, WallTime time) {
  while (offsets.begin < offsets.end) {
    const uint64_t middle = std::midpoint(offsets.begin, offsets.end);
    const auto index =
        storage::ReadIndex(view, shard, lane, FirstIdAbove(middle), /*about_count=*/1);
    if (!index.ok()) return index.status();
    const auto later = std::ranges::lower_bound(*index, time, {}, &MessageMeta::deadline);
    if (later == index->begin()) {
      offsets.end = middle;
    } else {
      offsets.begin = std::min(std::prev(later)->id, offsets.end);
      if (later != index->end()) break;
    }
  }
  return offsets.begin;
}

}  // namespace

void StreamServer::Handle(const PeerMessage& message) {
  const proto::StreamRequest& request = message.envelope.stream_request();
  const Key key{QueueId(request.queue()), message.from(), request.request()};
  if (request.is_reminder() && !asked_.contains(key)) {
    PeerMessage answer = AnswerTo(request);
    answer.envelope.mutable_stream_answer()->set_is_unknown(true);
    return Answer(key, std::move(answer));
  }
  Asked& asked = asked_.try_emplace(key, Asked{request}).first->second;
  asked.last_heard = context_.loop.Now();
  if (!asked.awaits_disk) Serve(key, /*may_read=*/false);
  AdvanceLine();
}

void StreamServer::OnApplied() {
  for (const QueueId stream : shard_.TakeGrownStreams()) {
    for (auto next = asked_.lower_bound({stream, MemberId(), 0});
         next != asked_.end() && std::get<QueueId>(next->first) == stream;) {
      const auto current = next++;
      if (!current->second.awaits_disk) Serve(Key(current->first), /*may_read=*/false);
    }
  }
  AdvanceLine();
}

const queue::Queue* StreamServer::FindReady(const proto::StreamRequest& request) const {
  const queue::Queue* found = shard_.FindQueue(QueueId(request.queue()));
  if (found == nullptr || found->stream() == nullptr ||
      found->IsAt(proto::SavedTransit::INCOMING) || found->IsAt(proto::SavedTransit::DEPARTED))
    return nullptr;
  const proto::StreamBounds& bounds = found->stream()->bounds();
  const bool is_ready = request.has_time_ms()
                            ? request.offset() <= bounds.next()
                            : std::max(request.offset(), bounds.first()) < bounds.next();
  return is_ready ? found : nullptr;
}

void StreamServer::Serve(const Key& key, bool may_read) {
  Asked& asked = asked_.at(key);
  const proto::StreamRequest& request = asked.request;
  asked.awaits_disk = false;
  const queue::Queue* found = FindReady(request);
  if (found == nullptr) return;

  const proto::StreamBounds& bounds = found->stream()->bounds();
  const queue::LaneCache& cache = found->lanes().front().cache();
  PeerMessage answer = AnswerTo(request);
  *answer.envelope.mutable_stream_answer()->mutable_bounds() = bounds;
  const uint64_t first_id =
      FirstIdAbove(std::max(request.has_time_ms() ? 0 : request.offset(), bounds.first()));
  bool needs_disk = first_id < cache.first_cached();

  if (request.has_time_ms()) {
    uint64_t offset = bounds.first();
    cache.Visit(first_id, [&](const StoredMessage& stored) {
      if (stored.meta.deadline >= queue::FromMilliseconds(request.time_ms())) return false;
      offset = stored.meta.id;
      needs_disk = false;
      return true;
    });
    answer.envelope.mutable_stream_answer()->set_offset(std::min(offset, request.offset()));
  } else if (!needs_disk) {
    std::vector<StoredMessage> records;
    size_t bytes = 0;
    cache.Visit(first_id, [&](const StoredMessage& stored) {
      records.push_back(stored);
      return (bytes += stored.record.size() + kRecordOverhead) < StreamPageBytes(context_);
    });
    StreamPage::Encode(records, kSharedFromMemory, answer);
  }
  if (!needs_disk) return Answer(key, std::move(answer));

  asked.awaits_disk = true;
  if (!may_read) return line_.push_back(key);
  ++reads_;
  if (request.has_time_ms())
    return SearchTime(key, {bounds.first(), cache.first_cached() - 1}, std::move(answer));
  ReadRecords(key, {first_id, cache.first_cached()}, std::move(answer));
}

void StreamServer::AdvanceLine() {
  while (!line_.empty() && reads_ < kMostStreamReads) {
    const Key key = line_.front();
    line_.pop_front();
    if (asked_.contains(key)) Serve(key, /*may_read=*/true);
  }
}

void StreamServer::ReadRecords(const Key& key, IdRange ids, PeerMessage answer) {
  context_.Read(
      lifetime_,
      [shard = id_, lane = LaneId{std::get<QueueId>(key)}, ids, bytes = StreamPageBytes(context_),
       answer = std::move(answer)](
          const storage::DiskView& view) mutable -> absl::StatusOr<PeerMessage> {
        // The last segment takes it past that size.
        const auto run =
            storage::ReadRun(view, shard, lane, ids, bytes - (bytes / 4), kPagesForetold);
        if (!run.ok()) return run.status();
        if (run->messages.empty())
          return absl::NotFoundError(
              Text("offset ", ids.begin - 1, " of stream ", lane.queue, " is missing"));
        StreamPage::Encode(run->messages, kSharedFromDisk, answer);
        answer.envelope.mutable_stream_answer()->mutable_later_ends()->Assign(
            run->later_ends.begin(), run->later_ends.end());
        return std::move(answer);
      },
      [this, key](absl::StatusOr<PeerMessage> read) { OnRead(key, std::move(read)); },
      &storage::Disk::OffloadReplay);
}

void StreamServer::SearchTime(const Key& key, IdRange offsets, PeerMessage answer) {
  context_.Read(
      lifetime_,
      [shard = id_, offsets, request = asked_.at(key).request, answer = std::move(answer)](
          const storage::DiskView& view) mutable -> absl::StatusOr<PeerMessage> {
        const auto offset = BisectTime(view, shard, {QueueId(request.queue())}, offsets,
                                       queue::FromMilliseconds(request.time_ms()));
        if (!offset.ok()) return offset.status();
        answer.envelope.mutable_stream_answer()->set_offset(std::min(*offset, request.offset()));
        return std::move(answer);
      },
      [this, key](absl::StatusOr<PeerMessage> read) { OnRead(key, std::move(read)); },
      &storage::Disk::OffloadReplay);
}

void StreamServer::OnRead(const Key& key, absl::StatusOr<PeerMessage> answer) {
  --reads_;
  if (answer.ok()) {
    missing_since_.reset();
    Answer(key, *std::move(answer));
  } else {
    asked_.erase(key);
    // Retention too can overtake a read, but its reader then asks for nothing that is missing.
    const Instant now = context_.loop.Now();
    if (!missing_since_ || now - last_missing_at_ > kLongestUnreminded) missing_since_ = now;
    last_missing_at_ = now;
    if (!absl::IsNotFound(answer.status()) || now - *missing_since_ > kLongestAbsence) {
      return context_.FailStorage(id_, absl::DataLossError(answer.status().message()));
    }
  }
  AdvanceLine();
}

void StreamServer::Answer(const Key& key, PeerMessage answer) {
  context_.messenger.Send(std::get<MemberId>(key), std::move(answer), raft::Traffic::kData);
  asked_.erase(key);
}

void StreamServer::Tick() {
  const Instant now = context_.loop.Now();
  if (!sweeps_.Beats(now)) return;
  std::erase_if(asked_, [&](const auto& entry) {
    return now - entry.second.last_heard > kLongestUnreminded;
  });
}

void StreamServer::Clear() {
  asked_.clear();
  line_.clear();
  reads_ = 0;
  missing_since_.reset();
  lifetime_.Reset();
}

}  // namespace quorate::cluster
