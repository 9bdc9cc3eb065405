#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "broker/cluster/client/batch_sender.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// Has the leader of every group keep that group as it was at one moment.
//
// Each leader raises a fence, and appends no command until all have. So there is a moment at which
// every log stands still. A leader then seals its group: it takes a view of its disk, lifts the
// fence, and shows that it still led. The views have all that was committed at that moment, and
// nothing that was proposed later, like the disks of a cluster that lost power then.
class Cut {
 public:
  struct Part {
    MemberId holder;
    // About how much its messages take.
    uint64_t bytes = 0;
    bool has_answered = false;
  };

  // No attempt begins later than this.
  static constexpr Duration kPatience{10'000};

  Cut(LoopContext& context, const Leaders& leaders)
      : context_(context), leaders_(leaders), gives_up_at_(context.loop.Now() + kPatience) {}

  // Call these until it has an outcome.
  void Tick();
  void Handle(const PeerMessage& answer);
  const std::optional<absl::Status>& outcome() const { return outcome_; }

  // Of the present attempt.
  uint64_t id() const { return id_; }
  const absl::btree_map<GroupId, Part>& parts() const { return parts_; }

  // To the holder of that part.
  void Send(GroupId group, proto::BackupMessage::Step step, std::string position = "") const;
  void SendToAll(proto::BackupMessage::Step step) const;
  // Lets go of that part.
  void Release(GroupId group);

 private:
  void Attempt();
  void Enter(proto::BackupMessage::Step step, Duration limit);
  std::string DescribeSilence() const;
  void Retry(const std::string& cause);

  LoopContext& context_;
  const Leaders& leaders_;
  const Instant gives_up_at_;
  uint64_t id_ = 0;
  // Empty between two attempts.
  absl::btree_map<GroupId, Part> parts_;
  proto::BackupMessage::Step step_ = proto::BackupMessage::PROBE;
  // Of the step, or of the rest between two attempts.
  Instant ends_at_;
  // The longest that clients wait, even if this node dies. It doubles while it proves too short.
  Duration fence_limit_{100};
  std::optional<absl::Status> outcome_;
};

}  // namespace quorate::cluster
