#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "broker/amqp091/codec/frame.h"
#include "broker/links/client/peer.h"

namespace quorate::links {

// A link's connection in AMQP 0-9-1. A channel takes methods as soon as it has been opened, without
// a wait for the answer.
class Client final : public Peer {
 public:
  Client(Loop& loop, CargoBudget& budget, Address address, std::string name,
         std::unique_ptr<net::Socket> socket, std::function<void()> wake);

  const std::string& cluster_name() const { return cluster_name_; }
  bool takes_receipts() const { return takes_receipts_; }

  // `done` gets the first refusal that ended it, or success. It does not run if `owner` or the
  // connection ends first.
  void Run(Errand errand, const Lifetime& owner, absl::AnyInvocable<void(const Answer&)> done);

  // Zero if the broker allows no more.
  uint16_t OpenChannel(ChannelObserver& observer);
  uint16_t Subscribe(ChannelObserver& observer, const FlowPlan& plan) override;
  uint16_t StartPublishing(ChannelObserver& observer, const FlowPlan& plan) override;
  void CloseChannel(uint16_t channel) override;
  void AbandonChannel(uint16_t channel) override;
  void Unsubscribe(uint16_t channel, const FlowPlan& plan) override;
  void Acknowledge(uint16_t channel, uint64_t tag) override;

  template <typename Method>
  void Send(uint16_t channel, const Method& method) {
    amqp091::AppendMethod(Output(), channel, method);
  }
  std::string Fit(uint16_t channel, Cargo& cargo) const override;
  void Publish(uint16_t channel, const Cargo& cargo, bool mandatory) override;

 private:
  struct Channel {
    // Null for that of errands, and once it is abandoned.
    ChannelObserver* observer = nullptr;
    bool is_closing = false;
    // The message that is arriving.
    amqp091::FrameType expected = amqp091::FrameType::kMethod;
    Cargo cargo;
    uint64_t body_size = 0;
    bool is_returned = false;
  };

  struct Job {
    Errand errand;
    WeakRef<const Lifetime> owner;
    absl::AnyInvocable<void(const Answer&)> done;
  };

  size_t Parse(std::string_view bytes) override;
  void CheckTime(Instant now, bool was_deaf) override;
  void SendClose() override;
  void EndChannels(const Answer& reason) override;

  bool HasRoomFor(const amqp091::Frame& frame) const;
  void Handle(const amqp091::Frame& frame);
  void HandleConnectionMethod(std::string_view payload);
  void Greet(const amqp091::ConnectionStart& start);
  void Tune(const amqp091::ConnectionTune& offer);
  void HandleMethod(uint16_t number, Channel& channel, std::string_view payload);
  void HandleContent(Channel& channel, const amqp091::Frame& frame);
  // Calls `use` with the method, or fails.
  template <typename Method, typename Use>
  void Read(std::string_view payload, Use use);
  void EndChannel(uint16_t number, const Answer& reason);
  void AdvanceJobs();
  void AnswerJob(const Answer& answer);

  bool has_greeted_ = false;
  std::string cluster_name_;
  bool takes_receipts_ = false;
  size_t frame_max_ = amqp091::kMinFrameMax;
  uint16_t channel_max_ = 0;
  Duration heartbeat_{0};

  absl::btree_map<uint16_t, std::unique_ptr<Channel>> channels_;
  uint16_t last_channel_ = Errand::kChannel;
  std::deque<Job> jobs_;
  // When the first job's request was sent, while it is unanswered.
  std::optional<Instant> asked_at_;
  Deferred advance_jobs_;
};

}  // namespace quorate::links
