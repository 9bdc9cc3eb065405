#include "broker/cluster/replication/hash_jury.h"

#include <algorithm>
#include <utility>

namespace quorate::cluster {

void HashJury::Handle(const PeerMessage& message) {
  const proto::ShardCommand::Verify& told = message.envelope.state_hash();
  others_[message.from()] = {Index(told.index()), told.hash()};
}

void HashJury::Tick(StateHash own, const raft::Raft& raft) {
  if (!own.index) return;
  const raft::Configuration& configuration = raft.committed_configuration();
  const bool is_due = reminders_.Beats(context_.loop.Now());
  if (std::exchange(own_, own) != own || is_due) Tell(configuration);

  absl::erase_if(others_, [&](const auto& other) { return !configuration.IsVoter(other.first); });
  for (const auto& [voter, told] : others_) {
    if (told.index != own.index) continue;
    if (voter == raft.leader()) differs_from_leader_ = told != own;
    if (told == own) continue;
    const auto agreeing = std::ranges::count_if(
        others_, [other = told](const auto& each) { return each.second == other; });
    if (std::cmp_greater(2 * agreeing, configuration.voters.size())) is_outvoted_ = true;
  }
  if (raft.IsLeader()) differs_from_leader_ = false;
}

void HashJury::Tell(const raft::Configuration& configuration) {
  PeerMessage message = PeerMessage::ForGroup(group_);
  message.envelope.mutable_state_hash()->set_index(own_.index.value());
  message.envelope.mutable_state_hash()->set_hash(own_.hash);
  for (const auto& [member, peer] : context_.messenger.peers()) {
    if (configuration.Contains(member)) context_.messenger.Send(member, message);
  }
}

}  // namespace quorate::cluster
