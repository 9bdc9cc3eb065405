#include "broker/cluster/membership/old_disk.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/stored_state.h"
#include "proto/witness.pb.h"
#include "storage/node_records.h"

namespace quorate::cluster {
namespace {

constexpr std::string_view kVerdictRecord = "verdict";

}  // namespace

void Condemn(LoopContext& context, std::string_view reason) {
  const NodeContext& node = context.node;
  if (node.is_condemned.exchange(true)) return;
  proto::StoredVerdict verdict;
  verdict.set_cluster(node.cluster);
  verdict.set_reason(std::string(reason));
  storage::DiskBatch batch;
  storage::PutNodeRecord(kVerdictRecord, verdict.SerializeAsString(), batch);
  node.disk->Write(std::move(batch), storage::Disk::Sync::kYes, [&context, verdict] {
    context.loop.Post(
        [&context, verdict] { context.node.on_exit(absl::AbortedError(verdict.reason())); });
  });
}

absl::Status ReadVerdict(const storage::DiskView& view, uint64_t cluster) {
  proto::StoredVerdict verdict;
  if (absl::Status read = ReadNodeRecord(view, kVerdictRecord, verdict); !read.ok()) return read;
  return cluster != 0 && verdict.cluster() == cluster ? absl::AbortedError(verdict.reason())
                                                      : absl::OkStatus();
}

namespace {

constexpr std::string_view kTestimonyRecord = "testimony";

}  // namespace

absl::Status RestoreWitness(const storage::DiskView& view, uint64_t cluster, Witness& witness) {
  proto::StoredTestimony stored;
  absl::Status read = ReadNodeRecord(view, kTestimonyRecord, stored);
  if (read.ok() && stored.cluster() == cluster) witness.Restore(stored);
  return read;
}

void WitnessClerk::Tick() {
  FollowRoster();
  Store();
  Report(context_.node.witness.Find(context_.loop.Now()));
}

void WitnessClerk::FollowRoster() {
  const proto::Roster& roster = context_.roster();
  if (std::exchange(followed_revision_, roster.revision()) == roster.revision()) return;
  absl::btree_set<MemberId> others;
  for (const proto::Member& member : roster.members()) others.insert(catalog::IdOf(member));
  others.erase(context_.node.self);
  context_.node.witness.SetMembers(std::move(others), context_.loop.Now());
}

// Under load the next Raft write syncs it, so a sync of its own is seldom worth the wait.
void WitnessClerk::Store() {
  if (is_writing_) return;
  storage::DiskBatch batch;
  if (std::optional<proto::StoredTestimony> changed = context_.node.witness.TakeChanges()) {
    changed->set_cluster(context_.node.cluster);
    storage::PutNodeRecord(kTestimonyRecord, changed->SerializeAsString(), batch);
    has_unsynced_ = true;
  }
  const bool syncs = has_unsynced_ && syncs_.Beats(context_.loop.Now());
  if (!syncs && batch.changes.empty()) return;
  if (syncs) has_unsynced_ = false;
  is_writing_ = true;
  context_.Write(std::move(batch), syncs ? storage::Disk::Sync::kYes : storage::Disk::Sync::kNo,
                 lifetime_, [this] { is_writing_ = false; });
}

void WitnessClerk::Report(const Witness::Findings& findings) {
  const auto name_of = [&](MemberId id) { return catalog::NameOf(context_.roster(), id); };
  if (findings.exposed_by) {
    Condemn(context_, Text("the data directory is older than ", name_of(findings.exposed_by),
                           " remembers it, as after restoring a snapshot of its disk"));
  }
  for (const MemberId member : findings.on_old_disks) {
    if (std::ranges::count(on_old_disks_, member) > 0) continue;
    LogWarning("ignoring ", name_of(member), ", which runs on an older copy of its disk");
  }
  on_old_disks_ = findings.on_old_disks;
  if (!findings.split || !complaints_.Beats(context_.loop.Now())) return;
  const std::string other = name_of(findings.split->witness);
  LogError("the cluster is stopped: ", name_of(findings.split->member),
           " took part on an older copy of its disk while nobody who knew better was up, so this "
           "node and ",
           other,
           " may each hold confirmed messages that the other lacks. Stop both, and run `quorate "
           "recover` on the one to go on with. Recover the other on its own to take its messages "
           "out, and then empty its data directory");
}

}  // namespace quorate::cluster
