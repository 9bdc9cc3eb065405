#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/shared.h"
#include "broker/message/record.h"
#include "broker/queue/consumers/consumer.h"
#include "broker/queue/consumers/reserves.h"
#include "broker/queue/forwarding/outbox.h"
#include "broker/queue/messages/annotation_table.h"
#include "broker/queue/messages/byte_estimate.h"
#include "broker/queue/messages/deduplicator.h"
#include "broker/queue/messages/lane.h"
#include "broker/queue/messages/schedules.h"
#include "broker/queue/model/change_tracker.h"
#include "broker/queue/model/shard_types.h"
#include "broker/queue/registry/registry.h"
#include "broker/queue/streams/stream.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

struct SameConfig {
  bool operator()(const proto::QueueConfig& left, const proto::QueueConfig& right) const {
    return left.SerializeAsString() == right.SerializeAsString();
  }
};

// What the queues of a shard share.
struct QueueContext {
  // Stands still in pauses, and so measures how long a client has been silent.
  WallTime served_time() const { return now - paused; }
  Registry::Clock clock() const { return {now, served_time(), now + wall_offset}; }
  Shared<proto::QueueConfig> ShareConfig(proto::QueueConfig config) {
    const std::string content = config.SerializeAsString();
    return configs.Share(content, std::move(config));
  }

  ChangeTracker tracker;
  uint32_t version = 0;
  WallTime now;
  // For how long, in all, no client could be served.
  Duration paused{};
  // From the shard's time to what users are shown.
  Duration wall_offset{};
  // See ShardCommand::SetClock.
  uint64_t era = 0;
  // The sum over the queues as of when each was last advanced. See kMostTracked.
  uint64_t tracked = 0;
  // See kMostBookmarksOfShard.
  size_t bookmarks = 0;
  // See kMostAnnotatedBytesOfShard.
  size_t annotated_bytes = 0;
  RegistryBytes registry_bytes;
  // How many more messages the entry being applied may move.
  uint64_t budget = 0;
  // Why a call returned that it had stalled.
  std::optional<IndexWant> needs;
  // The consumers with unannounced deliveries.
  std::vector<Consumer*> delivered_to;
  absl::btree_set<QueueId> grown_outboxes;
  absl::btree_set<QueueId> grown_streams;
  // The queues that have kept more letters, or been configured while they keep some.
  absl::btree_set<QueueId> changed_keepers;
  ShardActivity activity;
  Sharer<proto::QueueConfig, SameConfig> configs;
};

// What `current` becomes when it is changed to `wanted`, as far as a living queue can change.
proto::QueueConfig Reconfigured(const proto::QueueConfig& current, proto::QueueConfig wanted);

// Leaves out what a cluster at `version` does not understand.
proto::QueueConfig ForVersion(proto::QueueConfig config, uint32_t version);

// When a message that arrives `now` expires.
WallTime DeadlineOf(const message::Record& record, const proto::QueueConfig& config, WallTime now);

// Moves one queue's messages between its lanes, its consumers, its schedules and its outbox.
//
// A call that can stall returns false after setting the context's `needs`. Repeating it once the
// index is there has the same outcome as if it had not stalled. After any change, call Advance().
class Queue {
 public:
  using Outcome = proto::ShardCommand::Settle::Outcome;
  enum class Intake { kAccepted, kRefused, kRefusedAndDeadLettered };
  enum class Source {
    kClient,
    // A client's transaction, which Fits() has judged as a whole.
    kFittingCommit,
    kOverflowingCommit,
    kDeadLetters,
    kDelayedExchange,
  };

  Queue(QueueId id, proto::QueueConfig config, Incarnation creator, QueueContext& context);

  QueueId id() const { return id_; }
  Incarnation creator() const { return creator_; }
  const proto::QueueConfig& config() const { return *config_; }
  void Configure(const proto::QueueConfig& wanted);
  QueueCounts Counts() const;
  QueueStats Stats() const;
  // In queue_accounts.cc. Of all its messages with their properties, as if it shared none.
  uint64_t StoredBytes() const;
  ConsumerSet& consumers() { return consumers_; }
  const ConsumerSet& consumers() const { return consumers_; }
  bool has_subscribers() const { return consumers_.subscriber_count() > 0; }
  // Whether its latest messages are likely to be taken before they have to be stored.
  bool has_takers() const { return has_subscribers() && !stream_ && !registry_; }
  bool has_ready() const { return ready_.messages > 0; }

  // Null unless it is one. Its messages are then in its only lane.
  Stream* stream() { return stream_.get(); }
  const Stream* stream() const { return stream_.get(); }
  // Null unless it is one. Its only messages are then the wills in its outbox.
  Registry* registry() { return registry_.get(); }
  const Registry* registry() const { return registry_.get(); }
  // In registry_commands.cc. Returns the numbers of all that are there.
  IdRange MoveWillsToOutbox();

