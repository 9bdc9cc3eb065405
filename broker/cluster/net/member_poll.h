#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "broker/cluster/context/loop_context.h"
#include "broker/cluster/context/status.h"
#include "broker/cluster/net/mesh.h"

namespace quorate::cluster {

// Puts a question to every member and gathers the answers. A question's first byte is its Subject.
class MemberPoll {
 public:
  using Callback = absl::AnyInvocable<void(std::vector<MemberAnswer>)>;

  MemberPoll(LoopContext& context, const Mesh& mesh) : context_(context), mesh_(mesh) {}

  void Ask(const SharedBytes& question, Duration limit, Callback done);
  void Handle(const PeerMessage& message);
  void Tick();

 private:
  struct Round {
    Instant deadline;
    Callback done;
    std::vector<MemberAnswer> answers;
    // Positions in `answers`.
    absl::btree_map<MemberId, size_t> awaited;
  };

  void Answer(const PeerMessage& question);

  LoopContext& context_;
  const Mesh& mesh_;
  absl::btree_map<uint64_t, Round> rounds_;
};

}  // namespace quorate::cluster
