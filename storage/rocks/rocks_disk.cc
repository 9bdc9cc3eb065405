#include "storage/rocks/rocks_disk.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "storage/rocks/database.h"
#include "storage/rocks/flush_pacer.h"
#include "storage/rocks/reclaim.h"

namespace quorate::storage {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kReaders = 2;
// A commit takes no further batch once it is this large.
constexpr size_t kCommitBytes = 16 << 20;
// A node that writes less than this between two attempts to reclaim space counts as idle.
constexpr size_t kIdleBytes = 1 << 20;
constexpr Duration kTick = std::chrono::seconds(1);

class RocksView final : public DiskView {
 public:
  explicit RocksView(const Database& database)
      : database_(database), snapshot_(database.db().GetSnapshot()) {}
  RocksView(const RocksView&) = delete;
  RocksView& operator=(const RocksView&) = delete;
  ~RocksView() override { database_.db().ReleaseSnapshot(snapshot_); }

  std::optional<std::string> Get(Space space, std::string_view key) const override {
    std::string value;
    const rocksdb::Status status =
        database_.db().Get(Options(), database_.family(space), key, &value);
    if (status.IsNotFound()) return std::nullopt;
    database_.Require(status);
    return value;
  }

  void Scan(Space space, std::string_view begin, std::string_view end,
            Visitor visit) const override {
    const rocksdb::Slice bound(end);
    rocksdb::ReadOptions options = Options();
    options.iterate_upper_bound = &bound;
    options.fill_cache = space != Space::kLog;
    const std::unique_ptr<rocksdb::Iterator> cursor(
        database_.db().NewIterator(options, database_.family(space)));
    cursor->Seek(begin);
    while (cursor->Valid() && visit(cursor->key().ToStringView(), cursor->value().ToStringView())) {
      cursor->Next();
    }
    database_.Require(cursor->status());
  }

 private:
  rocksdb::ReadOptions Options() const {
    rocksdb::ReadOptions options;
    options.snapshot = snapshot_;
    return options;
  }

  const Database& database_;
  const rocksdb::Snapshot* snapshot_;
};

// Hands items from any thread to workers.
template <typename Item>
class WorkQueue {
 public:
  void Push(Item item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    changed_.notify_one();
  }

  // Waits for items and moves up to `most` into `taken`. Returns false once closed and empty.
  bool Take(size_t most, std::vector<Item>& taken) {
    taken.clear();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return closed_ || !items_.empty(); });
    for (; !items_.empty() && taken.size() < most; items_.pop_front()) {
      taken.push_back(std::move(items_.front()));
    }
    return !taken.empty();
  }

  void Close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  bool closed_ = false;
};

// Waits for `duration`. Returns false, at once, when asked to stop.
bool Pause(const std::stop_token& stop, Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, duration,
                                                 [&] { return stop.stop_requested(); });
}

