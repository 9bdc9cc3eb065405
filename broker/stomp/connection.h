#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "broker/stomp/codec/greeting.h"
#include "broker/stomp/codec/scanner.h"
#include "broker/stomp/host.h"

namespace quorate::stomp {

class Conversation;

// One client's connection in STOMP: its login, its frames, its backpressure, its heart-beats and
// its end.
//
// However it ends, short of Abort(), the cluster first applies what the client has sent and undoes
// the rest. Only then does the client get its ERROR, or the receipt for its DISCONNECT.
class Connection final : public Host {
 public:
  // Gives the loop a connection on `socket`, or closes that if the node is stopping.
  static void Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                     const Options& options, std::unique_ptr<net::Socket> socket, net::Link link);

  Connection(session::LoopClients& clients, auth::Gatekeeper& gatekeeper, const Options& options,
             std::unique_ptr<net::Socket> socket, net::Link link);
  ~Connection() override;

 private:
  enum class State : uint8_t {
    kAwaitingConnect,
    kLoggingIn,
    kOpen,
    kReleasing,
    kDeletingQueues,
    // Nothing is left in the cluster, and the socket stays for the last words.
    kLingering,
  };

  Next TakeTurn() override;
  void Tick() override;
  void Shutdown() override;
  void Expel(std::string_view reason) override;
  void Abort(std::string_view reason) override;
  void DescribeProtocol(proto::ConnectionReport& report) const override;
  std::string_view protocol() const override { return "stomp"; }

  void Fail(Fault fault) override;

  // A frame does not begin with its size.
  size_t SizeOfNextFrame(std::string_view /*start*/) const override { return SIZE_MAX; }
  size_t Parse(std::string_view bytes) override;
  bool MayRead() const override;
  void BeforeInput() override { NoticeChangedRights(); }
  void Close() override;

  bool closing() const { return state_ > State::kOpen; }
  void Enter(State state);
  // Returns false if the frame is to be handled again later.
  bool HandleFrame(std::string_view head, std::string_view body);
  void Refuse(std::string_view reason, const Frame& frame);
  void Connect(std::string_view head);
  void OnSessionOpened();
  void AdvanceClosing();
  void SayLastWords();
  void TickLingering();

  auth::Gatekeeper& gatekeeper_;
  State state_ = State::kAwaitingConnect;
  Scanner scanner_;
  HeartBeats heart_beats_;
  // From the opening of the session until its channel has been released.
  std::unique_ptr<Conversation> conversation_;
  std::optional<Fault> fault_;
  // That of the CONNECT until it is answered, and later that of the DISCONNECT.
  std::optional<std::string> receipt_;
  Duration time_in_state_{0};
  uint64_t received_at_last_tick_ = 0;
};

}  // namespace quorate::stomp
