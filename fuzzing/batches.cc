// An input's parts are a peer's frame of Raft entries, and then further batches, each as a header
// and its messages. All go to two replicas of a shard, of which one restarts after each.

#include <utility>

#include "base/log.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/shard/shard.h"
#include "fuzzing/target.h"
#include "proto/cluster.pb.h"
#include "raft/grpc/framing.h"
#include "raft/wire.h"
#include "storage/checkpoint.h"
#include "storage/memory_disk.h"
#include "storage/segments.h"

namespace quorate::fuzzing {
namespace {

using Command = proto::ShardCommand;

constexpr GroupId kGroup{2};
constexpr Duration kStep{10};

class Replica {
 public:
  absl::Status Apply(Index index, const SharedBytes& batch) {
    queue::ApplyResult result = shard_.Apply(index, WallTime(kStep * index.value()), batch);
    for (; result.needs; result = shard_.Resume()) {
      const auto& [lane, from, count] = *result.needs;
      const std::vector<MessageMeta> found =
          storage::ReadIndex(disk_, kGroup, lane, from, count).value();
      CHECK(!found.empty());
      shard_.ProvideIndex(lane, found);
    }
    return result.status;
  }

  void Restart() {
    queue::ShardCheckpoint checkpoint = shard_.Checkpoint();
    storage::DiskBatch batch;
    CHECK(storage::ApplySegmentChanges(disk_, kGroup, checkpoint.segments, batch).ok());
    storage::PutRecords(kGroup, std::move(checkpoint.records), batch);
    disk_.Apply(batch);
    auto loaded = queue::Shard::Load(storage::ReadRecords(disk_, kGroup, {}, SIZE_MAX).records);
    CHECK(loaded.ok());
    shard_ = *std::move(loaded);
  }

  uint64_t Hash() const { return shard_.Hash(); }

 private:
  queue::Shard shard_;
  storage::MemoryImage disk_;
};

// The batches of the entries in a frame.
std::vector<SharedBytes> ReadFrame(std::string_view frame) {
  const std::array pieces = {frame.substr(0, frame.size() / 2), frame.substr(frame.size() / 2)};
  const absl::StatusOr<std::vector<raft::Packet>> packets = raft::DecodeFrame(pieces);
  std::vector<SharedBytes> batches;
  if (!packets.ok()) return batches;
  for (const raft::Packet& packet : *packets) {
    proto::Envelope envelope;
    if (!envelope.ParseFromString(std::string(packet.header.view()))) continue;
    const auto message = raft::DecodeMessage(envelope.raft(), packet.payloads);
    const auto* append = message.ok() ? std::get_if<raft::Append>(&message->body) : nullptr;
    if (append == nullptr) continue;
    for (const raft::Entry& entry : append->entries) batches.push_back(entry.data);
  }
  return batches;
}

bool RunBatches(std::string_view input) {
  const std::vector<std::string_view> parts = SplitParts(input);
  std::vector<SharedBytes> batches = ReadFrame(parts.front());
  for (size_t i = 1; i + 1 < parts.size(); i += 2) {
    std::string batch;
    PutFixed(batch, static_cast<uint32_t>(parts[i].size()));
    batches.emplace_back(Text(batch, parts[i], parts[i + 1]));
  }

  Replica steady;
  Replica restarting;
  Index index;
  bool valid = !batches.empty();
  for (const SharedBytes& batch : batches) {
    const uint64_t before = steady.Hash();
    const absl::Status status = steady.Apply(++index, batch);
    CHECK(restarting.Apply(index, batch) == status);
    CHECK(status.ok() || steady.Hash() == before);
    restarting.Restart();
    CHECK(restarting.Hash() == steady.Hash());
    valid = valid && status.ok();
  }
  return valid;
}

// Builds an input, with queue 1 made by an entry in a frame and queue 2 plain.
class BatchesStory {
 public:
  explicit BatchesStory(const proto::QueueConfig& config) {
    Command create;
    *create.mutable_create_queue()->mutable_config() = config;
    raft::Append append;
    append.entries.push_back(
        {Term(1), Index(1), raft::EntryKind::kCommand, WallTime(), queue::BatchOf(create)});
    proto::Envelope envelope;
    raft::Packet packet;
    raft::EncodeMessage({MemberId(1), MemberId(2), Term(1), append}, *envelope.mutable_raft(),
                        packet.payloads);
    packet.header = SharedBytes(envelope.SerializeAsString());
    for (const SharedBytes& piece : raft::EncodeFrame({&packet, 1})) parts_.front() += piece.view();
    Next().mutable_create_queue();
  }