template <typename Body>
std::jthread StartThread(const char* name, Body body) {
  std::jthread thread(std::move(body));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

class RocksDisk final : public Disk {
 public:
  RocksDisk(std::unique_ptr<Database> database, RocksDiskOptions options)
      : options_(std::move(options)), database_(std::move(database)) {
    writer_ = StartThread("disk-writer", [this] { RunWriter(); });
    for (int i = 0; i < kReaders; ++i) {
      readers_.push_back(StartThread("disk-reader", [this] { RunReader(); }));
    }
    janitor_ = StartThread("disk-janitor", [this](const std::stop_token& stop) { Tidy(stop); });
    watchdog_ = StartThread("disk-watchdog", [this](const std::stop_token& stop) { Watch(stop); });
  }

  ~RocksDisk() override {
    janitor_.request_stop();
    database_->db().DisableManualCompaction();
    janitor_.join();
    jobs_.Close();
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

  std::shared_ptr<const DiskView> View() override {
    return std::make_shared<RocksView>(*database_);
  }

  Duration StalledFor() const override {
    const Clock::time_point since = writing_since_;
    if (since == kIdle) return {};
    return std::chrono::duration_cast<Duration>(Clock::now() - since);
  }

 private:
  static constexpr Clock::time_point kIdle = {};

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
    // A change left over would be written again, after later ones.
    CHECK(commit_.Count() == 0);
    rocksdb::WriteOptions options;
    size_t count = 0;
    for (; count < writes.size() && commit_.GetDataSize() < kCommitBytes; ++count) {
      for (const DiskBatch::Change& change : writes[count].batch.changes) Add(change);
      options.sync |= writes[count].sync == Sync::kYes;
    }
    if (commit_.Count() > 0 || (options.sync && has_unsynced_)) {
      writing_since_ = Clock::now();
      database_->Require(database_->db().Write(options, &commit_));
      if (options.sync) {
        database_->Require(database_->mark().Raise(database_->db().GetLatestSequenceNumber()));
        if (options_.on_sync) options_.on_sync(Clock::now() - writing_since_.load());
      }
      has_unsynced_ = !options.sync;
      bytes_since_reclaim_ += commit_.GetDataSize();
      writing_since_ = kIdle;
    }
    for (PendingWrite& write : writes.first(count)) {
      if (write.done) write.done();
    }
    if (commit_.GetDataSize() >= kCommitBytes) commit_ = rocksdb::WriteBatch();
    commit_.Clear();
    if (flushes_.IsDue()) StartFlush();
    return count;
  }

  void StartFlush() {
    rocksdb::FlushOptions options;
    options.wait = false;
    // Otherwise the call itself would wait for earlier flushes.
    options.allow_write_stall = true;
    writing_since_ = Clock::now();
    database_->Flush(options);
    writing_since_ = kIdle;
    flushes_.OnFlushed();
  }

  void Add(const DiskBatch::Change& change) {
    flushes_.OnChange(change);
    rocksdb::ColumnFamilyHandle* family = database_->family(change.space);
    const rocksdb::Slice key(change.key);
    if (!change.value) {
      database_->Require(commit_.Delete(family, key));
      return;
    }
    parts_.clear();
    for (const SharedBytes& part : *change.value) parts_.emplace_back(part.view());
    database_->Require(
        commit_.Put(family, rocksdb::SliceParts(&key, 1),
                    rocksdb::SliceParts(parts_.data(), static_cast<int>(parts_.size()))));
  }

  void RunReader() {
    std::vector<Task> job;
    while (jobs_.Take(1, job)) job.front()();
  }

  void Tidy(const std::stop_token& stop) {
    Clock::time_point next_reclaim = Clock::now() + options_.reclaim_interval;
    int trims_left = 1;
    while (Pause(stop, std::min(kTick, options_.reclaim_interval))) {
      database_->Require(database_->mark().Sync());
      const Clock::time_point start = Clock::now();
      if (start < next_reclaim) continue;
      const bool idle = bytes_since_reclaim_.exchange(0) < kIdleBytes;
      ReclaimSpace(*database_, idle);
      // The allocator would keep the buffers of a burst, some of which outlast it by a few seconds.
      if (!idle) {
        trims_left = 2;
      } else if (trims_left > 0) {
        --trims_left;
        malloc_trim(0);
      }
      // Compacting gets at most a tenth of the time.
      next_reclaim = start + options_.reclaim_interval + 10 * (Clock::now() - start);
    }
  }

  // Counts ticks rather than reading the clock, so that a process that was paused is not taken for
  // one whose disk hangs.
  void Watch(const std::stop_token& stop) {
    const Duration tick = std::min(kTick, options_.stall_limit);
    Clock::time_point watched = kIdle;
    Duration stalled{};
    while (Pause(stop, tick)) {
      const Clock::time_point since = writing_since_;
      const bool stuck = since != kIdle && since == watched && !database_->IsWaitingForRoom();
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
  std::atomic<Clock::time_point> writing_since_ = kIdle;
  std::atomic<size_t> bytes_since_reclaim_ = 0;

  // The writer's own.
  rocksdb::WriteBatch commit_;
  FlushPacer flushes_{options_.buffer_bytes};
  std::vector<rocksdb::Slice> parts_;
  bool has_unsynced_ = false;

  std::jthread writer_;
  std::vector<std::jthread> readers_;
  std::jthread janitor_;
  std::jthread watchdog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Disk>> OpenRocksDisk(const RocksDiskOptions& options) {
  auto database = Database::Open(options.directory, options.create);
  if (!database.ok()) return database.status();
  return std::make_unique<RocksDisk>(*std::move(database), options);
}

}  // namespace quorate::storage
