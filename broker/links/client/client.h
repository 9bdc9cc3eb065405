#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "base/loop.h"
#include "broker/amqp091/codec/frame.h"
#include "broker/links/client/errand.h"
#include "broker/links/settings/address.h"
#include "broker/message/receipt.h"
#include "broker/net/byte_queue.h"
#include "broker/net/socket.h"

namespace quorate::links {

// A message that a link has been given.
struct Cargo {
  uint64_t tag = 0;
  bool redelivered = false;
  std::string exchange;
  std::string routing_key;
  std::string properties;
  std::string body;
  message::Receipt receipt;
  // What it counts for in its client's memory, until Client::Release().
  size_t cost = 0;
};

// What all the links of a node may hold together. Thread-safe.
struct CargoBudget {
  const size_t most_bytes;
  const size_t largest_body;
  std::atomic<size_t> bytes = 0;
};

// Hears of one channel. No call destroys anything.
class ChannelObserver {
 public:
  virtual ~ChannelObserver() = default;

  // It must release the cargo in the end.
  virtual void OnCargo(Cargo cargo) = 0;
  virtual void OnReturned() {}
  virtual void OnConfirmed(uint64_t /*tag*/, bool /*multiple*/, bool /*refused*/) {}
  // Any other method, such as basic.cancel-ok.
  virtual void OnMethod(amqp091::MethodId /*id*/) {}
  // The last call. It is a success if the client asked for it. The loss of the connection has the
  // code kConnectionForced.
  virtual void OnClosed(const Answer& reason) = 0;
};

// A link's AMQP 0-9-1 connection to a broker, which it trusts in nothing. A channel takes methods
// as soon as it has been opened, without a wait for the answer.
class Client final : private net::SocketObserver {
 public:
  // `wake` runs when it has opened, ended, or can publish again. It must not use the client.
  Client(Loop& loop, CargoBudget& budget, Address address, std::string name,
         std::unique_ptr<net::Socket> socket, std::function<void()> wake);
  ~Client() override;

  bool open() const { return state_ == State::kOpen; }
  bool ended() const { return state_ == State::kEnded; }
  // Empty after an orderly end.
  const std::string& failure() const { return failure_; }
  // Why the broker takes no messages. Empty if it does.
  const std::string& alarm() const { return alarm_; }
  const std::string& cluster_name() const { return cluster_name_; }
  bool takes_receipts() const { return takes_receipts_; }

  // Call it often, for heartbeats and timeouts.
  void Tick();
  void Close();

  // `done` gets the first refusal that ended it, or success. It does not run if `owner` or the
  // connection ends first.
  void Run(Errand errand, const Lifetime& owner, absl::AnyInvocable<void(const Answer&)> done);

  // Zero if the broker allows no more.
  uint16_t OpenChannel(ChannelObserver& observer);
  void CloseChannel(uint16_t channel);
  // The same, and its observer hears nothing more.
  void AbandonChannel(uint16_t channel);

  template <typename Method>
  void Send(uint16_t channel, const Method& method) {
    amqp091::AppendMethod(output_.back(), channel, method);
    flush_.Schedule();
  }
  bool MayPublish() const;
  bool Fits(const Cargo& cargo) const;
  void Publish(uint16_t channel, const Cargo& cargo, bool mandatory);
  void Release(size_t cost);

 private:
  enum class State : uint8_t { kGreeting, kOpen, kClosing, kEnded };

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

  void OnRead(std::string_view bytes) override;
  void OnWritable() override;
  void OnDisconnected() override;

  void Flush();
  void Resume();
  // Handles the whole frames at the start of `bytes`, and returns their size.
  size_t Parse(std::string_view bytes);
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
  void End(std::string failure);

  Loop& loop_;
  CargoBudget& budget_;
  const Address address_;
  const std::string name_;
  std::unique_ptr<net::Socket> socket_;
  const std::function<void()> wake_;

  State state_ = State::kGreeting;
  bool has_greeted_ = false;
  std::string failure_;
  std::string alarm_;
  std::string cluster_name_;
  bool takes_receipts_ = false;
  size_t frame_max_ = amqp091::kMinFrameMax;
  uint16_t channel_max_ = 0;
  Duration heartbeat_{0};

  net::ByteQueue input_;
  net::ByteQueue output_;
  // The next frame begins a message for which there is no room.
  bool is_held_back_ = false;
  bool is_socket_full_ = false;
  size_t held_bytes_ = 0;

  absl::btree_map<uint16_t, std::unique_ptr<Channel>> channels_;
  uint16_t last_channel_ = Errand::kChannel;
  std::deque<Job> jobs_;
  // When the first job's request was sent, while it is unanswered.
  std::optional<Instant> asked_at_;

  Instant started_at_;
  Instant ticked_at_;
  Instant read_at_;
  Instant written_at_;
  Deferred flush_;
  Deferred resume_;
  Deferred advance_jobs_;
};

}  // namespace quorate::links
