#pragma once

#include <deque>
#include <optional>
#include <string>

#include "broker/amqp10/codec/frame.h"
#include "broker/amqp10/codec/performatives.h"
#include "broker/links/client/peer.h"

namespace quorate::links {

// What a broker's error says, at a length that can be shown. `otherwise` if there is none.
std::string TextOfError(const amqp10::Value& error, std::string_view otherwise);

// A session of AMQP 1.0 with one link, which serves a flow as a channel does in AMQP 0-9-1.
class Amqp10Link {
 public:
  // Its connection.
  class Host {
   public:
    virtual ~Host() = default;

    virtual std::string& Buffer() = 0;
    virtual bool IsCongested() const = 0;
    virtual void CountHeld(size_t added, size_t removed) = 0;
    virtual void Wake() = 0;
  };

  // What the broker has done that breaks the protocol, and so ends the connection. Empty if
  // nothing.
  using Violation = std::string;

  Amqp10Link(Host& host, uint16_t channel, ChannelObserver& observer);
  virtual ~Amqp10Link() = default;

  // The broker's number for the session, once it has answered.
  std::optional<uint16_t> remote_channel() const { return remote_channel_; }
  bool attached() const { return is_attached_ && !is_closing_; }
  bool awaits_answer() const { return !attached(); }
  // The broker has ended the session too.
  bool finished() const { return is_finished_; }
  const Answer& outcome() const { return outcome_; }
  // Null once it is abandoned.
  ChannelObserver* observer() const { return observer_; }

  void OnBegin(uint16_t remote_channel, const amqp10::Begin& begin);
  Violation Handle(const amqp10::Frame& frame);
  void Close();
  void Abandon();
  // Whether its next transfer would begin a message that takes memory.
  virtual bool awaits_message() const { return false; }

 protected:
  static constexpr uint32_t kHandle = 0;
  // The terminus of RabbitMQ's shovels. A broker that makes a queue for it makes a durable one.
  static constexpr uint32_t kDurableTerminus = 2;

  virtual Violation OnAttached(const amqp10::Attach& attach) = 0;
  virtual void OnFlow(const amqp10::Flow& /*flow*/) {}
  virtual Violation OnTransfer(const amqp10::Transfer& transfer, std::string_view payload) = 0;
  virtual void OnDisposition(const amqp10::Disposition& /*disposition*/) {}
  virtual void BeforeDetach() {}

  template <typename Performative>
  void Send(const Performative& performative) {
    amqp10::AppendFrame(host_.Buffer(), channel_, performative);
  }
  void SendAttach(const amqp10::Attach& attach);
  void SendFlow();

  Host& host_;
  const uint16_t channel_;
  // These count frames.
  uint32_t next_outgoing_id_ = 0;
  uint32_t remote_window_ = 0;
  // These count messages.
  uint32_t delivery_count_ = 0;
  uint32_t credit_ = 0;

 private:
  Violation OnAttach(const amqp10::Attach& attach);
  void OnSessionFlow(const amqp10::Flow& flow);
  void Fail(std::string reason);

  ChannelObserver* observer_;
  amqp10::Role role_ = amqp10::Role::kSender;
  std::optional<uint16_t> remote_channel_;
  uint32_t next_incoming_id_ = 0;
  bool is_attached_ = false;
  bool is_closing_ = false;
  bool is_finished_ = false;
  Answer outcome_;
};

// Takes messages from a source. Its credit is what the prefetch leaves.
class Amqp10Receiver final : public Amqp10Link {
 public:
  Amqp10Receiver(Host& host, uint16_t channel, ChannelObserver& observer, const FlowPlan& plan,
                 size_t largest_message, size_t cargo_overhead);

  bool awaits_message() const override { return attached() && frames_of_arrival_ == 0; }
  void Stop();
  void Acknowledge(uint64_t tag);
  // As much as has come of the next message.
  Cargo TakeArrival();

 private:
  Violation OnAttached(const amqp10::Attach& attach) override;
  Violation OnTransfer(const amqp10::Transfer& transfer, std::string_view payload) override;
  void BeforeDetach() override;

  // The oldest that are unsettled.
  void Settle(size_t count, std::string_view outcome);
  void RenewCredit();

  const uint32_t prefetch_;
  const size_t largest_message_;
  const size_t cargo_overhead_;
  const bool must_lose_none_;
  bool is_stopped_ = false;
  // The message that is arriving.
  Cargo arrival_;
  uint32_t id_of_arrival_ = 0;
  size_t frames_of_arrival_ = 0;
  // The broker's ids, by tag from `first_tag_` on.
  std::deque<uint32_t> unsettled_;
  uint64_t first_tag_ = 1;
};

// Sends messages to a target, within the link's credit and the session's window.
class Amqp10Sender final : public Amqp10Link {
 public:
  Amqp10Sender(Host& host, uint16_t channel, ChannelObserver& observer, const FlowPlan& plan,
               size_t frame_max);

  bool has_credit() const { return attached() && credit_ > 0 && remote_window_ > 0; }
  bool is_in_message() const { return !unsent_.empty(); }
  // Zero if the broker names no limit.
  uint64_t largest_message() const { return largest_message_; }
  void Publish(std::string_view message);

 private:
  Violation OnAttached(const amqp10::Attach& attach) override;
  void OnFlow(const amqp10::Flow& flow) override;
  Violation OnTransfer(const amqp10::Transfer& /*transfer*/,
                       std::string_view /*payload*/) override {
    return "it sent a message to a sender";
  }
  void OnDisposition(const amqp10::Disposition& disposition) override;

  // Sends as many frames as the window takes, and returns their bytes of the message.
  size_t SendFrames(amqp10::Transfer transfer, std::string_view bytes);

  const bool awaits_outcomes_;
  const size_t frame_max_;
  uint64_t largest_message_ = 0;
  // Of a message at which the window closed.
  net::ByteQueue unsent_;
  uint32_t next_delivery_id_ = 0;
  // By tag, from `first_tag_` on. A delivery's id is its tag less one.
  std::deque<bool> is_answered_;
  uint64_t first_tag_ = 1;
};

}  // namespace quorate::links
