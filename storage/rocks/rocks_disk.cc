#include "storage/rocks/rocks_disk.h"

#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "base/heap.h"
#include "base/log.h"
#include "storage/rocks/committer.h"
#include "storage/rocks/database.h"
#include "storage/rocks/reclaim.h"
#include "storage/rocks/rocks_view.h"
#include "storage/rocks/threads.h"

namespace quorate::storage {
namespace {

using Clock = Committer::Clock;

constexpr int kReaders = 2;
// A commit takes no batch that would bring it past this size, since all in it wait for the last.
constexpr size_t kCommitBytes = 4 << 20;
// A node that writes less than this between two attempts to reclaim space counts as idle.
constexpr size_t kIdleBytes = 1 << 20;
constexpr Duration kTick = std::chrono::seconds(1);
// A free bulk file is kept for reuse until the second sweep.
constexpr int kSweepsPerReclaim = 10;

// Waits for `duration`. Returns false, at once, when asked to stop.
bool Pause(const std::stop_token& stop, Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, duration,
                                                 [&] { return stop.stop_requested(); });
}

class ThreadedDisk final : public RocksDisk {
 public:
  ThreadedDisk(std::unique_ptr<Database> database, RocksDiskOptions options)
      : options_(std::move(options)), database_(std::move(database)) {
    writer_ = StartThread("disk-writer", [this] { RunWriter(); });
    for (int i = 0; i < kReaders; ++i) {
      readers_.push_back(StartThread("disk-reader", [this] { RunReader(jobs_); }));
      readers_.push_back(StartThread("stream-reader", [this] { RunReader(replays_); }));
    }
    janitor_ = StartThread("disk-janitor", [this](const std::stop_token& stop) { Tidy(stop); });
    sweeper_ = StartThread("disk-sweeper", [this](const std::stop_token& stop) { Sweep(stop); });
    watchdog_ = StartThread("disk-watchdog", [this](const std::stop_token& stop) { Watch(stop); });
  }

  ~ThreadedDisk() override {
    janitor_.request_stop();
    database_->db().DisableManualCompaction();
    janitor_.join();
    jobs_.Close();
    replays_.Close();
    readers_.clear();
    Write({}, Sync::kYes, nullptr);
    writes_.Close();
    writer_.join();
    database_->Require(database_->mark().Sync());
  }

  void Write(DiskBatch batch, Sync sync, Task done) override {
    writes_.Push({std::move(batch), sync, std::move(done)});
  }

  void Offload(Task job) override { jobs_.Push(std::move(job)); }
  void OffloadReplay(Task job) override { replays_.Push(std::move(job)); }

  std::shared_ptr<const DiskView> View() override {
    return std::make_shared<RocksView>(*database_);
  }

  absl::Status RaiseFormat(int format) override { return database_->RaiseFormat(format); }

  Duration StalledFor() const override {
    const Clock::time_point since = committer_.writing_since();
    if (since == kIdle) return {};
    return std::chrono::duration_cast<Duration>(Clock::now() - since);
  }

 private:
  static constexpr Clock::time_point kIdle = Committer::kIdle;

  struct PendingWrite {
    DiskBatch batch;
    Sync sync = Sync::kNo;
    Task done;
  };

  void RunWriter() {
    std::vector<PendingWrite> waiting;
    while (writes_.Take(SIZE_MAX, waiting)) {
      for (std::span rest(waiting); !rest.empty();) rest = rest.subspan(CommitSome(rest));
    }
  }

  // Writes as many of `writes` as fit in one commit, and returns their number.
  size_t CommitSome(std::span<PendingWrite> writes) {
    std::vector<DiskBatch> batches;
    Sync sync = Sync::kNo;
    size_t bytes = 0;
    for (PendingWrite& write : writes) {
      for (const DiskBatch::Change& change : write.batch.changes) {
        bytes += change.key.size() + SizeOf(change);
      }
      if (bytes > kCommitBytes && !batches.empty()) break;
      batches.push_back(std::move(write.batch));
      if (write.sync == Sync::kYes) sync = Sync::kYes;
    }
    committer_.Commit(batches, sync);
    for (PendingWrite& write : writes.first(batches.size())) {
      if (write.done) write.done();
    }
    committer_.FlushIfDue();
    return batches.size();
  }

