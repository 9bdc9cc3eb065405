#include "simulation/world/simulated_network.h"

#include <algorithm>
#include <iterator>

namespace quorate::simulation {
namespace {

// Each change of leader or of route is a fair reason for one more.
constexpr int kMostWaitingCopies = 8;
constexpr size_t kLeastCostlyBytes = 400;

size_t SizeOf(const raft::Packet& packet) {
  size_t size = packet.header.size();
  for (const SharedBytes& payload : packet.payloads) size += payload.size();
  return size;
}

}  // namespace

using raft::LinkEvent;

void SimulatedNetwork::Cut(const Port& from, const Port& to, Micros duration) {
  Micros& until = cut_until_[{&from, &to}];
  until = std::max(until, world_.now() + duration);
}

void SimulatedNetwork::LosePackets(uint64_t one_in, Micros duration) {
  loss_odds_ = one_in;
  lossy_until_ = world_.now() + duration;
}

void SimulatedNetwork::Delay(Micros up_to, Micros duration) {
  extra_latency_ = up_to;
  slow_until_ = world_.now() + duration;
}

void SimulatedNetwork::Throttle(const Port& from, const Port& to, uint64_t bytes_per_second,
                                Micros duration) {
  bottlenecks_[{&from, &to}] = {bytes_per_second, world_.now() + duration};
}

uint64_t SimulatedNetwork::SpeedOf(const Port& from, const Port& to) const {
  const auto found = bottlenecks_.find({&from, &to});
  const bool is_slow = found != bottlenecks_.end() && world_.now() < found->second.until;
  return is_slow ? found->second.bytes_per_second : 0;
}

void SimulatedNetwork::Heal() {
  bottlenecks_.clear();
  cut_until_.clear();
  lossy_until_ = slow_until_ = {};
}

bool SimulatedNetwork::IsCut(const Port& from, const Port& to) const {
  const auto cut = cut_until_.find({&from, &to});
  return cut != cut_until_.end() && world_.now() < cut->second;
}

bool SimulatedNetwork::Loses() { return world_.now() < lossy_until_ && world_.OneIn(loss_odds_); }

Micros SimulatedNetwork::DrawLatency() {
  const bool is_delayed = world_.now() < slow_until_ && world_.OneIn(4);
  return world_.Between(latency_ / 2, is_delayed ? latency_ + extra_latency_ : latency_);
}

Port::Port(SimulatedNetwork& network, Usage& usage, std::string address)
    : network_(network), world_(network.world_), usage_(usage), address_(std::move(address)) {
  network_.ports_[address_] = this;
  world_.Every(world_.Between(70ms, 100ms), [this] { PumpAll(); });
}

void Port::Send(const std::string& address, raft::Track track, std::vector<raft::Packet> packets) {
  Link& link = links_[{address, track}];
  if (link.peer == nullptr) {
    if (!network_.ports_.contains(address)) world_.Fail("dialled the unknown address ", address);
    link = {.peer = network_.ports_[address], .traffic = track.traffic};
  }
  for (const raft::Packet& packet : packets) {
    network_.tap_(*this, *link.peer, packet);
    if (link.piece_sent_at) CheckForPileUp(link, packet);
  }
  if (link.waiting.empty()) {
    link.waiting = std::move(packets);
  } else {
    std::ranges::move(packets, std::back_inserter(link.waiting));
  }
  link.used_at = world_.now();
  Pump(link);
}

void Port::Open(raft::NetworkListener& listener) {
  listener_ = &listener;
  ++process_;
  powered_ = true;
}

void Port::Close(bool powered) {
  listener_ = nullptr;
  ++process_;
  powered_ = powered;
  frozen_ = false;
  links_.clear();
  for (const auto& [address, port] : network_.ports_) {
    world_.After(world_.AnyScale(100us, 15ms), [peer = port] { peer->PumpAll(); });
  }
}

void Port::BreakStreams() {
  for (auto& [key, link] : links_) {
    if (link.accepted_by != 0 && world_.OneIn(2)) Break(link, LinkEvent::kBroken);
  }
}

void Port::PumpAll() {
  for (auto& [key, link] : links_) Pump(link);
}

void Port::Pump(Link& link) {
  const Micros now = world_.now();
  const Port& peer = *link.peer;
  if (frozen_ || (link.accepted_by == 0 && (now < link.redial_at || now > link.used_at + 2s))) {
    return;
  }
  if (!peer.powered_ || peer.frozen_ || network_.IsCut(*this, peer)) {
    if (!link.gives_up_at) link.gives_up_at = now + world_.Between(2s, 3s);
    if (now >= *link.gives_up_at) Break(link, LinkEvent::kBroken);
    return;
  }
  link.gives_up_at.reset();
  if (link.accepted_by == 0) {
    if (peer.listener_ == nullptr) return Break(link, LinkEvent::kRefused);
    link.accepted_by = peer.process_;
    if (link.traffic == raft::Traffic::kControl) Report(link, LinkEvent::kUp);
  }
  if (link.accepted_by != peer.process_) return Break(link, LinkEvent::kBroken);
  if (!link.waiting.empty()) Transmit(link);
}

uint64_t Port::SpeedOf(const Link& link) const {
  return link.traffic == raft::Traffic::kControl ? 0 : network_.SpeedOf(*this, *link.peer);
}

void Port::CheckForPileUp(const Link& link, const raft::Packet& packet) const {
  if (packet.payloads.empty() || SizeOf(packet) < kLeastCostlyBytes) return;
  if (std::ranges::count(link.waiting, packet.payloads, &raft::Packet::payloads) >=
      kMostWaitingCopies) {
    world_.Fail("copies of a packet of ", SizeOf(packet), " bytes pile up on the slow link from ",
                address_, " to ", link.peer->address_);
  }
}

std::vector<raft::Packet> Port::TakeSent(Link& link) {
  const uint64_t speed = SpeedOf(link);
  if (speed == 0) {
    link.piece_sent_at.reset();
    return std::exchange(link.waiting, {});
  }
  std::vector<raft::Packet> sent;
  if (link.piece_sent_at && world_.now() < *link.piece_sent_at) return sent;
  if (link.piece_sent_at && link.bytes_left == 0) {
    sent.push_back(std::move(link.waiting.front()));
    link.waiting.erase(link.waiting.begin());
    link.piece_sent_at.reset();
    world_.Count("packets over slow links");
  }
  if (link.waiting.empty()) return sent;
  if (!link.piece_sent_at) link.bytes_left = SizeOf(link.waiting.front());
  // A tenth of a second at a time, since the speed may change under a large packet.
  const uint64_t piece = std::min(link.bytes_left, speed / 10);
  link.bytes_left -= piece;
  const Micros time(1 + (piece * 1'000'000 / speed));
  link.piece_sent_at = world_.now() + time;
  world_.After(time, [this, process = process_, &link] {
    if (process == process_) Pump(link);
  });
  return sent;
}

void Port::Transmit(Link& link) {
  std::vector<raft::Packet> packets = TakeSent(link);
  if (packets.empty()) return;
  for (Usage* end : {&usage_, &link.peer->usage_}) {
    ++end->network_messages;
    for (const raft::Packet& packet : packets) end->network_bytes += SizeOf(packet);
  }
  std::erase_if(packets, [this](const raft::Packet& /*packet*/) { return network_.Loses(); });
  link.last_arrival = std::max(link.last_arrival, world_.now() + network_.DrawLatency());
  world_.After(link.last_arrival - world_.now(), [peer = link.peer, process = link.accepted_by,
                                                  packets = std::move(packets)]() mutable {
    if (peer->process_ == process) peer->listener_->OnPackets(std::move(packets));
  });
}

void Port::Break(Link& link, LinkEvent event) {
  const bool was_up = std::exchange(link.accepted_by, 0) != 0;
  if (was_up) link.used_at = world_.now();
  link.waiting.clear();
  link.piece_sent_at.reset();
  link.gives_up_at.reset();
  link.redial_delay = was_up ? 5ms : std::min<Micros>(2 * link.redial_delay, 100ms);
  link.redial_at = world_.now() + link.redial_delay;
  if (was_up) world_.After(link.redial_delay, [this] { PumpAll(); });
  Report(link, event);
}

void Port::Report(const Link& link, LinkEvent event) {
  last_report_ = std::max(last_report_, world_.now() + world_.Between(0us, network_.latency_));
  world_.After(last_report_ - world_.now(), [this, process = process_, peer = link.peer, event] {
    if (process_ == process) listener_->OnLinkEvent(peer->address_, event);
  });
}

}  // namespace quorate::simulation
