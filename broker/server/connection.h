#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/time.h"
#include "broker/amqp/frame.h"
#include "broker/server/byte_queue.h"
#include "broker/server/channel.h"
#include "broker/server/channel_host.h"
#include "broker/server/handshake.h"
#include "broker/server/socket.h"

namespace quorate::server {

// One client's AMQP connection: its frames, its backpressure, its heartbeats and its end. It does
// no I/O and has no timer of its own.
//
// However it ends, short of Abort(), its channels first handle the frames that they were sent, and
// the cluster applies those and undoes the rest. Only then does the client hear of the close.
class Connection final : public ChannelHost,
                         public SocketObserver,
                         public std::enable_shared_from_this<Connection> {
 public:
  class Scheduler {
   public:
    virtual ~Scheduler() = default;
    // Calls TakeTurn() once the loop's current work is done.
    virtual void Schedule(std::shared_ptr<Connection> connection) = 0;
  };

  // Timeouts are counted in ticks, so that a stalled process blames no client.
  static constexpr Duration kTick{500};

  Connection(Services& services, Scheduler& scheduler, Client client,
             std::unique_ptr<Socket> socket);
  ~Connection() override;

  void Start() { socket_->Start(*this); }
  void TakeTurn();
  void Tick();
  // Whether it may be destroyed. That changes only in a turn.
  bool finished() const { return state_ == State::kFinished; }

  bool open() const { return state_ == State::kOpen; }
  bool ConsumesFrom(QueueRef queue) const;
  void Describe(proto::ConnectionReport& report, bool with_channels);

  // The node is stopping: closes with 320, and waits only briefly for the client.
  void Shutdown();
  // Closes with 320 an open connection that an operator has removed.
  void Expel(std::string_view reason);
  // The stream has ended: closes with 320, and makes no further call to the gateway.
  void Abort(std::string_view reason);

  void RequestTurn() override;
  void Wake(uint16_t number) override;
  void Flush() override;
  void Fail(Failure failure) override;

  void OnRead(std::string_view bytes) override;
  void OnWritable() override;
  void OnDisconnected() override;

 private:
  enum class State {
    kAwaitingHeader,
    kHandshake,
    kOpen,
    kClosingChannels,
    kDeletingQueues,
    // Nothing is left in the cluster, and the socket lingers for the last words.
    kLingering,
    kFinished,
  };

  bool closing() const { return state_ > State::kOpen; }
  void Enter(State state);

  void Open();
  void NoticeChangedRights();

  bool MayHandleFrames();
  bool MayRead();
  // Handles the whole frames at the start of `bytes`, and returns their size.
  size_t Parse(std::string_view bytes);
  size_t ParseProtocolHeader(std::string_view bytes);
  void ParseBuffered();
  // Fails for bad input, unless the connection is closing and so ignores its input.
  void Refuse(Failure failure);
  void RefuseFrame(const amqp::ParsedFrame& parsed);
  void HandleFrame(const amqp::Frame& frame);
  void HandleConnectionMethod(std::string_view payload);
  bool BlocksOn(const amqp::Frame& frame);
  void UnblockIfClear();

  void AdvanceChannels();
  void BeginClosing();
  void AdvanceClosing();
  void SayLastWords();
  void Drop(std::string_view reason);
  void CheckHeartbeats();
  void CheckLingering();

  Scheduler& scheduler_;
  // Null once it is closed.
  std::unique_ptr<Socket> socket_;
  Handshake handshake_;
  State state_ = State::kAwaitingHeader;
  bool turn_requested_ = false;
  uint64_t access_revision_ = 0;
  uint64_t bytes_received_ = 0;

  ByteQueue input_;
  // Whether input_ may hold more than the start of one frame.
  bool input_held_back_ = false;
  // The frames' boundaries are lost.
  bool input_garbled_ = false;
  bool reading_ = true;
  // By an alarm, at a basic.publish.
  bool blocked_ = false;
  bool socket_full_ = false;
  Instant ticked_at_ = services().gateway.loop().Now();

  absl::btree_map<uint16_t, std::unique_ptr<Channel>> channels_;
  std::vector<uint16_t> woken_;
  // Channels with frames that they can handle once MayHandleFrames().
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

}  // namespace quorate::server
