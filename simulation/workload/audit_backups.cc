#include <algorithm>
#include <map>

#include "base/coding.h"
#include "simulation/workload/audit.h"

// What a restored backup must hold.

namespace quorate::simulation {
namespace {

// Whether its messages may rightly be in another queue, which is then their only one.
bool HasMovingMessages(const QueueSpec& spec) {
  return spec.dead_letter_queue != nullptr || spec.has_laps || spec.is_replayed ||
         spec.entrance == QueueSpec::Entrance::kDeadLetters ||
         spec.entrance == QueueSpec::Entrance::kDelayed;
}

}  // namespace

Audit::BackupPromise Audit::PromiseOfBackup(Micros began_at, uint32_t cluster_version) const {
  BackupPromise promise{began_at, written_off_};
  for (size_t i = written_off_.value(); i < messages_.size(); ++i) {
    const TrackedMessage& owner = messages_[i];
    if (!owner.confirmed || owner.confirmed_at >= began_at) continue;
    for (const Copy& copy : owner.copies) {
      // Only wall clocks can tell a backup's age, and the wild one may be the only one.
      const bool may_expire = scenario_.has_wild_clock && copy.spec->name() == "long-lived";
      // Version 1 holds that age against x-expires.
      const bool may_lapse = cluster_version < 2 && copy.spec->name() == "patient";
      if (copy.spec->lasting && !may_expire && !may_lapse && IsOwed(owner, copy)) {
        promise.owed.push_back({MessageId(i + 1), copy.queue, copy.spec});
      }
    }
  }
  return promise;
}

void Audit::CheckBackup(const BackupPromise& promise, const std::vector<Restored>& restored) const {
  const std::string backup = Text("the backup from ", promise.began_at / 1ms, " ms");
  std::map<MessageId, std::vector<const Restored*>> places;
  for (const Restored& each : restored) {
    const MessageId id(ByteReader(each.body).Varint());
    if (!id || id.value() > messages_.size() || each.body != BodyOf(id)) {
      world_.Fail(backup, " has a body that nobody published");
    }
    const std::vector<Copy>& copies = messages_[id.value() - 1].copies;
    const bool may_repeat = id <= promise.written_off || copies.back().spec->may_repeat;
    for (const Restored* other : places[id]) {
      // An outbox may still have what its target has taken.
      if (may_repeat || each.is_leaving || other->is_leaving) continue;
      if (each.queue == other->queue || HasMovingMessages(*copies.front().spec)) {
        world_.Fail(backup, " has message ", id, " of ", copies.front().spec->name(), " twice");
      }
    }
    places[id].push_back(&each);
  }
  for (const auto& [id, queue, spec] : promise.owed) {
    const std::vector<const Restored*>& found = places[id];
    if (HasMovingMessages(*spec) ? found.empty()
                                 : std::ranges::count(found, queue, &Restored::queue) == 0) {
      world_.Fail(backup, " lacks message ", id, " of ", spec->name());
    }
  }
  world_.Count("confirmed messages found in backups", promise.owed.size());
}

}  // namespace quorate::simulation