  // Runs `job` between two commits, and waits for it.
  void RunOnWriter(absl::FunctionRef<void()> job) {
    std::packaged_task<void()> task(job);
    const std::future<void> done = task.get_future();
    Write({}, Sync::kNo, std::move(task));
    done.wait();
  }

  static void RunReader(WorkQueue<Task>& jobs) {
    std::vector<Task> job;
    while (jobs.Take(1, job)) {
      job.front()();
      job.clear();
      if (!jobs.Await(2 * kTick)) TrimOwnHeap();
    }
  }

  // It takes its turns with the other writes, and only a part of a busy node's time.
  void FreeBulkFiles(bool idle) {
    const Clock::time_point deadline = Clock::now() + (idle ? kTick : kTick / 3);
    for (bool has_more = true; has_more && Clock::now() < deadline;) {
      RunOnWriter([&] { has_more = committer_.ReleaseDeleted(); });
    }
    const uint64_t file_bytes = options_.bulk_file_bytes;
    const uint64_t worthwhile = idle ? file_bytes / 16 : 2 * file_bytes;
    if (idle) RunOnWriter([&] { committer_.SealFilesIfWasteful(worthwhile); });
    if (Clock::now() >= deadline) return;
    MoveRemnants(*database_, worthwhile, [&](std::span<const Remnant> remnants) {
      RunOnWriter([&] { committer_.Move(remnants); });
      return Clock::now() < deadline;
    });
  }

  void Tidy(const std::stop_token& stop) {
    Clock::time_point next_reclaim = Clock::now() + options_.reclaim_interval;
    int trims_left = 1;
    std::optional<ThriftyHeap> thrifty;
    bool idle = false;
    while (Pause(stop, std::min(kTick, options_.reclaim_interval))) {
      thrifty.reset();
      database_->Require(database_->mark().Sync());
      FreeBulkFiles(idle);
      const Clock::time_point start = Clock::now();
      if (start < next_reclaim) continue;
      idle = committer_.TakeWrittenBytes() < kIdleBytes;
      // The allocator would keep the buffers of a burst, some of which outlast it by a few seconds.
      const bool trims = idle && trims_left > 0;
      trims_left = idle ? std::max(trims_left - 1, 0) : 2;
      // For one tick.
      if (trims) thrifty.emplace();
      ReclaimSpace(*database_, idle);
      if (trims) {
        RunOnWriter(TrimOwnHeap);
        TrimHeap();
      }
      // Compacting gets at most a tenth of the time.
      next_reclaim = start + options_.reclaim_interval + 10 * (Clock::now() - start);
    }
  }

  // It waits for no write, because that may be waiting for the room which this frees.
  void Sweep(const std::stop_token& stop) {
    while (Pause(stop, options_.reclaim_interval / kSweepsPerReclaim)) {
      database_->files().Sweep();
    }
  }

  // Counts ticks rather than reading the clock, so that a process that was paused is not taken for
  // one whose disk hangs.
  void Watch(const std::stop_token& stop) {
    const Duration tick = std::min(kTick, options_.stall_limit);
    Clock::time_point watched = kIdle;
    Duration stalled{};
    while (Pause(stop, tick)) {
      const Clock::time_point since = committer_.writing_since();
      const bool stuck = since != kIdle && since == watched && !database_->room().is_awaited();
      stalled = stuck ? stalled + tick : Duration();
      watched = since;
      if (stalled >= options_.stall_limit) {
        database_->Require(absl::DeadlineExceededError(
            Text("a write has not finished after ", stalled.count() / 1000.0, " s")));
      }
    }
  }

  const RocksDiskOptions options_;
  const std::unique_ptr<Database> database_;
  WorkQueue<PendingWrite> writes_;
  WorkQueue<Task> jobs_;
  WorkQueue<Task> replays_;
  Committer committer_{*database_, options_};

  std::jthread writer_;
  std::vector<std::jthread> readers_;
  std::jthread janitor_;
  std::jthread sweeper_;
  std::jthread watchdog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RocksDisk>> OpenRocksDisk(const RocksDiskOptions& options) {
  auto database = Database::Open(options.directory, options.create);
  if (!database.ok()) return database.status();
  return std::make_unique<ThreadedDisk>(*std::move(database), options);
}

}  // namespace quorate::storage
