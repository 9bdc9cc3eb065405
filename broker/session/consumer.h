#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "base/on_demand.h"
#include "broker/catalog/model/entities.h"
#include "broker/catalog/model/refusal.h"
#include "broker/message/receipt.h"
#include "broker/message/record.h"
#include "broker/session/credit.h"
#include "broker/session/deliveries.h"
#include "broker/session/limits.h"
#include "broker/session/pace.h"
#include "broker/session/stream_feed.h"

namespace quorate::cluster {
struct Delivery;
class Gateway;
}  // namespace quorate::cluster

namespace quorate::proto {
class ConsumerReport;
class ShardReply;
}  // namespace quorate::proto

namespace quorate::session {

class Channel;
class LookAhead;

// What a client does with a delivery.
enum class Outcome : uint8_t {
  kAcknowledged,
  // It is dropped or dead-lettered.
  kRejected,
  // It is requeued, and counts toward its delivery limit.
  kFailed,
  // It is requeued, and does not.
  kReturned,
  // It is requeued as if it had never left.
  kPeeked,
};

// A message for the client. It is valid only during the call that gives it.
struct Delivery {
  // Names it in Channel::Settle(). A channel numbers its deliveries from 1.
  uint64_t tag = 0;
  // Empty for a get.
  std::string_view consumer_tag;
  bool redelivered = false;
  // How often it was given back before.
  uint32_t delivery_count = 0;
  const message::Record& record;
  // The record's, and what the broker adds on delivery.
  std::string_view properties;
  // The record's body, if it is too large to copy for each consumer. Otherwise empty.
  SharedBytes shared_body;
  // Only for a get: the ready messages behind it.
  std::optional<uint64_t> messages_left;
  // Only for a link.
  message::Receipt receipt;
  // Only for a consumer with credit: how many of its returns were failures.
  uint32_t failures = 0;
};

// What the consumers of a channel keep together.
struct DeliveryBook {
  uint64_t last_tag = 0;
  UnackedTags unacked;
  GlobalPrefetch global_prefetch;
  // The consumers that the client knows of, by tag.
  absl::btree_map<std::string, Consumer*, std::less<>> running;
  // Those that have stopped and hold nothing, for their owner to destroy.
  std::vector<ConsumerId> finished;
  // Those that look ahead, and whose client has made room since the last turn.
  std::vector<ConsumerId> with_room;
  // One of them has kept its window shut, for kMaxUnacknowledged.
  bool withholding = false;
  // The channel is about to be released.
  bool is_closing = false;
};

// A channel's side of one consumer in a shard: a subscription, or a single get. It lasts until it
// has stopped and all its deliveries are settled. Consumers makes and owns it.
class Consumer {
 public:
  // One may serve many consumers, and must outlive them.
  class Observer {
   public:
    virtual ~Observer() = default;
    // A connection adds it to its output within the call.
    virtual void OnDelivery(const Delivery& delivery) = 0;
    // The consumer has been stopped unasked: its queue has gone, or it has timed out.
    virtual void OnCancelled(std::string_view /*consumer_tag*/) {}
    // Comes before that, with the reason.
    virtual void OnTimedOut(std::string_view /*reason*/) {}
    // Where OnDelivery() adds, if not straight to the connection's output.
    virtual Outlet* outlet() { return nullptr; }
    // A stream passes over the messages that it does not want.
    virtual bool Wants(const message::Record& /*record*/) { return true; }
    // Why the client could not be given the message as it was published, if it could not.
    virtual std::optional<std::string> FindMisfit(const message::Record& /*record*/) const {
      return std::nullopt;
    }
  };

  // What a client asks for.
  struct Terms {
    std::string queue;
    // The broker chooses one if this is empty. A get has none.
    std::string tag;
    // Each delivery counts as acknowledged once it is written.
    bool no_ack = false;
    bool exclusive = false;
    // The fields of a valid table.
    std::string arguments;
    // Otherwise a timeout fails the whole channel, since the client would not notice.
    bool understands_cancel = true;
    // See proto::ShardCommand::Consume.
    bool is_link = false;
    // It gets only as many messages as SetCredit() allows, whatever it settles.
    bool has_credit = false;
    // It gets records as they are stored. Otherwise they are converted to AMQP 0-9-1.
    bool takes_amqp10 = false;
    // Unless this is zero it is exclusive, and cancels the consumers of a lower rank or of none.
    int64_t rank = 0;
  };

  // Call Subscribe() or Get() next.
  Consumer(Channel& channel, DeliveryBook& book, Observer& observer, QueueRef queue, Terms terms,
           std::optional<Duration> own_timeout = std::nullopt);
  ~Consumer();

  ConsumerId id() const { return id_; }
  // Where it is now.
  QueueRef queue() const;
  const Terms& terms() const { return terms_; }
  // Zero means no limit.
  uint32_t prefetch() const { return prefetch_; }
  bool running() const { return state_ == State::kRunning; }
  bool consuming() const { return !is_get() && state_ <= State::kRunning; }
  // Whether the shard has forgotten it, or is about to.
  bool gone() const { return gone_; }
  catalog::Resource resource() const;
  void Describe(proto::ConsumerReport& report) const;

  // The channel waits for these three. `started` runs before the first delivery.
  void Subscribe(int64_t priority, uint32_t prefetch,
                 absl::AnyInvocable<void(std::string_view tag)> started);
  void Get(Task on_empty);
  // Call it before Subscribe(), if the queue is a stream.
  void ReadStream(StreamWish wish);
  // Deliveries that are on their way come before `done`.
  void Cancel(Task done);

