#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "base/lifetime.h"
#include "broker/cluster/replication/replica.h"
#include "broker/cluster/shard/loop_host.h"

namespace quorate::cluster {

// The leader's side of a Cut, for the groups of one loop. What it has sealed is a view of the disk,
// so it can be read whatever becomes of the group's leadership or of this replica.
class BackupSource {
 public:
  // A view keeps the disk from giving back the space of what is consumed meanwhile.
  static constexpr Duration kIdleLimit = std::chrono::minutes(1);

  explicit BackupSource(LoopHost& host) : host_(host), context_(host.context()) {}

  void Handle(const PeerMessage& request);

 private:
  using Key = std::pair<uint64_t, GroupId>;

  struct Part {
    Term term;
    Index last;
    // Null while the group is fenced.
    std::shared_ptr<const storage::DiskView> view;
    std::optional<proto::StoredClock> clock;
    Instant ends_at;
  };

  static Key KeyOf(const PeerMessage& request);
  // Null unless this node leads the group.
  Replica* Leader(GroupId group) const;
  void Fence(const PeerMessage& request, Replica& replica);
  void Seal(const PeerMessage& request);
  void TakeView(Part& part, Replica& replica);
  void Read(const PeerMessage& request);
  void ReleaseWhenDue(Key key);
  void Release(Key key);
  void Answer(const PeerMessage& request, std::string refusal = "");

  LoopHost& host_;
  LoopContext& context_;
  absl::btree_map<Key, Part> parts_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
