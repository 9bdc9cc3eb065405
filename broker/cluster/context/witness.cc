#include "broker/cluster/context/witness.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/context/disk_history.h"

namespace quorate::cluster {
namespace {

// A node that was down may have missed what others saw. So it takes no part until it has heard
// every member, or for this long. It is within the time for which Raft campaigns eagerly.
constexpr Duration kPollLimit{500};
// After this much silence, a peer may have been through things that this node has not.
constexpr Duration kVettingLifetime{2000};
// A split holds for this long after its other side was last heard.
constexpr Duration kSplitMemory{5000};
// Their histories may be the only sign of a split.
constexpr size_t kKeptFormerMembers = 16;

// Each member is heard at first hand, so the brief testimonies of a large cluster take turns.
constexpr size_t kTestifiedEachTurn = 4;
constexpr Duration kTurnPeriod{200};

bool IsRecent(std::optional<Instant> time, Instant now, Duration limit) {
  return time && now - *time < limit;
}

bool IsWellFormed(const proto::DiskHistory& history) {
  return !history.starts().empty() &&
         std::cmp_greater_equal(history.last_number(), history.starts_size());
}

// A machine that is put back with its memory even has the same start, and only fewer writes.
bool KnowsMore(const proto::DiskHistory& told, const proto::DiskHistory& own) {
  return told.last_number() > own.last_number() ||
         LastStart(told).writes() > LastStart(own).writes() ||
         Compare(own, told) == Kinship::kForked;
}

void Testify(proto::DiskHistory history, proto::Testimony& testimony) {
  if (testimony.is_brief()) history.mutable_starts()->DeleteSubrange(0, history.starts_size() - 1);
  *testimony.add_histories() = std::move(history);
}

}  // namespace

void Witness::Restore(const proto::StoredTestimony& stored) {
  const std::scoped_lock lock(mutex_);
  for (const proto::DiskHistory& history : stored.histories()) {
    if (IsWellFormed(history)) histories_[MemberId(history.member())] = history;
  }
}

void Witness::SetMembers(absl::btree_set<MemberId> others, Instant now) {
  const std::scoped_lock lock(mutex_);
  members_ = std::move(others);
  if (!poll_ends_at_) poll_ends_at_ = histories_.empty() ? now : now + kPollLimit;
  absl::erase_if(peers_, [&](const auto& entry) {
    return !members_.contains(entry.first) && !IsRecent(entry.second.heard_at, now, kSplitMemory);
  });
  size_t former = 0;
  absl::erase_if(histories_, [&](const auto& entry) {
    return !members_.contains(entry.first) && !peers_.contains(entry.first) &&
           ++former > kKeptFormerMembers;
  });
}

bool Witness::Admits(const proto::Envelope& envelope, Instant now) {
  const std::scoped_lock lock(mutex_);
  // A node that has been removed gets nothing else.
  if (envelope.has_rejection()) return true;
  const MemberId from(envelope.from());
  Peer& peer = peers_[from];
  if (!IsRecent(std::exchange(peer.heard_at, now), now, kVettingLifetime)) peer.is_vetted = false;
  if (envelope.has_ping()) Hear(from, peer, envelope.ping().testimony());
  if (exposed_by_ || IsPolling(now)) return false;
  // Even a node on an old disk must be answered, or it would never learn of that.
  if (envelope.has_ping()) return true;
  if (!peer.is_vetted || FindSplit(now)) return false;
  // Releases of version 1 name no start.
  if (envelope.start() == 0) return true;
  const auto known = histories_.find(from);
  if (known == histories_.end() || LastStart(known->second).id() != envelope.start()) return false;
  has_changed_ |= NoteWrites(known->second, envelope.synced_writes());
  return true;
}

void Witness::Hear(MemberId from, Peer& peer, const proto::Testimony& testimony) {
  peer.asks_for_all = testimony.asks_for_all();
  peer.knows_more = false;
  if (!testimony.is_brief()) {
    peer.is_vetted = true;
    peer.is_on_old_disk = false;
    peer.splits_on = MemberId();
  }
  const proto::DiskHistory own = own_.Current();
  for (const proto::DiskHistory& told : testimony.histories()) {
    if (!IsWellFormed(told)) continue;
    if (told.member() != own.member()) {
      Learn(from, peer, told, testimony.is_brief());
    } else if (KnowsMore(told, own)) {
      exposed_by_ = from;
    }
  }
  if (peer.splits_on) {
    peer.is_vetted = false;
    may_have_split_ = true;
  }
}

void Witness::Learn(MemberId from, Peer& peer, const proto::DiskHistory& told, bool is_brief) {
  const MemberId member(told.member());
  const auto known = histories_.find(member);
  const bool is_new = known == histories_.end();
  if (is_new && member != from && !members_.contains(member)) return;
  const bool has_forked = !is_new && Compare(known->second, told) == Kinship::kForked;
  if (!is_new && !has_forked && told.last_number() <= known->second.last_number()) {
    const bool is_same_start = told.last_number() == known->second.last_number();
    if (is_same_start) has_changed_ |= NoteWrites(known->second, LastStart(told).writes());
  } else if (is_brief) {
    peer.knows_more = true;
  } else if (has_forked && member == from) {
    peer.is_on_old_disk = true;
  } else if (has_forked && HasWrittenSinceFork(known->second, told)) {
    // Nobody can have counted on a line that has written nothing.
    if (HasWrittenSinceFork(told, known->second)) peer.splits_on = member;
  } else if (!has_forked || HasWrittenSinceFork(told, known->second)) {
    histories_[member] = told;
    has_changed_ = true;
  }
}

bool Witness::IsPolling(Instant now) const {
  if (!poll_ends_at_) return true;
  return now < *poll_ends_at_ && std::ranges::any_of(members_, [&](MemberId member) {
           const auto peer = peers_.find(member);
           return peer == peers_.end() || !peer->second.is_vetted;
         });
}

// One that is no member cannot stop the cluster. It is only not listened to.
std::optional<Witness::Split> Witness::FindSplit(Instant now) const {
  if (!may_have_split_) return std::nullopt;
  for (const auto& [id, peer] : peers_) {
    if (peer.splits_on && members_.contains(id) && IsRecent(peer.heard_at, now, kSplitMemory)) {
      return Split{.member = peer.splits_on, .witness = id};
    }
  }
  return std::nullopt;
}

proto::Testimony Witness::TestimonyFor(MemberId member, Instant now) const {
  const std::scoped_lock lock(mutex_);
  const auto found = peers_.find(member);
  const Peer peer = found == peers_.end() ? Peer() : found->second;
  const bool is_familiar = peer.is_vetted && IsRecent(peer.heard_at, now, kVettingLifetime);
  proto::Testimony testimony;
  testimony.set_is_brief(is_familiar && !peer.asks_for_all && !peer.is_on_old_disk);
  testimony.set_asks_for_all(!is_familiar || peer.knows_more);
  Testify(own_.Current(), testimony);
  const size_t turns =
      1 + (members_.size() - std::min<size_t>(members_.size(), 1)) / kTestifiedEachTurn;
  size_t place = now.time_since_epoch() / kTurnPeriod;
  for (const auto& [id, history] : histories_) {
    if (testimony.is_brief() && (!members_.contains(id) || (++place % turns != 0 && id != member)))
      continue;
    Testify(history, testimony);
  }
  return testimony;
}

Witness::Findings Witness::Find(Instant now) const {
  const std::scoped_lock lock(mutex_);
  Findings findings{.exposed_by = exposed_by_, .split = FindSplit(now)};
  for (const auto& [id, peer] : peers_) {
    if (peer.is_on_old_disk) findings.on_old_disks.push_back(id);
  }
  return findings;
}

std::optional<proto::StoredTestimony> Witness::TakeChanges() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_changed_, false)) return std::nullopt;
  proto::StoredTestimony stored;
  for (const auto& [id, history] : histories_) *stored.add_histories() = history;
  return stored;
}

}  // namespace quorate::cluster
