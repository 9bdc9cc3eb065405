#pragma once

#include <map>

#include "absl/container/btree_map.h"
#include "base/fifo.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/shard_client.h"
#include "broker/cluster/client/stream_page.h"

namespace quorate::cluster {

// Fetches streams' records for all the readers of one loop, from a replica on this node or else
// from the leader. Readers at one place share a request, and a small cache serves those that follow
// closely. So memory depends neither on their number nor on how far apart they are.
class StreamPages {
 public:
  StreamPages(LoopContext& context, const ShardClient::Shared& shared)
      : context_(context), shared_(shared), last_request_(context.random()) {}

  // As in Gateway.
  std::shared_ptr<const StreamPage> Read(QueueRef stream, IdRange known, const Lifetime& waiter,
                                         Gateway::PageCallback done);
  void FindTime(QueueRef stream, WallTime time, uint64_t end, const Lifetime& waiter,
                Gateway::OffsetCallback done);

  void Handle(const PeerMessage& message);
  void Tick();

 private:
  using Place = std::pair<QueueRef, uint64_t>;

  struct Waiter {
    WeakRef<const Lifetime> owner;
    // One of them is set.
    Gateway::PageCallback on_page;
    Gateway::OffsetCallback on_offset;
  };

  struct Request {
    // Where the stream was when this was made.
    Place place;
    std::optional<WallTime> time;
    // It is for the past, and so may need the disk.
    bool is_replay = false;
    bool has_begun = false;
    // Where it was last sent, and when.
    std::pair<MemberId, GroupId> source;
    Instant sent_at;
    std::vector<Waiter> waiters;
  };

  // One shard's replays.
  struct Line {
    Fifo<uint64_t> waiting;
    size_t under_way = 0;
  };

  struct Cached {
    Place end;
    size_t bytes = 0;
    Instant since;
  };

  std::shared_ptr<const StreamPage> FindCached(const Place& place) const;
  Request& RequestPage(const Place& place, bool is_replay);
  Request& Add(Request request);
  void ReadAhead(QueueRef stream, const StreamPage& page);
  void AdvanceLine(GroupId shard);
  std::pair<MemberId, GroupId> SourceOf(QueueRef stream) const;
  void Send(uint64_t id, Request& request, bool is_reminder);
  // Returns who was waiting for it.
  std::vector<Waiter> End(uint64_t id);
  void Accept(QueueRef stream, const std::shared_ptr<const StreamPage>& page);
  void DropOldest();

  LoopContext& context_;
  const ShardClient::Shared& shared_;
  uint64_t last_request_;
  std::map<uint64_t, Request> requests_;
  // Those for pages.
  absl::btree_map<Place, uint64_t> requests_by_place_;
  absl::btree_map<GroupId, Line> lines_;
  Metronome checks_{kPingPeriod};

  // By their ends, and by age.
  absl::btree_map<Place, std::shared_ptr<const StreamPage>> pages_;
  Fifo<Cached> ages_;
  size_t cached_bytes_ = 0;
};

}  // namespace quorate::cluster
