#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "simulation/world/usage.h"
#include "simulation/world/world.h"
#include "storage/disk.h"
#include "storage/memory_disk.h"

namespace quorate::simulation {

// A disk that takes time, commits in groups, and promises no more than storage::Disk does. It
// outlives the processes that use it.
class SimulatedDisk final : public storage::Disk {
 public:
  SimulatedDisk(World& world, Usage& usage, Micros sync_time)
      : world_(world), usage_(usage), sync_time_(sync_time) {}

  void Write(storage::DiskBatch batch, Sync sync, Task done) override;
  void Offload(Task job) override;
  std::shared_ptr<const storage::DiskView> View() override;
  Duration StalledFor() const override;

  const storage::MemoryImage& contents() const { return contents_; }
  // What a power cut would leave for certain.
  const storage::MemoryImage& synced() const { return survivors_.front(); }

  bool is_idle() const { return pending_.empty(); }

  // Of the last stall or spell without room.
  Micros trouble_ends_at() const { return std::max(stalled_until_, full_until_); }

  void Stall(Micros duration) { stalled_until_ = world_.now() + duration; }
  // For `duration`, only `room` more bytes fit. The first write that does not, even if it only
  // deletes, waits until then, and so do those of a process that starts meanwhile.
  void Fill(uint64_t room, Micros duration);
  // Runs `event` once, from the world, while some later write is in progress.
  void DuringNextWrite(Task event) { interruption_ = std::move(event); }

  // The process is gone: some of its unfinished writes are lost, and all its callbacks and jobs.
  void OnProcessEnded();
  // After OnProcessEnded(). Loses any suffix of what was not synced.
  void OnPowerLost();
  // Opening the database makes what it finds durable.
  void OnProcessStarted() { survivors_ = {contents_}; }
  // Without a process.
  void Replace(storage::MemoryImage contents);
  void Wipe() { Replace({}); }

 private:
  struct Pending {
    storage::DiskBatch batch;
    Sync sync = Sync::kNo;
    Task done;
  };

  void BeginGroup();
  // Returns how many of the pending writes fit, and takes their room.
  size_t TakeRoom();
  void FinishGroup(uint64_t process, size_t count);
  void Store(const storage::DiskBatch& batch);

  World& world_;
  Usage& usage_;
  const Micros sync_time_;
  storage::MemoryImage contents_;
  // The contents at the last sync, and after each batch since.
  std::vector<storage::MemoryImage> survivors_{contents_};
  std::vector<Pending> pending_;
  std::optional<Micros> writing_since_;
  Micros stalled_until_{};
  uint64_t room_ = 0;
  Micros full_until_{};
  Task interruption_;
  uint64_t process_ = 0;
};

}  // namespace quorate::simulation
