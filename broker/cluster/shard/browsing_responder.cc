#include "broker/cluster/shard/browsing_responder.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "base/log.h"
#include "broker/cluster/replication/replica.h"
#include "broker/message/annotations.h"
#include "broker/message/conversion.h"
#include "broker/queue/shard/browsing.h"
#include "storage/segments.h"

namespace quorate::cluster {
namespace {

using Send = absl::AnyInvocable<void(std::string)>;

constexpr size_t kMostAnswerBytes = size_t{16} << 20;
constexpr size_t kMostReadBytes = size_t{64} << 20;
// Deliveries wait for the same threads. Whoever is turned away asks again.
constexpr int kMostQuestions = 4;

// Finds stored messages, and keeps the last segment for the next one.
class SegmentReader {
 public:
  SegmentReader(const storage::DiskView& view, GroupId shard) : view_(view), shard_(shard) {}

  size_t bytes_read() const { return bytes_read_; }

  absl::StatusOr<StoredMessage> Read(LaneId lane, uint64_t id) {
    if (const StoredMessage* kept = Find(lane, id)) return *kept;
    auto segment =
        storage::ReadMessages(view_, shard_, lane, {id, std::numeric_limits<uint64_t>::max()},
                              /*about_bytes=*/1);
    if (!segment.ok()) return segment.status();
    lane_ = lane;
    segment_ = *std::move(segment);
    const StoredMessage* found = Find(lane, id);
    if (found == nullptr) {
      return absl::DataLossError(Text("message ", id, " of queue ", lane.queue, " is missing"));
    }
    bytes_read_ += std::max(storage::kSegmentBytes, found->record.size());
    return *found;
  }

 private:
  const StoredMessage* Find(LaneId lane, uint64_t id) const {
    const auto found = std::ranges::lower_bound(segment_, id, {},
                                                [](const StoredMessage& at) { return at.meta.id; });
    return lane == lane_ && found != segment_.end() && found->meta.id == id ? &*found : nullptr;
  }

  const storage::DiskView& view_;
  const GroupId shard_;
  LaneId lane_;
  std::vector<StoredMessage> segment_;
  size_t bytes_read_ = 0;
};

void Fill(const StoredMessage& stored, size_t body_bytes, proto::BrowsedMessage& message) {
  ByteReader reader(stored.record.view());
  message::Record record = message::ReadRecord(reader);
  const std::string annotations =
      message::MergeAnnotations(record.annotations, message.annotations());
  record.annotations = annotations;
  message.clear_annotations();
  // Only a whole message can be converted, and only a copy needs the original.
  message::ConversionScratch scratch;
  if (body_bytes != SIZE_MAX && record.format != message::Format::kChunk)
    record = message::AsAmqp091(record, scratch);
  message.set_body_size(record.body.size());
  record.body = record.body.substr(0, body_bytes);
  message::AppendRecord(record, *message.mutable_record());
  if (stored.meta.deadline != WallTime::max()) {
    message.set_expires_at(stored.meta.deadline.time_since_epoch().count());
  }
}

// Runs off the loop.
absl::Status AddRecords(const storage::DiskView& view, const proto::BrowseQuestion& question,
                        queue::BrowsedPage& page) {
  SegmentReader disk(view, GroupId(question.among().shard()));
  auto& messages = *page.answer.mutable_messages();
  size_t bytes = 0;
  int kept = 0;
  for (; kept < messages.size() && disk.bytes_read() < kMostReadBytes; ++kept) {
    proto::BrowsedMessage& message = messages[kept];
    absl::StatusOr<StoredMessage> stored = std::move(page.cached[kept]);
    if (stored->record.empty()) {
      stored = disk.Read({QueueId(question.among().queue()), message.lane()}, message.id());
    }
    if (!stored.ok()) return stored.status();
    Fill(*stored,
         question.whole_bodies() ? SIZE_MAX
                                 : std::min<uint64_t>(question.body_bytes(), kMostAnswerBytes),
         message);
    bytes += message.record().size();
    if (bytes > kMostAnswerBytes && kept > 0) break;
  }
  messages.DeleteSubrange(kept, messages.size() - kept);
  return absl::OkStatus();
}

void ToWallTime(Duration offset, proto::BrowseAnswer& answer) {
  for (proto::BrowsedMessage& message : *answer.mutable_messages()) {
    if (message.has_expires_at()) message.set_expires_at(message.expires_at() + offset.count());
    if (message.has_due_at()) message.set_due_at(message.due_at() + offset.count());
  }
}

// Runs on the shard's loop.
void Answer(LoopHost& host, proto::BrowseQuestion question, Send send) {
  const GroupId id(question.among().shard());
  const queue::Shard* shard = host.shards().Find(id);
  if (shard == nullptr) return send("");
  Group& group = *host.context().groups.at(id);
  GroupView view{.leading = group.leading()};
  if (const Replica* replica = group.replica()) replica->Describe(view);
  if (!view.leading && view.has_leader) return send("");

  queue::BrowsedPage page = queue::Browse(*shard, question);
  page.answer.set_leading(view.leading);
  page.answer.set_term(view.term.value());
  page.answer.set_applied(view.applied.value());
  // What is live and not cached is on the disk as it is now, whatever is consumed meanwhile.
  storage::Disk& disk = *host.context().node.disk;
  disk.Offload([stored = disk.View(), question = std::move(question), page = std::move(page),
                wall_offset = shard->wall_offset(), send = std::move(send)]() mutable {
    if (const absl::Status read = AddRecords(*stored, question, page); !read.ok()) {
      page.answer.clear_messages();
      page.answer.set_error(std::string(read.message()));
    }
    ToWallTime(wall_offset, page.answer);
    send(page.answer.SerializeAsString());
  });
}

}  // namespace

Responder BrowsingResponder(const LoopHosts& hosts) {
  return [&hosts, open = std::make_shared<std::atomic<int>>(0)](const SharedBytes& bytes,
                                                                Send send) {
    proto::BrowseQuestion question;
    if (!question.ParseFromString(std::string(bytes.view()))) return;
    const uint32_t loop = hosts.front()->context().node.LoopOf(GroupId(question.among().shard()));
    // The first is a local shard of a node with more loops.
    if (loop >= hosts.size() || *open >= kMostQuestions) return send("");
    ++*open;
    Send finish = [open, send = std::move(send)](std::string answer) mutable {
      --*open;
      send(std::move(answer));
    };
    LoopHost& host = *hosts[loop];
    host.context().loop.Post(
        [&host, question = std::move(question), finish = std::move(finish)]() mutable {
          Answer(host, std::move(question), std::move(finish));
        });
  };
}

}  // namespace quorate::cluster
