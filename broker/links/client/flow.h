#pragma once

#include <deque>
#include <optional>
#include <string>

#include "broker/links/client/end.h"

namespace quorate::links {

// Moves the messages of one queue from one end to another, on a channel at each. It settles a
// message at the source only once the destination has confirmed it and all before it.
//
// It keeps what it holds while the destination fails, since giving that back could use up a
// delivery limit. And it consumes only while the destination is ready.
class Flow {
 public:
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  using Plan = FlowPlan;

  // What differs between flows. No call may destroy the flow.
  class Rules {
   public:
    virtual ~Rules() = default;

    // These two run at the start, and after each failure at that end, if it speaks AMQP 0-9-1.
    virtual void PrepareSource(Errand& /*errand*/) {}
    virtual void PrepareDestination(Errand& /*errand*/) {}
    // Returns a mark, and the message waits until IsDue() says so of that.
    virtual uint64_t OnArrival(const Cargo& /*cargo*/) { return 0; }
    virtual bool IsDue(const Cargo& /*cargo*/, uint64_t /*mark*/) { return true; }
    // Runs once, before it is first sent. Returns false if it is to go nowhere.
    virtual bool Amend(Cargo& cargo) = 0;
    // The destination has closed its channel over that message. Returns true if it is to go
    // nowhere.
    virtual bool OnRefused(const Cargo& /*cargo*/, const Answer& /*reason*/) { return false; }
  };

  // The ends outlive it.
  Flow(LinkContext& link, End& source, End& destination, Plan plan, Rules& rules);
  ~Flow();

  // It consumes until that many more have arrived. Then it stops, sends on what it can, and gives
  // back the rest.
  void Allow(uint64_t count);
  // Call it often.
  void Advance();
  // Has the source asked, unless it is being asked, how many messages wait there.
  void Count();
  // The source needs preparing again.
  void DoubtSource() { source_.stage = Stage::kUnprepared; }
  // Gives back what it holds at once, and does nothing more.
  void Retire();

  // It has no consumer, and the source has heard of all that was settled.
  bool idle() const { return source_.channel == 0; }
  size_t held() const { return held_.size(); }
  uint64_t arrived() const { return first_position_ + held_.size() - 1; }
  uint64_t moved() const { return moved_; }
  bool is_source_prepared() const { return source_.IsReady(); }

  struct Tally {
    Instant asked_at;
    uint64_t waiting = 0;
    uint64_t held = 0;
    uint64_t consumers = 0;
  };
  // The last answer to Count(), if the source is still there.
  const std::optional<Tally>& tally() const { return tally_; }

  proto::LinkStatus::State state() const;

 private:
  enum class Stage : uint8_t { kUnprepared, kPreparing, kReady };
  enum class Intake : uint8_t { kStarting, kConsuming, kCancelling, kCancelled, kClosing };

  struct Held {
    enum class State : uint8_t { kFresh, kUnsent, kSent, kDone };

    Cargo cargo;
    uint64_t mark = 0;
    State state = State::kFresh;
  };

  struct Side : ChannelObserver {
    Side(Flow& its_flow, End& its_end) : flow(its_flow), end(its_end), retry(its_flow.link_) {}

    bool IsReady() const {
      return stage == Stage::kReady && end.peer() != nullptr && generation == end.generation();
    }

    Flow& flow;
    End& end;
    Retry retry;
    Stage stage = Stage::kUnprepared;
    // Of the connection that `stage` is about.
    uint64_t generation = 0;
    // Zero while it has none.
    uint16_t channel = 0;
  };

  struct Source final : Side {
    using Side::Side;
    void OnStarted() override { flow.OnSubscribed(); }
    void OnStopped() override { flow.OnUnsubscribed(); }
    void OnCargo(Cargo cargo) override { flow.Take(std::move(cargo)); }
    void OnMethod(amqp091::MethodId id) override { flow.OnSourceMethod(id); }
    void OnClosed(const Answer& reason) override { flow.OnSourceClosed(reason); }
  };

  struct Destination final : Side {
    using Side::Side;
    void OnStarted() override { flow.OnPrepared(*this, {}); }
    void OnCargo(Cargo cargo) override { end.last_peer().Release(cargo.cost); }
    void OnReturned() override {
      flow.FailDestination({amqp091::ReplyCode::kNoRoute, "its queue has gone"});
    }
    void OnConfirmed(uint64_t tag, bool multiple, bool refused) override {
      flow.OnConfirmed(tag, multiple,
                       refused ? "a queue has refused a message, so it is full or down" : "");
    }
    void OnTurnedAway(uint64_t tag, std::string_view reason) override {
      flow.OnConfirmed(tag, /*multiple=*/false, reason);
    }
    void OnClosed(const Answer& reason) override {
      channel = 0;
      flow.FailDestination(reason);
    }
  };

  void Prepare(Side& side, void (Rules::*fill)(Errand&));
  void OnPrepared(Side& side, const Answer& outcome);
  // Fails if the broker allows no more.
  static void TakeChannel(Side& side, uint16_t channel);

  void AdvanceIntake(bool is_stuck);
  void Subscribe();
  void OnSubscribed();
  void OnUnsubscribed();
  void Take(Cargo cargo);
  void OnSourceMethod(amqp091::MethodId id);
  void CloseSource();
  void OnSourceClosed(const Answer& reason);
  void Settle();
  void DropHeld();

  // Returns false if the next message cannot go for some time.
  bool SendHeld();
  void OpenDestination();
  void Publish(Held& held);
  // `refusal` is empty if they have been taken.
  void OnConfirmed(uint64_t tag, bool multiple, std::string_view refusal);
  void FailDestination(const Answer& reason);
  // Null once it has been settled or given back.
  Held* Find(uint64_t position);

  LinkContext& link_;
  const Plan plan_;
  Rules& rules_;
  Source source_;
  Destination destination_;
  // For the messages whose source gives no receipts, so that sending them again doubles none.
  const uint64_t own_series_;

  bool is_retired_ = false;
  uint64_t allowance_ = 0;
  Intake intake_ = Intake::kStarting;
  // Messages are numbered in the order of arrival, from 1.
  std::deque<Held> held_;
  uint64_t first_position_ = 1;
  // All before it have been sent.
  uint64_t next_position_ = 1;
  // By the destination's tag, from `first_tag_` on: the position, or zero once it is answered.
  std::deque<uint64_t> unconfirmed_;
  uint64_t first_tag_ = 1;
  // Up to this position it sends one at a time, so that a message which the destination will not
  // take does not have those before it sent again and again.
  uint64_t careful_until_ = 0;
  // For messages that a queue has turned away.
  Retry refusal_;
  Instant destination_seen_at_;
  uint64_t moved_ = 0;

  std::optional<Tally> tally_;
  // The connection on which it is asking, or zero.
  uint64_t counting_on_ = 0;
  Deferred advance_;
  Lifetime lifetime_;
};

}  // namespace quorate::links
