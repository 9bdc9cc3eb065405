#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "base/ids.h"
#include "base/time.h"
#include "broker/cluster/context/disk_history.h"
#include "proto/cluster.pb.h"

namespace quorate::cluster {

// A node cannot see that its own disk is old, but the others can. This remembers how far each
// member's disk has got, compares that with what the others remember, and lets no message through
// that an old disk may be behind. Thread-safe, since it sees packets as they arrive.
class Witness {
 public:
  // `witness` and this node disagree on the disk of `member`, and each saw it written to.
  struct Split {
    MemberId member;
    MemberId witness;
  };
  struct Findings {
    // Set if this node's own disk is older than that member remembers.
    MemberId exposed_by;
    std::vector<MemberId> on_old_disks;
    std::optional<Split> split;
  };

  explicit Witness(const OwnHistory& own) : own_(own) {}

  void Restore(const proto::StoredTestimony& stored);
  // Nothing is admitted before the first call.
  void SetMembers(absl::btree_set<MemberId> others, Instant now);

  // For each message that another node of the cluster has sent to this one.
  bool Admits(const proto::Envelope& envelope, Instant now);
  proto::Testimony TestimonyFor(MemberId member, Instant now) const;

  Findings Find(Instant now) const;
  // All that it remembers, if that has changed since the last call.
  std::optional<proto::StoredTestimony> TakeChanges();

 private:
  struct Peer {
    std::optional<Instant> heard_at;
    // All its testimony has been compared, and it has not been silent for long since.
    bool is_vetted = false;
    bool asks_for_all = false;
    // Its brief testimony knows of a start that this node does not.
    bool knows_more = false;
    bool is_on_old_disk = false;
    MemberId splits_on;
  };

  void Hear(MemberId from, Peer& peer, const proto::Testimony& testimony);
  void Learn(MemberId from, Peer& peer, const proto::DiskHistory& told, bool is_brief);
  bool IsPolling(Instant now) const;
  std::optional<Split> FindSplit(Instant now) const;

  const OwnHistory& own_;
  mutable std::mutex mutex_;
  absl::btree_map<MemberId, proto::DiskHistory> histories_;
  absl::btree_map<MemberId, Peer> peers_;
  absl::btree_set<MemberId> members_;
  std::optional<Instant> poll_ends_at_;
  MemberId exposed_by_;
  bool may_have_split_ = false;
  bool has_changed_ = false;
};

}  // namespace quorate::cluster