  // Tells the shard of a new prefetch, or that the global one was turned on or off.
  void UpdateLimits(uint32_t prefetch);
  void Lend(uint32_t credit);
  // These two are for one that has credit, while it is running. See Credit.
  void SetCredit(uint32_t credit);
  void QueryCredit(bool drains, Credit::Callback done);
  void Settle(const TagRun& run, Outcome outcome, std::string_view annotations = "");
  // The run has missed its deadline: stops the consumer, and requeues the run.
  void TimeOut(const TagRun& run);

  // Gives the client as much of its reserve as it has room for.
  void HandReserved();

  void OnWritten(const WrittenRun& run);
  // Lets the shard send as much again as the socket has taken.
  void ReopenWindow();
  // The channel is closing: stops, and gives back all that it holds.
  void Release(bool is_one_of_many);

 private:
  class Receiver;
  class StreamTaker;
  struct Found;

  enum class State : uint8_t {
    kStarting,
    kRunning,
    // Deliveries still on their way go to the client.
    kCancelling,
    // Deliveries still on their way go back to the queue.
    kEvicting,
    // The same, as if they had never left, because the client could not be given one.
    kRefusing,
    kStopped,
  };

  cluster::Gateway& gateway() const;
  bool is_get() const { return terms_.tag.empty(); }
  bool counts_globally() const { return !is_get() && !terms_.no_ack && !stream_; }
  // Whether it has its share of the deliveries that a session may leave unsettled.
  bool IsHoarding();

  void Announce();
  void Refuse(const proto::ShardReply& reply);
  void OnGetReply(const proto::ShardReply& reply, Task on_empty);
  // `then` runs when the shard has stopped it, and a queue that went with it has left the catalog.
  void SendCancel(bool release, Task then);
  void NotifyCancel();
  void ReleaseWithUnseen(Task then);

  void OnDelivery(const cluster::Delivery& delivery);
  // One that is the client's, unless the consumer is stopping or refuses it.
  void Accept(const cluster::Delivery& delivery);
  // Whether its client's protocol has no need to convert that.
  bool CanTake(const message::Record& record) const {
    return record.is_amqp091() || terms_.takes_amqp10;
  }
  void AcceptConverted(const cluster::Delivery& delivery);
  void OnQueueGone();
  void Deliver(const cluster::Delivery& delivery, std::optional<uint64_t> messages_left);
  // Why the client cannot be given it, if so.
  Refusal CheckFits(const message::Record& record) const;
  void RefuseDelivery(const cluster::Delivery& delivery, Error error);
  // Gives it back if the node has no memory for it now, and then returns true.
  bool HasRoomFor(const cluster::Delivery& delivery) const;
  void GetAgain(Task on_empty);
  bool Postpone(const cluster::Delivery& delivery);
  // Gives it to the observer, and follows it to the socket.
  void Write(const Delivery& given, const cluster::Delivery& delivery);
  void Count(const cluster::Delivery& delivery);
  // Takes up what the queue's arguments and policies say now.
  void ReadQueueSettings();
  Instant Deadline() const;

  bool MayLookAhead() const;
  // After the client has settled so many.
  void FollowPace(uint64_t count);
  // Call it before any command that changes which message the consumer should get next.
  void EndLookAhead();

  void SendOutcome(uint64_t number, Outcome outcome, uint64_t count = 1);
  void SettleNumbers(uint64_t first, uint64_t count, Outcome outcome);
  void SendAnnotated(const TagRun& run, Outcome outcome, std::string_view annotations);
  void Stop();
  void FinishIfDone();

  Channel& channel_;
  DeliveryBook& book_;
  Observer& observer_;
  // Where it was at first.
  const QueueRef queue_;
  const Terms terms_;
  const std::optional<Duration> own_timeout_;
  const std::unique_ptr<Receiver> receiver_;
  const ConsumerId id_;

  State state_ = State::kStarting;
  bool gone_ = false;
  bool warned_of_hoarding_ = false;
  bool shows_delivery_count_ = false;
  uint32_t prefetch_ = 0;
  OnDemand<absl::AnyInvocable<void(std::string_view)>> started_;
  Share unsettled_;
  // The number of the last delivery that the client was given.
  uint64_t last_given_ = 0;
  uint64_t window_ = 0;
  Share unwritten_;
  // Its annotations.
  Share unapplied_;
  // The cost of the deliveries written since the shard was last told.
  uint64_t drained_ = 0;
  // What a get found, kept until the shard has said how many messages are left.
  std::unique_ptr<Found> found_;
  uint64_t settings_read_at_tick_ = 0;
  std::optional<Duration> timeout_;
  OnDemand<Pace> pace_;
  // Null until the client has been quick.
  std::unique_ptr<LookAhead> look_ahead_;
  // Null unless it reads a stream, whose shard only counts it.
  std::unique_ptr<StreamTaker> stream_;
  // Null unless its terms ask for it.
  std::unique_ptr<Credit> credit_;

  // Each is one until it has finished.
  Share of_session_;
  Share of_windows_;
  // One while a get waits for its reply.
  Share of_gets_;
  Share arguments_size_;
  // One while it is running.
  Share of_vhost_;
  Share of_protocol_;
  OnDemand<Lifetime> lifetime_;
};

}  // namespace quorate::session
