#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/time.h"
#include "broker/amqp091/channel.h"
#include "broker/amqp091/channel_host.h"
#include "broker/amqp091/codec/frame.h"
#include "broker/amqp091/handshake.h"
#include "broker/net/byte_queue.h"
#include "broker/net/socket.h"

namespace quorate::amqp091 {

// One client's AMQP connection: its frames, its backpressure, its heartbeats and its end. It does
// no I/O and has no timer of its own.
//
// However it ends, short of Abort(), its channels first handle the frames that they were sent, and
// the cluster applies those and undoes the rest. Only then does the client hear of the close.
class Connection final : public ChannelHost, private net::SocketObserver {
 public:
  // Takes a socket whose client speaks AMQP 1.0, with what has been read from it.
  using HandOver =
      absl::AnyInvocable<void(std::unique_ptr<net::Socket>, net::Link, std::string_view received)>;

  // Gives the loop a connection on `socket`, or closes that if the node is stopping.
  static void Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                     const Options& options, std::unique_ptr<net::Socket> socket, net::Link link,
                     HandOver hand_over = nullptr);

  // The same for a client within the node, which needs no login.
  static void AcceptAs(session::Principal principal, session::LoopClients& clients,
                       const Options& options, std::unique_ptr<net::Socket> socket, net::Link link);

  Connection(session::LoopClients& clients, auth::Gatekeeper* gatekeeper, const Options& options,
             std::unique_ptr<net::Socket> socket, net::Link link);
  ~Connection() override;

 private:
  enum class State {
    kAwaitingHeader,
    kHandshake,
    kOpen,
    kClosingChannels,
    kDeletingQueues,
    // Nothing is left in the cluster, and the socket lingers for the last words.
    kLingering,
  };

  Next TakeTurn() override;
  void Tick() override;
  // These three close with 320. After the first it waits only briefly for the client.
  void Shutdown() override;
  void Expel(std::string_view reason) override;
  void Abort(std::string_view reason) override;
  void DescribeProtocol(proto::ConnectionReport& report) const override;

  void Wake(uint16_t number) override;
  void Flush() override;
  void Fail(Failure failure) override;

  void OnRead(std::string_view bytes) override;
  void OnWritable() override;
  void OnDisconnected() override;

  bool closing() const { return state_ > State::kOpen; }
  void Enter(State state);

  bool MayRead() const;
  // Handles the whole frames at the start of `bytes`, and returns their size.
  size_t Parse(std::string_view bytes);
  size_t ParseProtocolHeader(std::string_view bytes);
  void ParseBuffered();
  // Fails for bad input, unless the connection is closing and so ignores its input.
  void Refuse(Failure failure);
  void RefuseFrame(const ParsedFrame& parsed);
  void HandleFrame(const Frame& frame);
  void HandleConnectionMethod(std::string_view payload);
  bool BlocksOn(const Frame& frame);

  void AdvanceChannels();
  void Close();
  void AdvanceClosing();
  void SayLastWords();
  void Drop(std::string_view reason);
  void CheckHeartbeats();
  void CheckLingering();

  // Null once it is closed.
  std::unique_ptr<net::Socket> socket_;
  Handshake handshake_;
  HandOver hand_over_;
  bool speaks_amqp10_ = false;
  State state_ = State::kAwaitingHeader;
  uint64_t bytes_received_ = 0;

  net::ByteQueue input_;
  // Whether input_ may hold more than the start of one frame.
  bool input_held_back_ = false;
  // The frames' boundaries are lost.
  bool input_garbled_ = false;
  bool reading_ = true;
  bool socket_full_ = false;

  absl::btree_map<uint16_t, std::unique_ptr<Channel>> channels_;
  std::vector<uint16_t> woken_;
  // Channels with frames that they can handle once MayHandleRequests().
  std::vector<uint16_t> stalled_;

  std::optional<Failure> failure_;
  bool close_requested_ = false;
  // Close the socket as soon as the output is written.
  bool hang_up_ = false;
  bool shutting_down_ = false;

  Duration time_in_state_{0};
  Duration time_since_read_{0};
  Duration time_since_write_{0};
};

}  // namespace quorate::amqp091
