#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "broker/links/client/amqp10_link.h"

namespace quorate::links {

// A shovel's connection in AMQP 1.0: its login, its frames and its idle time-outs.
class Amqp10Client final : public Peer, private Amqp10Link::Host {
 public:
  // `name` is its container-id, unless the address has one.
  Amqp10Client(Loop& loop, CargoBudget& budget, Address address, std::string name,
               std::unique_ptr<net::Socket> socket, std::function<void()> wake);

  uint16_t Subscribe(ChannelObserver& observer, const FlowPlan& plan) override;
  uint16_t StartPublishing(ChannelObserver& observer, const FlowPlan& plan) override;
  void CloseChannel(uint16_t channel) override;
  void AbandonChannel(uint16_t channel) override;
  void Unsubscribe(uint16_t channel, const FlowPlan& plan) override;
  void Acknowledge(uint16_t channel, uint64_t tag) override;
  bool HasCredit(uint16_t channel) const override;
  bool IsInMessage(uint16_t channel) const override {
    return channels_.at(channel).sender->is_in_message();
  }
  std::string Fit(uint16_t channel, Cargo& cargo) const override;
  void Publish(uint16_t channel, const Cargo& cargo, bool mandatory) override;

 private:
  // What it expects of the broker.
  enum class Step : uint8_t { kSaslHeader, kMechanisms, kOutcome, kAmqpHeader, kOpen, kSessions };

  // It has one of the two.
  struct Channel {
    Amqp10Link& link() const { return sender ? static_cast<Amqp10Link&>(*sender) : *receiver; }

    std::unique_ptr<Amqp10Sender> sender;
    std::unique_ptr<Amqp10Receiver> receiver;
    // When it last had no answer to wait for, and last had credit.
    Instant answered_at;
    Instant credited_at;
  };
  // By the session's number plus one, since a flow takes zero for none.
  using Channels = absl::btree_map<uint16_t, Channel>;

  size_t Parse(std::string_view bytes) override;
  void CheckTime(Instant now, bool was_deaf) override;
  void SendClose() override;
  void EndChannels(const Answer& reason) override;

  std::string& Buffer() override { return Output(); }
  bool IsCongested() const override { return !MayPublish(); }
  void CountHeld(size_t added, size_t removed) override;
  void Wake() override;

  void HandleHeader(std::string_view header);
  void HandleGreeting(const amqp10::Frame& frame);
  void LogIn(const amqp10::SaslMechanisms& offer);
  void SendOpen();
  void TakeOpen(const amqp10::Open& open);
  // Returns false if it has to wait for room.
  bool HandleFrame(const amqp10::Frame& frame);
  void HandleBegin(uint16_t remote_channel, const amqp10::Begin& begin);
  Channels::iterator FindRemote(uint16_t remote_channel);
  // Zero if the broker allows no more.
  uint16_t AddChannel();
  void EndChannel(Channels::iterator channel, const Answer& reason);

  Step step_ = Step::kSaslHeader;
  size_t frame_max_ = amqp10::kMinFrameMax;
  uint16_t channel_max_ = 0;
  // The broker's. Zero if it has none.
  Duration idle_time_out_{0};
  Channels channels_;
};

}  // namespace quorate::links
