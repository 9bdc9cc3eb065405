#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/lifetime.h"
#include "base/loop.h"
#include "broker/links/client/errand.h"
#include "broker/links/settings/address.h"
#include "broker/message/receipt.h"
#include "broker/net/byte_queue.h"
#include "broker/net/socket.h"

namespace quorate::links {

// A message that a link has been given. In AMQP 1.0, `body` is all of it.
struct Cargo {
  uint64_t tag = 0;
  bool redelivered = false;
  std::string exchange;
  std::string routing_key;
  std::string properties;
  std::string body;
  message::Receipt receipt;
  // What it counts for in its peer's memory, until Peer::Release().
  size_t cost = 0;
};

// What all the links of a node may hold together. Thread-safe.
struct CargoBudget {
  const size_t most_bytes;
  const size_t largest_body;
  std::atomic<size_t> bytes = 0;
};

// What a flow asks of its two ends.
struct FlowPlan {
  // In AMQP 1.0, the source's address.
  std::string queue;
  uint16_t prefetch = 0;
  std::string consumer_tag;
  // The fields of a valid table.
  std::string consumer_arguments;
  bool awaits_confirms = true;
  // The destination is a queue, so a message that reaches none has not arrived.
  bool needs_route = false;
  // See amqp091::BasicAim.
  std::string aim;
  // The address at a destination of AMQP 1.0.
  std::string target;
};

// Hears of one channel. No call destroys anything.
class ChannelObserver {
 public:
  virtual ~ChannelObserver() = default;

  // Its consumer has started, or its link of AMQP 1.0 is attached.
  virtual void OnStarted() {}
  // After Peer::Unsubscribe().
  virtual void OnStopped() {}
  // It must release the cargo in the end.
  virtual void OnCargo(Cargo cargo) = 0;
  virtual void OnReturned() {}
  // A channel's messages are numbered from 1.
  virtual void OnConfirmed(uint64_t /*tag*/, bool /*multiple*/, bool /*refused*/) {}
  // In AMQP 1.0, a refusal has a reason.
  virtual void OnTurnedAway(uint64_t /*tag*/, std::string_view /*reason*/) {}
  // Any other method of AMQP 0-9-1, such as basic.cancel.
  virtual void OnMethod(amqp091::MethodId /*id*/) {}
  // The last call. It is a success if the client asked for it. The loss of the connection has the
  // code kConnectionForced.
  virtual void OnClosed(const Answer& reason) = 0;
};

// A link's connection to a broker, which it trusts in nothing. This part has the socket and the
// bounds on memory, and says what a flow needs of either protocol.
class Peer : private net::SocketObserver {
 public:
  ~Peer() override;

  bool open() const { return state_ == State::kOpen; }
  bool ended() const { return state_ == State::kEnded; }
  // Empty after an orderly end.
  const std::string& failure() const { return failure_; }
  // Why the broker takes no messages. Empty if it does.
  const std::string& alarm() const { return alarm_; }

  // Call it often, for heartbeats and timeouts.
  void Tick();
  void Close();

  // These two open a channel, and return zero if the broker allows no more.
  virtual uint16_t Subscribe(ChannelObserver& observer, const FlowPlan& plan) = 0;
  virtual uint16_t StartPublishing(ChannelObserver& observer, const FlowPlan& plan) = 0;
  // It gives back what has not been acknowledged.
  virtual void CloseChannel(uint16_t channel) = 0;
  // The same, and its observer hears nothing more.
  virtual void AbandonChannel(uint16_t channel) = 0;

  virtual void Unsubscribe(uint16_t channel, const FlowPlan& plan) = 0;
  // That message and all before it.
  virtual void Acknowledge(uint16_t channel, uint64_t tag) = 0;
  void Release(size_t cost);

  bool MayPublish() const;
  virtual bool HasCredit(uint16_t /*channel*/) const { return true; }
  // Whether the end of the last message still waits for the broker to make room.
  virtual bool IsInMessage(uint16_t /*channel*/) const { return false; }
  // Changes what the broker would refuse for its form. Returns why it still cannot go, or nothing.
  virtual std::string Fit(uint16_t channel, Cargo& cargo) const = 0;
  virtual void Publish(uint16_t channel, const Cargo& cargo, bool mandatory) = 0;

 protected:
  enum class State : uint8_t { kGreeting, kOpen, kClosing, kEnded };

  static constexpr size_t kLargestFrame = 1 << 20;
  static constexpr size_t kCargoOverhead = 256;
  static constexpr Duration kLongestAnswer = std::chrono::seconds(60);

  // `wake` runs when it has opened, ended, or can publish again. It must not use the peer.
  Peer(Loop& loop, CargoBudget& budget, Address address, std::string name,
       std::unique_ptr<net::Socket> socket, std::function<void()> wake);

  // Handles the whole frames at the start of `bytes`, and returns their size.
  virtual size_t Parse(std::string_view bytes) = 0;
  // `was_deaf` says that an answer may be waiting in the socket.
  virtual void CheckTime(Instant now, bool was_deaf) = 0;
  virtual void SendClose() = 0;
  virtual void EndChannels(const Answer& reason) = 0;

  // For appending. It is sent soon.
  std::string& Output();
  // For how long nothing has come, and nothing has been on its way out.
  Duration silence() const { return loop_.Now() - read_at_; }
  Duration own_silence() const { return output_.empty() ? loop_.Now() - written_at_ : Duration(0); }
  bool is_greeting_overdue() const;
  bool HasRoomForMessage(uint64_t bytes) const;
  void Hold(size_t cost);
  // What has been held back may go on.
  void ResumeSoon();
  void End(std::string failure);

  Loop& loop_;
  CargoBudget& budget_;
  const Address address_;
  const std::string name_;
  const std::function<void()> wake_;
  State state_ = State::kGreeting;
  std::string alarm_;
  // The next frame begins a message for which there is no room.
  bool is_held_back_ = false;

 private:
  void OnRead(std::string_view bytes) override;
  void OnWritable() override;
  void OnDisconnected() override;

  void Flush();
  void Resume();

  std::unique_ptr<net::Socket> socket_;
  std::string failure_;
  net::ByteQueue input_;
  net::ByteQueue output_;
  bool is_socket_full_ = false;
  size_t held_bytes_ = 0;

  Instant started_at_;
  Instant ticked_at_;
  Instant read_at_;
  Instant written_at_;
  Deferred flush_;
  Deferred resume_;
};

}  // namespace quorate::links