  // `encoded` is the encoding of `record`. A duplicate is accepted and dropped.
  Intake Enqueue(const message::Record& record, EncodedRecord encoded, Source source);
  // In queue_commands.cc. Whether the length limit would refuse none of these, if they came now.
  bool Fits(std::span<const std::string_view> records);

  // Does what is due, delivers what it can and enforces the limits, as far as the budget goes.
  [[nodiscard]] bool Advance();
  // In queue_accounts.cc. Brings its estimates and its part of the context's `tracked` up to date,
  // as Advance() does.
  void Recount();
  // Takes that part out, before it is destroyed.
  void Uncount() { context_.tracked -= std::exchange(tracked_, 0); }
  // When Advance() or IsAbandoned() should next be called, as of the last Advance().
  WallTime wakeup() const { return wakeup_; }

  // Sets `found` to whether DeliverNext() may be called.
  [[nodiscard]] bool FindNext(bool& found);
  void DeliverNext(Consumer& consumer);
  // Numbers that are not held are skipped.
  void Settle(Consumer& consumer, IdRange numbers, Outcome outcome);
  // For those of them that it holds, before they are settled.
  void Annotate(const Consumer& consumer, IdRange numbers, std::string_view newer);
  bool has_annotations() const { return annotations_ != nullptr && !annotations_->empty(); }
  // Empty if it has none.
  std::string_view AnnotationsOf(uint32_t lane, uint64_t id) const {
    return annotations_ ? annotations_->Find(lane, id) : "";
  }
  // Drops the messages that are ready or wait for a retry, and returns how many.
  uint64_t Purge();
  // In queue_moves.cc. Drops those that it has failed to pass on for kDeadLetterGrace.
  void PurgeDeadLetters();

  // These are in queue_reserves.cc. A reserved message is ready to all but has_ready().
  void LookAhead(Consumer& consumer, uint32_t count);
  // Ends its look-ahead. Returns the number from which it has none of its deliveries so far.
  uint64_t ReturnReserve(Consumer& consumer, uint64_t handed);
  // The same without word from its node, so the client may have seen any of them.
  void AbandonReserve(Consumer& consumer);
  // Stops reserving for a while, and returns whether every ready message is in its lane.
  bool GatherReady();
  // Call it once the deliveries of an Advance() have been announced.
  void SendRecalls();

  // In queue_moves.cc. Sets `moved` to how many have left, or to nothing if they lie too
  // deep.
  [[nodiscard]] bool Replay(const proto::ShardCommand::Replay& replay,
                            std::optional<uint64_t>& moved);

  // x-expires counts from the last use.
  void MarkUsed() { last_used_ = context_.served_time(); }
  bool IsAbandoned() const { return AbandonedAt() <= context_.now; }
  // Drops all but the outbox. It must have no consumers.
  void MarkDeleted();
  bool deleted() const { return deleted_; }

  uint64_t outbox_size() const { return outbox_ == nullptr ? 0 : outbox_->size(); }
  std::vector<OutboxMessage> ReadOutbox(uint64_t from, size_t limit) const;
  void TrimOutbox(uint64_t through);
  // See Shard::DueIds().
  std::vector<uint64_t> DueIds(uint64_t from, size_t limit) const;

  // These are in queue_moves.cc.
  // Message `number` of the outbox found no target, and all before it are done with.
  void TakeBack(uint64_t number, const message::Record& record, EncodedRecord encoded);
  // The ids of the letters that wait for a route.
  IdRange kept_ids() const;
  std::vector<OutboxMessage> ReadKept(IdRange ids) const;
  void RetryKept();
  // Whether it has messages that would be lost with it, beside those that are ready or delayed.
  bool IsAnswerable() const;

  // Null unless it is on its way between two shards. It then does nothing unasked.
  const proto::SavedTransit* transit() const { return transit_.get(); }
  bool IsAt(proto::SavedTransit::Stage stage) const {
    return transit_ && transit_->stage() == stage;
  }
  void BreakSeal() {
    if (IsAt(proto::SavedTransit::SEALED)) transit_.reset();
  }
  // These are in queue_transit.cc.
  proto::SavedTransit& EnterStage(proto::SavedTransit::Stage stage);
  // Returns false, having done nothing, if they do not fit.
  bool CopyIn(const proto::ShardCommand::CopyIn& copy);
  // Whether it has been given as many messages as `arrived` needs.
  bool HasCopiesFor(const Queue& arrived) const;
  void InheritMessages(Queue& copy);
  // Drops all its messages, and is an ordinary queue again. It must have no consumers.
  void Vacate();

  // Of its intake since the last call, in bytes. It is not replicated.
  uint64_t TakeWork() { return std::exchange(work_, 0); }

  // By falling number.
  std::span<Lane> lanes() { return lanes_; }
  std::span<const Lane> lanes() const { return lanes_; }
  Lane* FindLane(uint32_t number);
  const Lane* FindLane(uint32_t number) const;

 private:
  friend class QueueBrowser;
  friend class QueueCodec;

