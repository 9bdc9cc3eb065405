#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/ids.h"
#include "base/lifetime.h"
#include "broker/session/clients.h"
#include "proto/links.pb.h"

namespace quorate::links {

// Who would take messages from a queue of this cluster.
struct Interest {
  uint64_t ready = 0;
  // The highest of its consumers, if it has any.
  std::optional<int64_t> priority;
  bool is_polled = false;
};

// Finds that out in rounds, for the links of one loop, without an entry in any log.
class Demand {
 public:
  // Has the node answer every member. Call it before the loops run.
  static void Serve(cluster::Node& node, session::Clients& clients, size_t loops);

  Demand(cluster::Node& node, Loop& loop) : node_(node), loop_(loop) {}

  // As of the last round, if that had it and its leader answered. The next round will have it.
  std::optional<Interest> Of(QueueRef queue);
  // Rises when a round ends.
  uint64_t round() const { return round_; }
  void Tick();

 private:
  cluster::Node& node_;
  Loop& loop_;
  std::set<QueueRef> wanted_;
  std::map<QueueRef, Interest> known_;
  uint64_t round_ = 0;
  bool is_asking_ = false;
  // The links have had a tick since the last round.
  bool has_been_read_ = false;
  Instant asked_at_;
  Lifetime lifetime_;
};

// How many messages to fetch for a queue's consumers until the next round: enough to keep quick
// ones busy, and few for slow ones.
class Appetite {
 public:
  // `fetched` is how many have been, in all.
  uint64_t Next(uint64_t ready, uint64_t fetched);

 private:
  uint64_t ready_ = 0;
  uint64_t fetched_ = 0;
};

}  // namespace quorate::links
