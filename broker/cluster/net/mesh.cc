#include "broker/cluster/net/mesh.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/replication/replica.h"

namespace quorate::cluster {
namespace {

// A link that stays broken fails another dial well within this.
constexpr Duration kBreakMemory{300};
constexpr Duration kAlarmMemory{3000};
// With more, pings would be most of what an idle node does.
constexpr size_t kFewLinks = 4;

}  // namespace

Mesh::Mesh(const LoopHosts& hosts, uint64_t since)
    : hosts_(hosts),
      context_(hosts.front()->context()),
      since_(since),
      update_(context_.loop, [this] { Update(); }) {}

void Mesh::Anticipate(const proto::Roster& later) {
  for (const proto::Member& member : later.members()) AddLink(member);
}

void Mesh::Tick() {
  Metronome& pings = links_.size() > kFewLinks ? slow_pings_ : pings_;
  if (pings.Beats(context_.loop.Now())) last_ping_.clear();
  Update();
}

void Mesh::HandlePing(const PeerMessage& message) {
  if (!Welcome(message)) return;
  Link& link = links_[message.from()];
  link.ping = message.envelope.ping();
  link.name = link.ping.profile().name();
  link.address = link.ping.profile().address();
  link.since = link.ping.since();
  link.heard_at = context_.loop.Now();
  if (message.envelope.path() == proto::Envelope::DIRECT) link.heard_directly_at = link.heard_at;
  link.refusing = Incarnation();
  if (link.ping.has_quiet_clients()) context_.node.other_quiet_clients.Note(context_.loop.Now());
  update_.Schedule();
}

// A member that the roster does not know yet is welcome: this node may be the one that is behind.
bool Mesh::Welcome(const PeerMessage& message) {
  const proto::Ping& ping = message.envelope.ping();
  const proto::Roster& roster = context_.roster();
  const bool was_removed =
      ping.since() <= roster.revision() && catalog::FindMember(roster, message.from()) == nullptr;
  if (!was_removed && ping.profile().supported_version() >= roster.version()) return true;
  PeerMessage answer;
  proto::Rejection& rejection = *answer.envelope.mutable_rejection();
  rejection.set_reason(was_removed ? proto::Rejection::REMOVED : proto::Rejection::TOO_OLD);
  rejection.set_version(roster.version());
  context_.messenger.SendToAddress(ping.profile().address(), message.from(), std::move(answer));
  return false;
}

void Mesh::OnLinkEvent(const std::string& address, raft::LinkEvent event) {
  for (auto& [member, link] : links_) {
    if (link.address != address) continue;
    link.break_is_news = event != raft::LinkEvent::kUp;
    link.broke_at = link.break_is_news ? std::optional(context_.loop.Now()) : std::nullopt;
    const proto::Member* listed = catalog::FindMember(context_.roster(), member);
    if (event == raft::LinkEvent::kUp) link.refusing = Incarnation();
    if (event == raft::LinkEvent::kRefused && listed != nullptr) {
      link.refusing = Incarnation(listed->incarnation());
    }
  }
  update_.Schedule();
}

void Mesh::SetAlarm(Alarm alarm) {
  alarm_ = std::move(alarm);
  update_.Schedule();
}

void Mesh::SetMayLead(bool may_lead) {
  if (std::exchange(may_lead_, may_lead) != may_lead) update_.Schedule();
}

bool Mesh::IsReachable(MemberId member) const {
  return member == context_.node.self || (peers_.contains(member) && peers_.at(member).reachable);
}

bool Mesh::MayLead(MemberId member) const {
  if (member == context_.node.self) return may_lead_;
  return peers_.contains(member) && peers_.at(member).may_lead;
}

std::string Mesh::AlarmOf(MemberId member) const {
  if (member == context_.node.self) return alarm_.reason;
  const auto found = links_.find(member);
  if (found == links_.end() || !IsRecent(found->second.heard_at, kAlarmMemory)) return "";
  return found->second.ping.alarm();
}

Alarm Mesh::WorstAlarm() const {
  Alarm alarm = alarm_;
  for (const auto& [member, link] : links_) {
    if (!IsRecent(link.heard_at, kAlarmMemory)) continue;
    if (alarm.reason.empty()) alarm.reason = link.ping.alarm();
    alarm.disk = std::max(alarm.disk, static_cast<DiskShortage>(link.ping.disk_shortage()));
  }
  return alarm;
}

bool Mesh::IsKnownDead(Incarnation incarnation) const {
  const auto witnesses = std::ranges::count_if(links_, [&](const auto& entry) {
    const Link& link = entry.second;
    // The first case is this node's own finding.
    return link.refusing == incarnation ||
           (IsRecent(link.heard_at) &&
            std::ranges::count(link.ping.refusing(), incarnation.value()) > 0);
  });
  return 2 * witnesses > context_.roster().members_size();
}

bool Mesh::IsRecent(std::optional<Instant> time, Duration limit) const {
  return time && context_.loop.Now() - *time < limit;
}

bool Mesh::Reaches(const Link& link) const {
  return !IsRecent(link.broke_at, kBreakMemory) && IsRecent(link.heard_at) &&
         catalog::Lists(link.ping.hears(), context_.node.self);
}

PeerState Mesh::StateOf(MemberId member, const Link& link) const {
  PeerState state{.address = link.address,
                  .reachable = Reaches(link),
                  .disk_room = link.ping.disk_room(),
                  .stream_address = link.ping.stream_address(),
                  .streams_address = link.ping.streams_address()};
  for (const auto& [other, relay] : links_) {
    if (!state.reachable && Reaches(relay) && catalog::Lists(relay.ping.reaches(), member)) {
      state.relay = relay.address;
      state.reachable = true;
    }
  }
  state.may_lead = state.reachable && IsRecent(link.heard_at) && link.ping.may_lead();
  return state;
}

// An address from a ping is the newest, and one from --peers is newer than the roster's.
void Mesh::AddLink(const proto::Member& member) {
  if (catalog::IdOf(member) == context_.node.self) return;
  Link& link = links_[catalog::IdOf(member)];
  if (link.heard_at) return;
  link.name = member.profile().name();
  link.since = member.since();
  const std::vector<Peer>& given = context_.node.options.peers;
  const auto peer = std::ranges::find(given, link.name, &Peer::name);
  link.address = peer != given.end() ? peer->address : member.profile().address();
}

void Mesh::FollowRoster() {
  const proto::Roster& roster = context_.roster();
  if (std::exchange(followed_revision_, roster.revision()) == roster.revision()) return;
  absl::erase_if(links_, [&](const auto& entry) {
    return entry.second.since <= roster.revision() &&
           catalog::FindMember(roster, entry.first) == nullptr;
  });
  for (const proto::Member& member : roster.members()) AddLink(member);
}

void Mesh::Update() {
  FollowRoster();
  UpdateRoutes();
  SendPings();
}

void Mesh::UpdateRoutes() {
  Peers peers;
  std::vector<MemberId> lost;
  std::vector<MemberId> back;
  for (auto& [member, link] : links_) {
    const PeerState& state = peers[member] = StateOf(member, link);
    const PeerState& before = peers_[member];
    const bool route_changed = state.reachable != before.reachable || state.relay != before.relay;
    if (route_changed) LogRoute(link, state);
    if (route_changed && state.reachable) back.push_back(member);
    // Silence is left to Raft's own timeout, since it may only mean that this node is busy.
    if (!state.reachable && IsRecent(link.broke_at, kBreakMemory) &&
        std::exchange(link.break_is_news, false)) {
      lost.push_back(member);
    }
  }
  if (peers == peers_ && lost.empty()) return;
  peers_ = peers;
  context_.messenger.SetPeers(peers);
  OnEveryLoop(hosts_, [peers, lost, back](LoopHost& host) {
    if (host.context().loop_index != 0) host.context().messenger.SetPeers(peers);
    host.ForEachReplica([&](Replica& replica) {
      for (const MemberId member : lost) replica.OnPeerLost(member);
      for (const MemberId member : back) replica.OnPeerBack(member);
    });
  });
}

void Mesh::LogRoute(const Link& link, const PeerState& state) {
  if (!state.reachable) {
    LogWarning("lost contact with ", link.name, " at ", link.address);
  } else if (state.relay.empty()) {
    LogInfo("in contact with ", link.name, " at ", link.address);
  } else {
    LogInfo("reaching ", link.name, " through ", state.relay);
  }
}

proto::Ping Mesh::MakePing() const {
  proto::Ping ping;
  *ping.mutable_profile() = context_.node.Profile();
  ping.set_since(since_);
  ping.set_alarm(alarm_.reason);
  ping.set_disk_shortage(static_cast<uint32_t>(alarm_.disk));
  ping.set_may_lead(may_lead_);
  ping.set_disk_room(context_.node.disk_room);
  ping.set_stream_address(context_.node.options.stream_address);
  ping.set_streams_address(context_.node.options.streams_address);
  ping.set_has_quiet_clients(context_.node.own_quiet_clients.IsRecent(context_.loop.Now()));
  for (const auto& [member, link] : links_) {
    if (IsRecent(link.heard_directly_at)) ping.add_hears(member.value());
    if (Reaches(link)) ping.add_reaches(member.value());
    if (link.refusing) ping.add_refusing(link.refusing.value());
  }
  return ping;
}

// At once when there is news, and otherwise once a period.
void Mesh::SendPings() {
  if (peers_.empty()) return;
  PeerMessage message;
  std::string ping = (*message.envelope.mutable_ping() = MakePing()).SerializeAsString();
  if (ping == last_ping_) return;
  last_ping_ = std::move(ping);
  message.envelope.mutable_ping()->set_wall_ms(context_.loop.WallNow().time_since_epoch().count());
  for (const auto& [member, peer] : peers_) {
    PeerMessage addressed = WithTestimony(message, member);
    if (!peer.relay.empty()) context_.messenger.Send(member, addressed);
    context_.messenger.SendToAddress(peer.address, member, std::move(addressed));
  }
  if (std::ranges::none_of(links_,
                           [&](const auto& link) { return IsRecent(link.second.heard_at); })) {
    PingUnknownPeers(WithTestimony(message, MemberId()));
  }
}

PeerMessage Mesh::WithTestimony(PeerMessage ping, MemberId to) const {
  *ping.envelope.mutable_ping()->mutable_testimony() =
      context_.node.witness.TestimonyFor(to, context_.loop.Now());
  return ping;
}

// Every member that this node knows may have left while it was down. Their successors can tell it
// whether it still belongs.
void Mesh::PingUnknownPeers(const PeerMessage& ping) {
  for (const Peer& peer : context_.node.options.peers) {
    const auto is_peer = [&](const auto& link) { return link.second.name == peer.name; };
    if (peer.name != context_.node.options.name && std::ranges::none_of(links_, is_peer)) {
      context_.messenger.SendToAddress(peer.address, MemberId(), ping);
    }
  }
}

}  // namespace quorate::cluster
