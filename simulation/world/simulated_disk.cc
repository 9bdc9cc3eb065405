#include "simulation/world/simulated_disk.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace quorate::simulation {
namespace {

uint64_t BytesOf(const storage::DiskBatch& batch) {
  uint64_t bytes = 0;
  for (const storage::DiskBatch::Change& change : batch.changes) {
    bytes += change.key.size();
    if (!change.value) continue;
    for (const SharedBytes& part : *change.value) bytes += part.size();
  }
  return bytes;
}

}  // namespace

void SimulatedDisk::Write(storage::DiskBatch batch, Sync sync, Task done) {
  pending_.push_back({std::move(batch), sync, std::move(done)});
  if (!writing_since_) BeginGroup();
}

void SimulatedDisk::Fill(uint64_t room, Micros duration) {
  room_ = room;
  full_until_ = world_.now() + duration;
}

size_t SimulatedDisk::TakeRoom() {
  if (world_.now() >= full_until_) return pending_.size();
  size_t count = 0;
  for (; count < pending_.size(); ++count) {
    const uint64_t bytes = BytesOf(pending_[count].batch);
    if (bytes > room_) break;
    room_ -= bytes;
  }
  return count;
}

void SimulatedDisk::BeginGroup() {
  writing_since_ = world_.now();
  size_t count = TakeRoom();
  Micros blocked_until = stalled_until_;
  if (count == 0) {
    world_.Count("writes that waited for room");
    room_ = 0;
    count = pending_.size();
    blocked_until = std::max(blocked_until, full_until_);
  }
  const bool syncs = std::ranges::count(pending_, Sync::kYes, &Pending::sync) > 0;
  if (syncs) ++usage_.fsyncs;
  const Micros usual = syncs ? sync_time_ : sync_time_ / 8;
  const Micros time = world_.Between(usual / 2, world_.OneIn(100) ? 10 * usual : usual);
  if (interruption_) {
    world_.After(world_.Between(0us, 2 * time), std::exchange(interruption_, nullptr));
  }
  world_.After(std::max(time, blocked_until - world_.now()),
               [this, process = process_, count] { FinishGroup(process, count); });
}

void SimulatedDisk::FinishGroup(uint64_t process, size_t count) {
  if (process != process_) return;
  const auto end = pending_.begin() + static_cast<ptrdiff_t>(count);
  std::vector<Pending> group(std::move_iterator(pending_.begin()), std::move_iterator(end));
  pending_.erase(pending_.begin(), end);
  for (const Pending& write : group) {
    Store(write.batch);
    if (write.sync == Sync::kYes) survivors_.erase(survivors_.begin(), survivors_.end() - 1);
  }
  for (Pending& write : group) {
    if (write.done) write.done();
  }
  writing_since_.reset();
  if (!pending_.empty()) BeginGroup();
}

void SimulatedDisk::Store(const storage::DiskBatch& batch) {
  usage_.disk_bytes += BytesOf(batch);
  contents_.Apply(batch);
  survivors_.push_back(contents_);
}

void SimulatedDisk::Offload(Task job) {
  world_.After(world_.AnyScale(10us, 4 * sync_time_),
               [this, process = process_, job = std::move(job)]() mutable {
                 if (process == process_) job();
               });
}

std::shared_ptr<const storage::DiskView> SimulatedDisk::View() {
  return std::make_shared<storage::MemoryImage>(contents_);
}

Duration SimulatedDisk::StalledFor() const {
  return std::chrono::floor<Duration>(world_.now() - writing_since_.value_or(world_.now()));
}

void SimulatedDisk::OnProcessEnded() {
  ++process_;
  pending_.resize(world_.Below(pending_.size() + 1));
  for (const Pending& write : std::exchange(pending_, {})) Store(write.batch);
  writing_since_.reset();
}

void SimulatedDisk::OnPowerLost() {
  const size_t kept = world_.OneIn(2) ? 0 : world_.Below(survivors_.size());
  world_.Count("writes lost to power cuts", survivors_.size() - 1 - kept);
  contents_ = survivors_[kept];
  survivors_ = {contents_};
}

void SimulatedDisk::Replace(storage::MemoryImage contents) {
  contents_ = std::move(contents);
  survivors_ = {contents_};
}

}  // namespace quorate::simulation
