#include "broker/cluster/context/loop_context.h"

#include "base/log.h"
#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {

void LoopContext::Write(storage::DiskBatch batch, storage::Disk::Sync sync,
                        const Lifetime& lifetime, Task done) const {
  node.disk->Write(std::move(batch), sync,
                   [&target = loop, guarded = lifetime.Guard(std::move(done))]() mutable {
                     target.Post(std::move(guarded));
                   });
}

void LoopContext::WriteLog(storage::DiskBatch batch, const Lifetime& lifetime, Task done) const {
  node.history.Write(*node.disk, std::move(batch),
                     [&target = loop, guarded = lifetime.Guard(std::move(done))]() mutable {
                       target.Post(std::move(guarded));
                     });
}

void LoopContext::FailStorage(GroupId group, const absl::Status& cause) const {
  node.on_exit(DamageStatus(group, cause));
}

absl::Status DamageStatus(GroupId group, const absl::Status& cause) {
  return absl::DataLossError(
      Text("the stored state of ", catalog::NameOf(group), " is damaged (", cause.message(),
           "): in a cluster, empty the data directory and restart, and the node will rejoin; "
           "otherwise restore it from a backup"));
}

void LogDivergence(GroupId group, Index index) {
  LogError("this replica of ", catalog::NameOf(group), " differed from its leader at index ", index,
           ", which is a bug: please report it. A replica that a majority contradicts is rebuilt");
}

}  // namespace quorate::cluster
