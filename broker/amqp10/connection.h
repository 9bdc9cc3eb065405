#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/amqp10/handshake.h"
#include "broker/amqp10/wire/host.h"

namespace quorate::amqp10 {

class Session;

// One client's connection in AMQP 1.0: its frames, its backpressure, its idle time-outs and its
// end.
//
// However it ends, short of Abort(), the cluster first applies what its links have sent and undoes
// the rest. Only then does the client hear of the close.
class Connection final : public Host {
 public:
  // Gives the loop a connection on `socket`, or closes that if the node is stopping. `received` is
  // what has been read from it already.
  static void Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                     const Options& options, std::unique_ptr<net::Socket> socket, net::Link link,
                     std::string_view received = "");
  // The same for a client within the node, which any SASL mechanism lets in.
  static void AcceptAs(session::Principal principal, session::LoopClients& clients,
                       const Options& options, std::unique_ptr<net::Socket> socket, net::Link link);

  Connection(session::LoopClients& clients, auth::Gatekeeper* gatekeeper, const Options& options,
             std::unique_ptr<net::Socket> socket, net::Link link);
  ~Connection() override;

 private:
  enum class State : uint8_t {
    kHandshake,
    kOpen,
    kEndingSessions,
    kDeletingQueues,
    // Nothing is left in the cluster, and the socket stays for the last words.
    kLingering,
  };

  Next TakeTurn() override;
  void Tick() override;
  void Shutdown() override;
  void Expel(std::string_view reason) override {
    Fail({Fault::kInternalError, std::string(reason)});
  }
  void Abort(std::string_view reason) override;
  void DescribeProtocol(proto::ConnectionReport& report) const override;

  void Fail(Fault fault) override;
  void OnSessionFinished(uint16_t channel) override { finished_.push_back(channel); }

  size_t SizeOfNextFrame(std::string_view start) const override;
  size_t Parse(std::string_view bytes) override;
  bool MayRead() const override;
  void BeforeInput() override { NoticeChangedRights(); }
  void Close() override;

  void Enter(State state);
  // Fails, and loses track of the input, if it returns false.
  bool AdmitsFrame(size_t size);
  // These two return false if the frame has to wait for a link or a session to finish.
  bool HandleFrame(std::string_view bytes);
  bool HandleOfSession(const Frame& frame);
  void AdvanceClosing();
  void SayLastWords();
  void CheckIdleness();

  Handshake handshake_;
  State state_ = State::kHandshake;
  absl::btree_map<uint16_t, std::unique_ptr<Session>> sessions_;
  std::vector<uint16_t> finished_;
  // The next frame has been told to wait. It is tried again in each turn.
  bool awaits_parts_ = false;
  // The frames' boundaries are lost.
  bool is_garbled_ = false;
  std::optional<Fault> fault_;
  bool client_has_closed_ = false;
  // Close the socket as soon as the output is written.
  bool hangs_up_ = false;
  Duration time_in_state_{0};
  // For how long deliveries have been held, and none has moved on.
  Duration time_held_{0};
  uint64_t progress_at_last_tick_ = 0;
};

}  // namespace quorate::amqp10