  // Lanes up to 255 are priorities. These store what reject-publish-dlx turns away, and the letters
  // that wait for a route. In a lane of their own, those cost no memory and pin no other message.
  static constexpr uint32_t kRefusedLane = 256;
  static constexpr uint32_t kKeptLane = 257;

  // These are in queue_accounts.cc.
  uint64_t CountTracked() const;
  uint64_t CountAside() const;
  // Whether it may take another message from its backlog for a consumer, or as a dead letter.
  bool MayDeliverNew() const;
  bool MayKillNew() const;
  void CountArrival(const message::Record& record, size_t encoded_size);
  void CountSetAside(uint64_t body_bytes, uint64_t messages = 1);

  // These are in queue_reserves.cc.
  Reserves& reserves();
  QueueLength ReservedLength() const { return reserves_ ? reserves_->length() : QueueLength(); }
  bool MayReserve() const;
  // Whether it has the queue to itself, and a requeued message belongs before some of its reserve.
  bool IsOvertaken(const Consumer& consumer) const;
  // Counts its reserved messages below number `end` as delivered.
  void HandOver(Consumer& consumer, uint64_t end);
  // Does what each node has done with the room that its client made.
  void FollowHandOvers();
  bool FillReserves();

  // With what is reserved.
  QueueLength ReadyLength() const;
  // What the length limit counts when a client publishes.
  QueueLength LimitedLength() const;
  bool IsFullFor(const message::Record& record, Source source) const;
  void Append(const message::Record& record, EncodedRecord encoded);
  Intake AppendToStream(const message::Record& record, EncodedRecord encoded);
  void DropKept();

  Lane& FindOrAddLane(uint32_t number);
  // The lane of highest priority with a ready message, of which there must be one.
  Lane& TopLane();
  Outbox& outbox();
  RetrySchedule& retries();
  DelaySchedule& delays();
  AnnotationTable& annotations();

  // Stores a message that is never ready, and returns its id.
  uint64_t Park(uint32_t lane, const message::Record& record, EncodedRecord encoded);
  TakenMessage Take(Lane& lane);
  // Gives the consumer the lane's next message, which then is delivered or reserved.
  TakenMessage Assign(Lane& lane, Consumer& consumer);
  void CountDelivery(const Consumer& consumer, const TakenMessage& message);
  void Deliver(Lane& lane, Consumer& consumer);
  void GiveBack(TakenMessage message, Outcome outcome);
  void MakeReady(const TakenMessage& message);
  void Release(uint32_t lane, IdRange ids);
  // Dead-letters or drops it.
  void Kill(const TakenMessage& message, message::OutboxReason reason);
  void AddToOutbox(uint32_t lane, IdRange ids, uint64_t body_bytes, message::OutboxReason reason,
                   std::string_view destination = "");

  void ForgetDeduplicationIds();
  void ReleaseDue();
  bool Dispatch();
  // Goes on from `expiry_`, and leaves there the earliest deadline that is left.
  bool Expire();
  bool Stall(const Lane& lane);
  WallTime AbandonedAt() const;

  QueueId id_;
  Incarnation creator_;
  Shared<proto::QueueConfig> config_;
  QueueContext& context_;
  bool deleted_ = false;
  WallTime last_used_;
  WallTime wakeup_ = kNever;
  // Only some replicas stall, so they must go on from that very point: what expires can let a
  // crowded queue deliver again.
  struct Expiry {
    WallTime next;
    uint32_t lane = 0;
    bool is_under_way = false;
  };
  Expiry expiry_;
  bool is_finding_next_ = false;
  QueueLength ready_;
  // How many of `ready_` came from a delayed exchange when there was no room. Refusing them would
  // hold up the exchange's other queues, so they stand in line here and still count as delayed.
  uint64_t overdue_ = 0;
  // Like `ready_`, it leaves out what is reserved.
  QueueLength held_;
  QueueLength kept_;
  // With those, these make up what it stores: all that is no body, and the bodies of the messages
  // that are delayed, wait for a retry or are in the outbox.
  ByteEstimate envelopes_;
  ByteEstimate aside_;
  // Its part of the context's `tracked`, and how many of its ready messages are in that.
  uint64_t tracked_ = 0;
  uint64_t requeued_ = 0;
  QueueCounters counters_;
  std::vector<Lane> lanes_;
  ConsumerSet consumers_;
  // Each is made when it is first needed, so that a plain queue stays small.
  std::unique_ptr<Outbox> outbox_;
  std::unique_ptr<RetrySchedule> retries_;
  std::unique_ptr<DelaySchedule> delays_;
  std::unique_ptr<Deduplicator> deduplicator_;
  std::unique_ptr<Reserves> reserves_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Registry> registry_;
  std::unique_ptr<AnnotationTable> annotations_;
  std::unique_ptr<proto::SavedTransit> transit_;
  uint64_t work_ = 0;
};

}  // namespace quorate::queue
