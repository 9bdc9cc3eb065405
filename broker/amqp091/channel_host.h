#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "broker/amqp091/codec/frame.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/codec/reply_code.h"
#include "broker/amqp091/options.h"
#include "broker/amqp091/output.h"
#include "broker/session/connection.h"

namespace quorate::amqp091 {

// Past this much in frames of channels that are waiting, the socket is not read.
inline constexpr size_t kMaxDeferredBytes = 1 * session::kMebibyte;

// What the handshake has agreed.
struct Agreement {
  // RabbitMQ's, until the client has chosen.
  uint32_t frame_max = 2 * kMinFrameMax;
  uint16_t channel_max = 0;
  uint16_t heartbeat_seconds = 0;
  bool understands_login_refusal = false;
  bool understands_cancel = false;
  bool understands_blocked = false;
  // The client is a link.
  bool understands_receipts = false;
  // Kombu expects this of any broker that does not call itself RabbitMQ.
  bool qos_reaches_running_consumers = false;
};

// A connection, as its handshake and its channels see it.
class ChannelHost : public session::Connection {
 public:
  ChannelHost(session::LoopClients& clients, const Options& options, net::Link link)
      : session::Connection(clients, std::move(link)), options_(options), slice_(clients.loop()) {}

  const Options& options() const { return options_; }
  const Agreement& agreed() const { return agreed_; }
  Output& output() { return output_; }
  session::OutputSize output_size() const final { return {output_.written(), output_.size()}; }
  session::TimeSlice& slice() { return slice_; }
  size_t& deferred_bytes() { return deferred_bytes_; }

  template <typename Method>
  void Send(uint16_t channel, const Method& method) {
    AppendMethod(output_.buffer(), channel, method);
    RequestTurn();
  }

  // Has the next turn call the channel's Advance().
  virtual void Wake(uint16_t channel) = 0;
  // Writes now what it can.
  virtual void Flush() = 0;
  // Closes the connection. Only the first failure counts.
  virtual void Fail(Failure failure) = 0;

 protected:
  Agreement agreed_;
  size_t deferred_bytes_ = 0;

 private:
  const Options& options_;
  Output output_;
  session::TimeSlice slice_;
};

}  // namespace quorate::amqp091
