#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "broker/cluster/context/options.h"
#include "broker/cluster/shard/loop_host.h"
#include "raft/network.h"

namespace quorate::cluster {

// Learns from pings and link events where the other members are, which of them answer, and through
// whom to reach one when the direct link fails. It tells every loop's messenger and replicas.
class Mesh {
 public:
  // `since` is the roster revision that admitted this node.
  Mesh(const LoopHosts& hosts, uint64_t since);

  // Links this node to the members of a roster that it has not applied yet.
  void Anticipate(const proto::Roster& later);

  void Tick();
  void HandlePing(const PeerMessage& message);
  void OnLinkEvent(const std::string& address, raft::LinkEvent event);

  // What this node says of itself.
  void SetAlarm(Alarm alarm);
  void SetMayLead(bool may_lead);

  // These are for this node too.
  bool IsReachable(MemberId member) const;
  bool MayLead(MemberId member) const;
  std::string AlarmOf(MemberId member) const;

  // The first alarm of any member, or nothing.
  Alarm WorstAlarm() const;
  // Whether a majority of the members find this incarnation's port closed.
  bool IsKnownDead(Incarnation incarnation) const;

 private:
  struct Link {
    std::string name;
    std::string address;
    uint64_t since = 0;
    // Its last ping, by any path.
    proto::Ping ping;
    std::optional<Instant> heard_at;
    std::optional<Instant> heard_directly_at;
    std::optional<Instant> broke_at;
    Incarnation refusing;
    // The replicas have yet to be told of the last break.
    bool break_is_news = false;
  };

  bool IsRecent(std::optional<Instant> time, Duration limit = kSilence) const;
  bool Reaches(const Link& link) const;
  PeerState StateOf(MemberId member, const Link& link) const;
  bool Welcome(const PeerMessage& message);
  void AddLink(const proto::Member& member);
  void FollowRoster();
  void Update();
  void UpdateRoutes();
  static void LogRoute(const Link& link, const PeerState& state);
  proto::Ping MakePing() const;
  void SendPings();
  void PingUnknownPeers(const PeerMessage& ping);
  PeerMessage WithTestimony(PeerMessage ping, MemberId to) const;

  const LoopHosts& hosts_;
  LoopContext& context_;
  const uint64_t since_;
  absl::btree_map<MemberId, Link> links_;
  Peers peers_;
  uint64_t followed_revision_ = 0;
  Alarm alarm_;
  bool may_lead_ = false;
  // Serialized.
  std::string last_ping_;
  Metronome pings_{kPingPeriod};
  Metronome slow_pings_{2 * kPingPeriod};
  Deferred update_;
};

}  // namespace quorate::cluster
