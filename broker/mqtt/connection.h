#pragma once

#include <memory>
#include <string_view>

#include "base/on_demand.h"
#include "broker/mqtt/flows/host.h"
#include "broker/mqtt/options.h"

namespace quorate::mqtt {

class Handshake;
class Intake;
struct Flows;

// One client's connection in MQTT 3.1, 3.1.1 or 5: its packets, its backpressure and its end.
//
// However it ends, short of Abort(), the cluster first applies what the client has sent. Only then
// does the session's time away begin, so a will follows its client's last message.
class Connection final : public Host, private session::Channel::Observer {
 public:
  // Gives the loop a connection on `socket`, or closes that if the node is stopping. `options`
  // outlives it.
  static void Accept(session::LoopClients& clients, auth::Gatekeeper& gatekeeper,
                     const Options& options, std::unique_ptr<net::Socket> socket, net::Link link);
  // The same for a client within the node, whose credentials are not looked at.
  static void AcceptAs(session::Principal principal, session::LoopClients& clients,
                       const Options& options, std::unique_ptr<net::Socket> socket, net::Link link);

  Connection(session::LoopClients& clients, auth::Gatekeeper* gatekeeper, const Options& options,
             std::unique_ptr<net::Socket> socket, net::Link link);
  ~Connection() override;

 private:
  enum class State : uint8_t {
    kAwaitingConnect,
    kConnecting,
    kOpen,
    // What is staged is still published.
    kDraining,
    kReleasing,
    // Nothing is left in the cluster, and the socket stays for the last words.
    kLingering,
  };

  Next TakeTurn() override;
  void Tick() override;
  void Shutdown() override { End({Reason::kShuttingDown, "the node is shutting down"}); }
  void Expel(std::string_view reason) override {
    Fail({Reason::kAdministrativeAction, std::string(reason)});
  }
  void Abort(std::string_view reason) override;
  session::OutputSize output_size() const override;
  void DescribeProtocol(proto::ConnectionReport& report) const override;
  std::string_view protocol() const override { return "mqtt"; }
  void Fail(Fault fault) override;

  size_t SizeOfNextFrame(std::string_view start) const override { return Packet::SizeOf(start); }
  size_t Parse(std::string_view bytes) override;
  bool MayRead() const override;
  void BeforeInput() override { NoticeChangedRights(); }
  void Close() override;

  void OnWoken() override {
    needs_turn_ = true;
    RequestTurn();
  }
  void OnFailed(const Error& error, bool prompted) override;
  void OnConfirmed(uint64_t last, uint64_t count, bool refused) override;

  Intake& intake();
  void Enter(State state);
  void AdvanceFlows();
  // Whether it may set up, change or end its session now. Otherwise it joins the loop's lobby.
  bool HasPlace();
  bool AwaitsPlace() const;
  void LeavePlace();
  // Fails the connection if it returns false.
  bool AdmitsPacket(std::string_view start, size_t size);
  // These two return false if the packet has to wait.
  bool HandlePacket(std::string_view bytes);
  bool HandlePublish(const Packet& packet);
  void HandleDisconnect(const Packet& packet);
  void StartSession();

  void End(Fault fault);
  void DropWill();
  void AdvanceClosing();
  void LeaveSession();
  void SayLastWords();

  auth::Gatekeeper* const gatekeeper_;
  const Options& options_;
  // Only while it is connecting, or if it has never got further.
  std::unique_ptr<Handshake> handshake_;
  std::unique_ptr<Flows> flows_;
  State state_ = State::kAwaitingConnect;
  bool is_accepted_ = false;
  bool has_channel_failed_ = false;
  // The next packet has been told to wait: for those that are staged, or for retained messages.
  bool awaits_intake_ = false;
  bool awaits_copier_ = false;
  // Something is left to do, perhaps since late in a turn.
  bool needs_turn_ = false;
  bool is_released_ = false;
  // In the lobby, or zero.
  uint64_t ticket_ = 0;
  std::unique_ptr<Fault> fault_;
  Duration time_in_state_{0};
  // Of its place in the lobby.
  OnDemand<Lifetime> place_;
};

}  // namespace quorate::mqtt
