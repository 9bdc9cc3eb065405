#pragma once

#include <string>

#include "broker/net/byte_queue.h"
#include "broker/session/framed_connection.h"
#include "broker/session/streams.h"
#include "broker/stream/codec/frames.h"

namespace quorate::stream {

// The settings of one listener.
struct Options {
  uint16_t heartbeat_seconds = 60;
  // Where clients are told to find this node. Without a host, it is the one that they have reached.
  net::Endpoint advertised;
};

Code CodeOf(const Error& error);

// A connection, as its handshake, publishers, subscriptions and requests see it.
class Host : public session::FramedConnection {
 public:
  // Whether later frames may be handled while a request waits for the cluster.
  enum class Order : bool { kAny, kStrict };

  Host(session::LoopClients& clients, const Options& options, std::unique_ptr<net::Socket> socket,
       net::Link link)
      : session::FramedConnection(clients, std::move(socket), std::move(link)), options_(options) {}

  const Options& options() const { return options_; }
  net::Endpoint advertised() const;
  session::Streams streams() const { return session::Streams(session()); }

  std::string_view protocol() const final { return "stream"; }

  FrameWriter Send(Key key, bool is_response = false) {
    RequestTurn();
    return {output_.back(), key, is_response};
  }
  FrameWriter Respond(Key key, uint32_t correlation, Code code) {
    FrameWriter frame = Send(key, /*is_response=*/true);
    frame.Put(correlation).Put(code);
    return frame;
  }
  // The protocol has no room for the error's text, so that goes to the log.
  FrameWriter Respond(Key key, uint32_t correlation, const Refusal& refusal);

  // Makes a callback that runs `then`, unless the connection has been aborted. The connection does
  // not close before that.
  template <typename Then>
  auto Await(Order order, Then then) {
    size_t& count = order == Order::kStrict ? strict_waits_ : waits_;
    ++count;
    return awaiting_.Guard([this, &count, then = std::move(then)](const auto&... results) mutable {
      --count;
      RequestTurn();
      then(results...);
    });
  }

  void Count(session::MessageTally::Counter counter, uint64_t messages) const {
    session().tally().messages.*counter += messages;
    session().tally().stream_messages.*counter += messages;
  }

  // Fails the connection, and returns false, if the frame has ended too soon.
  bool IsWhole(const FrameReader& frame);
  // Closes the connection. Only the first failure counts.
  virtual void Fail(Code code, std::string_view reason) = 0;
  // For the rest of a part that WriteParts() has begun.
  void Keep(std::string_view bytes) { output_.back().append(bytes); }

 protected:
  size_t waits_ = 0;
  size_t strict_waits_ = 0;
  Lifetime awaiting_;

 private:
  const Options options_;
};

}  // namespace quorate::stream
