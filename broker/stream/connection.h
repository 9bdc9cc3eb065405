#pragma once

#include <memory>
#include <optional>

#include "broker/stream/handshake.h"
#include "broker/stream/host.h"

namespace quorate::stream {

// One client's connection in the stream protocol: its frames, its backpressure, its heartbeats and
// its end. It does no I/O and has no timer of its own.
//
// However it ends, short of Abort(), what the client has published is applied and answered first.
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
    kHandshake,
    kOpen,
    kFinishing,
    // Nothing is left in the cluster, and the socket stays for the last words.
    kLingering,
  };

  struct Work;

  Next TakeTurn() override;
  void Tick() override;
  void Shutdown() override;
  void Expel(std::string_view reason) override { Fail(Code::kOk, reason); }
  void Abort(std::string_view reason) override;
  void DescribeProtocol(proto::ConnectionReport& report) const override;
  bool ConsumesFrom(const absl::btree_set<QueueRef>& queues) const override;

  void Fail(Code code, std::string_view reason) override;
  size_t SizeOfNextFrame(std::string_view start) const override;
  size_t Parse(std::string_view bytes) override;
  bool MayRead() const override;
  void BeforeInput() override;
  void Close() override;

  void Enter(State state);
  bool AdmitsFrame(std::string_view start);
  // Returns false if the frame has to wait.
  bool HandleFrame(FrameReader frame);
  bool HandleWork(FrameReader& frame);
  // Ends what has lost its stream or its right.
  void Review();

  void AdvanceClosing();
  void SayLastWords();

  Handshake handshake_;
  State state_ = State::kHandshake;
  // From the opening until it lingers.
  std::unique_ptr<Work> work_;
  uint64_t reviewed_rights_ = 0;

  // The frames' boundaries are lost.
  bool is_garbled_ = false;

  // For the broker's Close, and of the client's.
  std::optional<std::pair<Code, std::string>> failure_;
  std::optional<uint32_t> close_correlation_;
  bool was_opened_ = false;
  bool hangs_up_ = false;

  Duration time_in_state_{0};
};

}  // namespace quorate::stream
