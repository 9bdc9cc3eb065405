#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/fifo.h"
#include "base/lifetime.h"
#include "base/on_demand.h"
#include "base/shared.h"
#include "broker/session/census.h"
#include "broker/session/consumers.h"
#include "broker/session/producer.h"
#include "broker/session/recent_past.h"
#include "broker/session/session.h"

namespace quorate::session {

class Transaction;

// One line of work in a session, which keeps its own order and fails alone. It has a producer, any
// number of consumers, and perhaps a transaction over both.
//
// A request that needs the cluster's answer makes the channel wait. While it is waiting() it takes
// no further request, and the session's other channels go on. After a failure it takes none but
// Release().
class Channel {
 public:
  class Observer : public Producer::Observer {
   public:
    // Advance() has something to do, or a wait has ended.
    virtual void OnWoken() = 0;
    // `prompted` tells whether the latest request caused it. Only the first failure matters.
    virtual void OnFailed(const Error& error, bool prompted) = 0;
  };

  // No other channel of the session has `number`.
  Channel(Session& session, uint16_t number, Observer& observer);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Tells the cluster nothing: see Release().
  ~Channel();

  // For a connection's channel. Counts it, and fails it if its user has too many in the cluster.
  void Admit(Task done);
  // What it counts is added there too.
  void CountIn(MessageTally& protocol_tally) { protocol_tally_ = &protocol_tally; }
  // The same under that label, with its consumers and its producer.
  void CountAs(std::string_view protocol) {
    labelled_tally_ = &vhost_tally_.protocols[std::string(protocol)];
    CountIn(labelled_tally_->messages);
  }
  // Null without that.
  ProtocolTally* labelled_tally() const { return labelled_tally_; }

  Session& session() const { return session_; }
  uint16_t number() const { return number_; }
  Producer& producer() { return producer_.Get(*this, observer_); }
  Consumers& consumers() { return consumers_; }
  const Consumers& consumers() const { return consumers_; }

  // --- Publishing and settling, at once or in the open transaction.

  // See PublicationRouter. Fails the channel if it returns false.
  bool Route(Publication& publication);
  // From now on, all that it publishes goes to that queue. Only a bridge may ask for it.
  void Aim(std::string_view queue);
  // Takes what has just been routed.
  void Publish(const Publication& publication);
  // See Producer::Reserve().
  bool Reserve(size_t bytes) { return (bytes == 0 && !producer_) || producer().Reserve(bytes); }
  // Settles the delivery, and with `multiple` all before it. Then tag zero means all.
  void Settle(uint64_t tag, bool multiple, Outcome outcome);

  // --- Modes. A channel has confirms or transactions, or neither.

  bool confirming() const { return confirming_; }
  // These two fail the channel if they return false. After the first, later messages are confirmed,
  // and numbered from 1.
  bool StartConfirming();
  bool Rollback();
  // These run `done` unless they fail it.
  void StartTransactions(Task done);
  void Commit(Task done);

  // --- Waiting.

  // Makes a callback that runs `then`, unless the channel has gone. The channel waits until the
  // callback has been called.
  template <typename Then>
  auto Await(Then then) {
    ++waits_;
    return lifetime_.Guard([this, then = std::move(then)](const auto&... results) mutable {
      then(results...);
      EndWait();
    });
  }
  auto Await() {
    return Await([](const auto&... /*results*/) {});
  }
  // Runs `then`, perhaps at once, when every such callback has been called.
  void AfterWaits(Task then);
  bool waiting() const { return waits_ > 0; }

  // Does what events have left to do. Call it in a turn, after OnWoken().
  void Advance();
  void Tick(Instant now);
  // Frees the memory that it is not using.
  void Shrink();
  // Stops its consumers and requeues what they hold. Call it while it is not waiting, and write
  // what output can be written first, or deliveries that need no acknowledgement are requeued too.
  // When it is again not waiting, all that it did is applied or undone, and it may be destroyed.
  void Release();

  // --- For its parts.

  void Wake() { observer_.OnWoken(); }
  void Fail(const Error& error) { observer_.OnFailed(error, /*prompted=*/true); }
  void FailUnprompted(const Error& error) { observer_.OnFailed(error, /*prompted=*/false); }
  // Fails, and returns false, if there is a refusal.
  bool Permits(const Refusal& refusal) {
    if (refusal) Fail(*refusal);
    return !refusal;
  }
  // Fails, and returns false, if the session holds too much in unfinished messages and open
  // transactions.
  bool CheckUnfinishedBytes();
  void Count(MessageTally::Counter counter, uint64_t count = 1) {
    tally_.Get().*counter += count;
    vhost_tally_.messages.*counter += count;
    if (protocol_tally_ != nullptr) protocol_tally_->*counter += count;
  }
  void Describe(proto::ChannelReport& report) const;

 private:
  void EndWait();
  bool CheckTransactional();

  Session& session_;
  const uint16_t number_;
  Observer& observer_;
  VhostTally& vhost_tally_;
  OnDemand<MessageTally> tally_;
  MessageTally* protocol_tally_ = nullptr;
  ProtocolTally* labelled_tally_ = nullptr;
  // Null until it has had traffic.
  std::unique_ptr<RecentPast<MessageTally>> past_;
  std::optional<Census::Seat> seat_;
  Share counted_;

  size_t waits_ = 0;
  Fifo<Task> after_waits_;
  bool released_ = false;
  bool confirming_ = false;
  Shared<std::string> aim_;
  OnDemand<Producer> producer_;
  Consumers consumers_;
  // Null until StartTransactions().
  std::unique_ptr<Transaction> transaction_;
  Lifetime lifetime_;
};

// A client without a connection, which does one job on one channel. The HTTP API's publishes and
// gets are such. If the cluster gives up on the node first, it is simply destroyed.
class Request : public Client, protected Channel::Observer {
 public:
  Request(LoopClients& clients, Principal principal, std::string vhost)
      : Client(clients),
        session_(clients, std::move(principal), std::move(vhost)),
        channel_(session_, /*number=*/1, *this) {}

  Next TakeTurn() final;
  void Abort(std::string_view reason) final;

 protected:
  Channel& channel() { return channel_; }
  // Why the channel has failed, if it has.
  const Refusal& failure() const { return failure_; }
  // Releases the channel. `then` runs when all that it did is applied, and then the request goes.
  void Finish(Task then);

 private:
  void OnWoken() final { RequestTurn(); }
  void OnFailed(const Error& error, bool prompted) final;

  Session session_;
  Channel channel_;
  Refusal failure_;
  bool finished_ = false;
};

}  // namespace quorate::session
