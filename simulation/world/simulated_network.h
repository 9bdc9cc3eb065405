#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "raft/network.h"
#include "simulation/world/usage.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

class Port;

// The wires between machines, and what is wrong with them.
class SimulatedNetwork {
 public:
  using Tap = std::function<void(const Port& from, const Port& to, const raft::Packet&)>;

  SimulatedNetwork(World& world, Micros latency) : world_(world), latency_(latency) {}

  // Each of these lasts for `duration`. A cut works in one direction.
  void Cut(const Port& from, const Port& to, Micros duration);
  void LosePackets(uint64_t one_in, Micros duration);
  void Delay(Micros up_to, Micros duration);
  // Entries, feeds and snapshots then take time by their size, in one direction. Control traffic
  // has a connection of its own, and is small beside real messages, so it is not slowed.
  void Throttle(const Port& from, const Port& to, uint64_t bytes_per_second, Micros duration);
  void Heal();

  // `tap` sees each packet as it is handed over, even if it is then lost.
  void SetTap(Tap tap) { tap_ = std::move(tap); }

 private:
  friend class Port;

  struct Bottleneck {
    uint64_t bytes_per_second = 0;
    Micros until{};
  };

  // Zero for a link on which size does not matter.
  uint64_t SpeedOf(const Port& from, const Port& to) const;
  bool IsCut(const Port& from, const Port& to) const;
  bool Loses();
  Micros DrawLatency();

  World& world_;
  const Micros latency_;
  std::map<std::string, Port*> ports_;
  std::map<std::pair<const Port*, const Port*>, Micros> cut_until_;
  std::map<std::pair<const Port*, const Port*>, Bottleneck> bottlenecks_;
  uint64_t loss_odds_ = 1;
  Micros lossy_until_{};
  Micros extra_latency_{};
  Micros slow_until_{};
  Tap tap_ = [](const Port& /*from*/, const Port& /*to*/, const raft::Packet& /*packet*/) {};
};

// One machine's place on the network. Its streams behave as those of raft::GrpcNetwork: they keep
// order, hold packets through a short silence, break after a long one, and are dialled again.
class Port final : public raft::Network {
 public:
  Port(SimulatedNetwork& network, Usage& usage, std::string address);

  const std::string& address() const { return address_; }

  void Send(const std::string& address, raft::Track track,
            std::vector<raft::Packet> packets) override;

  void Open(raft::NetworkListener& listener);
  // With the power on, peers are told at once and their dials are refused.
  void Close(bool powered);
  void SetFrozen(bool frozen) { frozen_ = frozen; }
  // Resets some of the streams that it dialled.
  void BreakStreams();

 private:
  struct Link {
    Port* peer = nullptr;
    raft::Traffic traffic = raft::Traffic::kControl;
    // The peer's process that accepted the stream; zero without a stream.
    uint64_t accepted_by = 0;
    std::vector<raft::Packet> waiting;
    std::optional<Micros> gives_up_at;
    Micros used_at{};
    Micros redial_at{};
    Micros redial_delay = 5ms;
    Micros last_arrival{};
    // On a slow link, when a piece of the first waiting packet will have been sent, and what is
    // left.
    std::optional<Micros> piece_sent_at;
    uint64_t bytes_left = 0;
  };

  void PumpAll();
  void Pump(Link& link);
  uint64_t SpeedOf(const Link& link) const;
  void CheckForPileUp(const Link& link, const raft::Packet& packet) const;
  // Takes the waiting packets that have been sent whole by now.
  std::vector<raft::Packet> TakeSent(Link& link);
  void Transmit(Link& link);
  void Break(Link& link, raft::LinkEvent event);
  void Report(const Link& link, raft::LinkEvent event);

  SimulatedNetwork& network_;
  World& world_;
  Usage& usage_;
  const std::string address_;
  raft::NetworkListener* listener_ = nullptr;
  uint64_t process_ = 0;
  bool powered_ = true;
  bool frozen_ = false;
  std::map<std::pair<std::string, raft::Track>, Link> links_;
  Micros last_report_{};
};

}  // namespace quorate::simulation
