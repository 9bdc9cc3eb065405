#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "base/fifo.h"
#include "base/loop.h"
#include "broker/session/limits.h"
#include "broker/session/publication.h"
#include "broker/session/shipment.h"
#include "broker/session/sluice.h"
#include "broker/session/statistics.h"

namespace quorate::proto {
class ChannelReport;
}  // namespace quorate::proto

namespace quorate::session {

class Channel;

// Sends a channel's routed messages to their shards, returns those that go nowhere, and confirms
// them. Confirms come in the order of publishing, so that one covers a whole batch.
class Producer {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // A mandatory message has gone nowhere. Its confirm follows.
    virtual void OnReturned(const message::Record& /*record*/) {}
    // The `count` messages up to number `last` are safe, or with `refused` were each turned away by
    // a queue.
    virtual void OnConfirmed(uint64_t /*last*/, uint64_t /*count*/, bool /*refused*/) {}
  };

  Producer(Channel& channel, Observer& observer);
  ~Producer();

  // For a message that arrives in parts. Each fails the channel if it returns false. The
  // reservation lasts until the next, so end it with one of zero bytes.
  bool CheckBodySize(uint64_t size);
  bool Reserve(size_t bytes);

  // Publishes outside any transaction, and finds out what becomes of the message.
  std::shared_ptr<const PublishReport> PublishWithReport(const Publication& publication);
  // Whether a queue has refused a message since the last call.
  bool TakeRefusal() { return std::exchange(refused_, false); }
  // From now on, a queue that was not replicated and has ended with its node refuses nothing.
  void OverlookEndedQueues() { overlooks_ended_queues_ = true; }

  // --- For its channel.

  // Each may make the channel wait, until the session's Sluice has let all of it through.
  void Publish(const Publication& publication);
  // `publish` calls Publish() for each message of a transaction. They come to `bytes`, counted once
  // for each of their shards.
  void Commit(size_t bytes, size_t shards, absl::FunctionRef<void()> publish);
  // Gives the confirms that are due.
  void SendConfirms();
  // Makes the channel wait until every message so far is applied.
  void AwaitApplied();
  void Describe(proto::ChannelReport& report) const;
  // Frees the memory that it is not using.
  void Shrink();

 private:
  class Receiver;

  struct Unconfirmed {
    // Those that have yet to apply it.
    uint32_t shards = 0;
    bool refused = false;
  };

  struct Held {
    Shipment shipment;
    Sluice::Cargo cargo = Sluice::Cargo::kMessage;
    // Ends the channel's wait.
    Task on_sent;
  };

  // Sends what `publish` publishes: at once if it may, and otherwise later.
  void Ship(size_t bytes, size_t shards, Sluice::Cargo cargo, absl::FunctionRef<void()> publish);
  void AwaitSluice();
  void SendHeld(bool is_admitted);
  // Returns whether a caller got it as a direct reply.
  bool Send(const Publication& publication);
  void Count(const Publication& publication, bool routed);
  void CountForExchange(const Publication& publication);
  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused);

  Channel& channel_;
  Observer& observer_;
  const std::unique_ptr<Receiver> receiver_;
  Share unfinished_;
  // Later messages wait behind these, to keep their order.
  Fifo<Held> held_;
  Share held_bytes_;
  // Within Ship(), and whether that adds to the last of `held_`.
  bool is_shipping_ = false;
  bool is_holding_ = false;

  // Every message takes a tag, confirmed or not.
  uint64_t next_tag_ = 1;
  // Each message counts once for each of its shards.
  uint64_t unapplied_count_ = 0;
  Share unapplied_bytes_;
  // One, once a connection's channel has published.
  Share publisher_;
  std::optional<Share> publisher_of_protocol_;
  // That of the exchange which it last published to.
  std::string counted_exchange_;
  std::shared_ptr<ExchangeTally> exchange_tally_;
  bool refused_ = false;
  bool overlooks_ended_queues_ = false;
  Task on_all_applied_;

  uint64_t last_confirmed_number_ = 0;
  // The latest messages, up to the one before next_tag_.
  Fifo<Unconfirmed> unconfirmed_;
  Lifetime lifetime_;
};

}  // namespace quorate::session