  // Each command is an entry of its own.
  Command& Next() {
    Flush();
    command_.set_request(1);
    return command_;
  }

  void Publish(const message::Record& record) {
    Flush();
    const std::array targets = {QueueId(1), QueueId(2)};
    builder_.AddMessage(targets, record);
    builder_.AddMessage(targets, {.body = "plain"});
    builder_.AddForwarded(targets, record, {{GroupId(3), QueueId(1)}, sequence_, 1});
  }

  std::string Finish() {
    Flush();
    return JoinParts(parts_);
  }

 private:
  void Flush() {
    if (command_.request() != 0) builder_.AddCommand(std::exchange(command_, {}));
    if (builder_.empty()) return;
    proto::BatchOrigin origin;
    origin.set_incarnation(1);
    origin.set_sequence(++sequence_);
    const SharedBytes batch = builder_.Finish(origin);
    ByteReader reader(batch.view());
    parts_.emplace_back(reader.Bytes(reader.Fixed<uint32_t>()));
    parts_.emplace_back(reader.rest());
  }

  std::vector<std::string> parts_{1};
  queue::BatchBuilder builder_;
  Command command_;
  uint64_t sequence_ = 0;
};

std::string Tell(const proto::QueueConfig& config, Command::Settle::Outcome outcome) {
  BatchesStory story(config);
  story.Publish({.priority = 2, .ttl = 5 * kStep, .delay = kStep, .deduplication_id = "id"});
  Command::Consume& consume = *story.Next().mutable_consume();
  consume.set_queue(1);
  consume.set_consumer(1);
  consume.mutable_limits()->set_prefetch(2);
  consume.mutable_limits()->set_needs_loans(true);
  Command::Lend& lend = *story.Next().mutable_lend();
  lend.set_consumer(1);
  lend.set_credit(2);
  Command::Settle& settle = *story.Next().mutable_settle();
  settle.set_consumer(1);
  settle.set_outcome(outcome);
  settle.add_ranges(1);
  settle.add_ranges(1);
  story.Publish({.priority = 1});
  story.Next().mutable_set_limits()->set_consumer(1);
  story.Next().mutable_drained()->set_consumer(1);
  story.Next().mutable_tick();
  Command::Get& get = *story.Next().mutable_get();
  get.set_queue(2);
  get.set_consumer(2);
  Command::Replay& replay = *story.Next().mutable_replay();
  replay.set_queue(2);
  replay.add_messages(0);
  replay.add_messages(3);
  Command::TrimOutbox& trim = *story.Next().mutable_trim_outbox();
  trim.set_queue(1);
  trim.set_through(1);
  story.Next().mutable_configure_queue()->set_queue(1);
  story.Next().mutable_cancel()->set_consumer(1);
  story.Next().mutable_purge_queue()->set_queue(2);
  story.Next().mutable_delete_queue()->set_queue(1);
  story.Next().mutable_end_incarnations()->set_through(1);
  return story.Finish();
}

std::vector<std::string> BatchesSeeds() {
  proto::QueueConfig limited;
  limited.set_max_length(2);
  limited.set_max_length_bytes(9);
  limited.set_message_ttl_ms(50);
  limited.set_expires_ms(100);
  limited.set_dead_letters(true);
  limited.set_max_priority(2);
  proto::QueueConfig retrying;
  retrying.set_delayed_retry(proto::QueueConfig::RETRY_ALL);
  retrying.set_delayed_retry_min_ms(10);
  retrying.set_delayed_retry_max_ms(30);
  retrying.set_delivery_limit(1);
  retrying.set_single_active_consumer(true);
  retrying.set_deduplicate(true);
  retrying.set_deduplication_size(2);
  retrying.set_deduplication_ttl_ms(40);
  proto::QueueConfig delaying;
  delaying.set_holds_delayed(true);
  return {Tell(limited, Command::Settle::REJECTED), Tell(retrying, Command::Settle::FAILED),
          Tell(delaying, Command::Settle::ACKNOWLEDGED)};
}

}  // namespace

const Target kBatches{"batches", RunBatches, BatchesSeeds};

}  // namespace quorate::fuzzing
