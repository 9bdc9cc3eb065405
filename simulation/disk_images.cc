#include "simulation/disk_images.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/log.h"
#include "broker/cluster/context/disk_history.h"
#include "broker/cluster/context/stored_state.h"
#include "broker/cluster/membership/old_disk.h"
#include "broker/queue/model/change_tracker.h"
#include "proto/shard_state.pb.h"
#include "storage/checkpoint.h"

namespace quorate::simulation {
namespace {

proto::Identity IdentityOn(const storage::MemoryImage& image) {
  return cluster::ReadIdentity(image).value();
}

void StartOn(const storage::MemoryImage& image, cluster::OwnHistory& history) {
  storage::DiskBatch unwritten;
  CHECK(history.Open(image, MemberId(IdentityOn(image).id()), /*start_id=*/2, unwritten).ok());
}

}  // namespace

bool IsSameMember(const storage::MemoryImage& one, const storage::MemoryImage& other) {
  return IdentityOn(one).id() == IdentityOn(other).id();
}

bool WouldExpose(const storage::MemoryImage& witness, const storage::MemoryImage& copy) {
  cluster::OwnHistory suspect;
  StartOn(copy, suspect);
  cluster::OwnHistory own;
  StartOn(witness, own);
  cluster::Witness memory(own);
  CHECK(cluster::RestoreWitness(witness, IdentityOn(witness).cluster(), memory).ok());
  const proto::DiskHistory claimed = suspect.Current();
  return std::ranges::any_of(
      memory.TestimonyFor(MemberId(), Instant()).histories(), [&](const proto::DiskHistory& known) {
        return known.member() == claimed.member() && cluster::HasWrittenSinceFork(known, claimed);
      });
}

GroupId CorruptShard(storage::MemoryImage& image) {
  for (const GroupId group : storage::ListGroups(image)) {
    if (group == kCatalogGroup) continue;
    for (StateRecord& record : storage::ReadRecords(image, group, std::nullopt, SIZE_MAX).records) {
      const queue::RecordKey key =
          queue::RecordKey::Decode(record.key).value_or(queue::RecordKey());
      if (key.kind != queue::RecordKind::kQueue) continue;
      proto::SavedQueue saved;
      CHECK(saved.ParseFromString(record.value.value_or("")));
      saved.set_published(saved.published() + 1);
      record.value = saved.SerializeAsString();
      storage::DiskBatch batch;
      storage::PutRecords(group, {record}, batch);
      image.Apply(batch);
      return group;
    }
  }
  return {};
}

}  // namespace quorate::simulation
