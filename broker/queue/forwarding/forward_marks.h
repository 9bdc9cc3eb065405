#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "base/time.h"
#include "broker/queue/messages/id_set.h"
#include "broker/queue/model/batch.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {

// What each queue of a shard has had from other queues' outboxes and from links, so that a message
// which is forwarded again after a failover is enqueued once.
class ForwardMarks {
 public:
  // Sources come and go without notice. So beyond this many marks, the least recently used are
  // forgotten once they have been idle for this long, by when no repeat is on its way.
  static constexpr size_t kAlwaysKept = 16384;
  static constexpr Duration kIdleTime = std::chrono::minutes(10);

  // Any publisher can bring receipts, so their marks have firm bounds: in a shard, and in runs of
  // numbers. To forget one can only double a message.
  static constexpr size_t kMostOfLinks = 32768;
  static constexpr size_t kMostRunsOfLinks = 262'144;
  static constexpr size_t kMostRunsOfLink = 4096;
  // A link may be away for long, so only beyond this many do idle ones go.
  static constexpr size_t kAlwaysKeptOfLinks = 1024;
  static constexpr Duration kIdleTimeOfLink = std::chrono::hours(24);

  explicit ForwardMarks(ChangeTracker& tracker) : tracker_(tracker) {}

  // Calls `enqueue` if `target` should have the message now. Returns false if the sender must
  // offer it again, because `enqueue` returned false for this message or an earlier one.
  bool Offer(QueueId target, const ForwardMark& message, SenderId sender, WallTime now,
             absl::FunctionRef<bool()> enqueue);

  void ForgetTarget(QueueId target);
  void ForgetSenders(absl::FunctionRef<bool(Incarnation)> has_ended);

  // Returns false if there is no such mark.
  bool Save(const RecordKey& key, proto::SavedForwardMark& saved) const;
  // Returns false if it is malformed.
  bool Restore(const RecordKey& key, const proto::SavedForwardMark& saved);

 private:
  struct Mark {
    bool Has(uint64_t number) const { return number < floor || accepted.Contains(number); }

    uint64_t floor = 0;
    // From the floor on, so no more than a sender has in flight. The highest number alone would not
    // do: a message that another queue refused can be routed here after later ones.
    IdSet accepted;
    WallTime used_at;
    // For each sender, the number after which it is refused. It is kept by sender because an old
    // leader's messages may arrive among a new one's, and must not skip over those refused.
    std::vector<std::pair<SenderId, uint64_t>> refusals;
  };

  using ByUse = absl::btree_set<std::pair<WallTime, RecordKey>>;

  static bool IsOfLink(const RecordKey& key) { return key.page == kLinkSource.value(); }
  ByUse& ByUseOf(const RecordKey& key) { return IsOfLink(key) ? links_by_use_ : by_use_; }
  bool OfferOfLink(Mark& mark, const ForwardMark& message, absl::FunctionRef<bool()> enqueue);
  Mark& Use(const RecordKey& key, WallTime now);
  void Erase(const RecordKey& key);

  ChangeTracker& tracker_;
  absl::btree_map<RecordKey, Mark> marks_;
  ByUse by_use_;
  ByUse links_by_use_;
  size_t runs_of_links_ = 0;
};

}  // namespace quorate::queue
