#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/btree_map.h"
#include "broker/cluster/context.h"
#include "raft/raft.h"
#include "storage/checkpoint.h"

namespace quorate::cluster {

// Lets other replicas pull a checkpoint. It holds a view of the disk as it was then, so the group
// goes on meanwhile, and it keeps no position, so any pull may be repeated.
class SnapshotSender {
 public:
  SnapshotSender(Context& context, GroupId group) : context_(context), group_(group) {}

  // `checkpoint` must be the group's last one on disk, with no other being written.
  void Offer(MemberId peer, const storage::Checkpoint& checkpoint);
  // Returns false if there is no offer that a log starting after `log_base` could continue.
  bool OfferAgain(MemberId peer, Index log_base);
  // A pull or a keep-alive.
  void Handle(const Message& message);
  // Forgets the offers that have served their purpose or been ignored.
  void Tick(const raft::Raft& raft);

  std::optional<Index> LowestOffer() const;
  // The bytes of the largest transfer since ForgetSizes(), so far.
  uint64_t largest_transfer() const { return largest_transfer_; }
  void ForgetSizes() { largest_transfer_ = 0; }

 private:
  struct Transfer {
    uint64_t id = 0;
    storage::Checkpoint checkpoint;
    std::shared_ptr<const storage::DiskView> view;
    Instant last_used;
    // Of the last pull.
    uint64_t step = 0;
    uint64_t attempt = 0;
    int reads = 0;
    uint64_t bytes_sent = 0;
  };

  void Serve(MemberId peer, Transfer& transfer, const proto::Snapshot& request);
  void Reassure(MemberId peer, const Transfer& transfer);

  Context& context_;
  const GroupId group_;
  absl::btree_map<MemberId, Transfer> transfers_;
  uint64_t largest_transfer_ = 0;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
