#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/time.h"

namespace quorate::raft {

// Names one entry. Of two logs, the one that ends at the greater position is more up to date.
struct Position {
  Term term;
  Index index;

  auto operator<=>(const Position&) const = default;
};

// The values are stored on disk.
enum class EntryKind : uint8_t { kNoOp = 0, kCommand = 1, kConfiguration = 2 };

// Far beyond any real term, index or stamp, and low enough that arithmetic on them cannot overflow.
// One from a peer or a disk that is larger is refused.
inline constexpr int64_t kMaxNumber = int64_t{1} << 60;

constexpr bool IsStamp(int64_t milliseconds) {
  return milliseconds >= -kMaxNumber && milliseconds <= kMaxNumber;
}

struct Entry {
  Term term;
  Index index;
  EntryKind kind = EntryKind::kNoOp;
  // The proposer's clock, which may go back between entries. Zero on a no-op.
  WallTime stamp;
  // For kConfiguration, see DecodeConfiguration().
  SharedBytes data;

  Position position() const { return {term, index}; }
  bool operator==(const Entry&) const = default;
};

struct HardState {
  Term term;
  MemberId vote;

  bool operator==(const HardState&) const = default;
};

// The entries from `first` up to the next run have this term.
struct TermRun {
  Index first;
  Term term;

  bool operator==(const TermRun&) const = default;
};

struct Configuration {
  // When the group has no leader, voters campaign in this order.
  std::vector<MemberId> voters;
  std::vector<MemberId> learners;
  // The host's own; the core only carries it.
  uint64_t version = 0;

  bool IsVoter(MemberId member) const { return std::ranges::count(voters, member) > 0; }
  bool IsLearner(MemberId member) const { return std::ranges::count(learners, member) > 0; }
  bool Contains(MemberId member) const { return IsVoter(member) || IsLearner(member); }
  bool operator==(const Configuration&) const = default;
};

// A valid configuration has a voter, and names no member twice.
absl::Status ValidateConfiguration(const Configuration& configuration);

SharedBytes EncodeConfiguration(const Configuration& configuration);

// Never fails on the data of an entry that the core has handed out.
absl::StatusOr<Configuration> DecodeConfiguration(std::string_view data);

enum class Ballot : uint8_t {
  kPreVote,   // asks whether a vote would be granted, and changes nobody's term
  kVote,      // refused by those who still hear a leader
  kTransfer,  // the leader itself asked for this election
};

struct VoteRequest {
  Ballot ballot = Ballot::kVote;
  Position last;

  bool operator==(const VoteRequest&) const = default;
};

struct VoteResponse {
  // Echoed, because a candidate that crashed may campaign in the same term with a shorter log.
  VoteRequest request;
  bool granted = false;

  bool operator==(const VoteResponse&) const = default;
};

// With no entries it is a probe, which is answered without waiting for the disk.
struct Append {
  Position previous;
  std::vector<Entry> entries;
  Index commit;
  // Rises whenever the leader goes back, so that it can ignore rejections of what it sent before.
  uint64_t attempt = 0;

  bool operator==(const Append&) const = default;
};

struct AppendAccepted {
  // The follower's log equals the leader's up to `received`, and is on disk up to `durable`.
  Index received;
  Index durable;

  bool operator==(const AppendAccepted&) const = default;
};

struct AppendRejected {
  uint64_t attempt = 0;
  // The follower's last entry that may still be in the leader's log.
  Position hint;

  bool operator==(const AppendRejected&) const = default;
};

// A new commit index that had no append to travel with. It is not answered.
struct CommitNotice {
  Index commit;

  bool operator==(const CommitNotice&) const = default;
};

struct Heartbeat {
  uint64_t round = 0;
  // The leader's own, which may be past the follower's log.
  Index commit;
  Index retain_from;

  bool operator==(const Heartbeat&) const = default;
};

struct HeartbeatResponse {
  uint64_t round = 0;
  // As in AppendAccepted. A follower that restarted has forgotten it, and needs a probe.
  Index received;

  bool operator==(const HeartbeatResponse&) const = default;
};

// Tells the target of a leadership transfer to campaign.
struct TimeoutNow {
  bool operator==(const TimeoutNow&) const = default;
};

struct Message {
  using Body = std::variant<VoteRequest, VoteResponse, Append, AppendAccepted, AppendRejected,
                            CommitNotice, Heartbeat, HeartbeatResponse, TimeoutNow>;

  MemberId from;
  MemberId to;
  Term term;
  Body body;

  bool operator==(const Message&) const = default;
};

}  // namespace quorate::raft
