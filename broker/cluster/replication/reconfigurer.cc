#include "broker/cluster/replication/reconfigurer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {
namespace {

// A transfer that fails pauses the group, so balancing does not insist.
constexpr Duration kTransferPause{3000};

}  // namespace

void Reconfigurer::Tick() {
  const Instant now = context_.loop.Now();
  if (context_.standing.stopping || context_.standing.drained) HandOver();
  if (!steps_.Beats(now)) return;
  const proto::Placement* placement = catalog::FindPlacement(context_.roster(), group_);
  // This node's catalog may be older than the one on which an earlier leader acted.
  if (placement != nullptr && placement->version() >= raft_.configuration().version &&
      raft_.AcceptsProposals() && raft_.HasCommittedInTerm() && raft_.IsConfigurationCommitted()) {
    const raft::Configuration next = NextConfiguration(*placement);
    const MemberId preferred(placement->targets(0));
    if (next != raft_.configuration()) {
      proposed_ = raft_.ProposeConfiguration(next, context_.loop.WallNow()).value_or(proposed_);
    } else {
      ReportPlaced(*placement);
      if (now >= next_transfer_ && CanLead(preferred)) {
        next_transfer_ = now + kTransferPause;
        raft_.TransferLeadership(preferred).IgnoreError();
      }
    }
  }
  recent_commit_ = raft_.commit();
}

bool Reconfigurer::HandOver() {
  if (raft_.transfer_target()) return true;
  std::vector<MemberId> voters = raft_.configuration().voters;
  // Different groups start at different voters, so that one node does not inherit them all.
  std::ranges::rotate(voters, voters.begin() + static_cast<int>(group_.value() % voters.size()));
  const auto heir = std::ranges::find_if(voters, [&](MemberId voter) { return CanLead(voter); });
  return heir != voters.end() && raft_.TransferLeadership(*heir).ok();
}

raft::Configuration Reconfigurer::NextConfiguration(const proto::Placement& placement) const {
  const raft::Configuration& current = raft_.configuration();
  raft::Configuration next{current.voters, {}, placement.version()};
  const auto ready = std::ranges::find_if(current.learners, [&](MemberId learner) {
    return catalog::Lists(placement.targets(), learner) && IsCaughtUp(learner);
  });
  const bool has_ready = ready != current.learners.end();
  const bool has_too_many = std::cmp_greater(current.voters.size(), placement.targets_size());
  const std::optional<MemberId> extra = VoterToRemove(placement);
  // A live voter leaves after its replacement votes. One that is gone leaves before: the two
  // together would raise the quorum, and the group could not go on without the newcomer.
  if (extra && (has_too_many || (has_ready && IsGone(*extra)))) {
    if (current.version == placement.version() && CanSpare(*extra)) std::erase(next.voters, *extra);
  } else if (has_ready && !has_too_many) {
    next.voters.push_back(*ready);
  }

  const auto add_learner = [&](MemberId member) {
    if (!next.Contains(member)) next.learners.push_back(member);
  };
  for (const uint64_t target : placement.targets()) add_learner(MemberId(target));
  if (group_ == kCatalogGroup) {
    for (const proto::Member& member : context_.roster().members()) {
      add_learner(catalog::IdOf(member));
    }
  }
  return next;
}

std::optional<MemberId> Reconfigurer::VoterToRemove(const proto::Placement& placement) const {
  std::optional<MemberId> extra;
  for (const MemberId voter : raft_.configuration().voters) {
    if (catalog::Lists(placement.targets(), voter)) continue;
    if (IsGone(voter)) return voter;
    if (!extra || !IsActive(voter)) extra = voter;
  }
  return extra;
}

// A majority of the rest must have answered since the placement changed. One that had just died
// would otherwise leave the group without a quorum, and with no way to take the removal back.
bool Reconfigurer::CanSpare(MemberId voter) const {
  const std::vector<MemberId>& voters = raft_.configuration().voters;
  // A proposal of an earlier term may have been lost.
  const Index recent = std::min(proposed_, raft_.commit());
  const auto active = std::ranges::count_if(voters, [&](MemberId other) {
    return other != voter && (other == context_.node.self || Has(other, recent));
  });
  return std::cmp_greater(2 * active, voters.size() - 1);
}

bool Reconfigurer::IsGone(MemberId member) const {
  const proto::Roster& roster = context_.roster();
  const proto::Member* listed = catalog::FindMember(roster, member);
  if (listed == nullptr || !listed->leaving() || member == context_.node.self) return false;
  const bool is_replaced = catalog::FindMember(roster, listed->profile().name()) != listed;
  return is_replaced || !IsActive(member);
}

void Reconfigurer::ReportPlaced(const proto::Placement& placement) {
  std::vector<MemberId> targets(placement.targets().begin(), placement.targets().end());
  if (placement.holders_size() == placement.targets_size() ||
      !std::ranges::is_permutation(raft_.configuration().voters, targets)) {
    return;
  }
  PeerMessage message;
  message.envelope.mutable_placed()->set_group(group_.value());
  message.envelope.mutable_placed()->set_version(placement.version());
  context_.messenger.Broadcast(message);
}

bool Reconfigurer::IsActive(MemberId member) const {
  return member == context_.node.self ||
         std::ranges::any_of(raft_.Progress(), [&](const raft::PeerProgress& peer) {
           return peer.member == member && peer.recently_active;
         });
}

bool Reconfigurer::Has(MemberId member, Index index) const {
  return std::ranges::any_of(raft_.Progress(), [&](const raft::PeerProgress& peer) {
    return peer.member == member && peer.recently_active && peer.match && peer.match >= index;
  });
}

bool Reconfigurer::CanLead(MemberId member) const {
  const auto peer = context_.messenger.peers().find(member);
  return peer != context_.messenger.peers().end() && peer->second.may_lead &&
         raft_.configuration().IsVoter(member) && IsCaughtUp(member);
}

}  // namespace quorate::cluster
