#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "base/bytes.h"
#include "base/loop.h"
#include "base/time.h"

namespace quorate::storage {

// Separate sets of keys, for data with different lifetimes.
enum class Space : uint8_t {
  kLog,       // Raft entries and votes
  kState,     // identity, checkpoints, and the indexes of segments
  kSegments,  // message bodies
};

inline constexpr size_t kSpaceCount = 3;

// Changes that reach the disk in order, and all or none.
struct DiskBatch {
  struct Change {
    Space space = Space::kState;
    std::string key;
    // The value is these parts, joined. Absent when the key is to be deleted.
    std::optional<std::vector<SharedBytes>> value;
  };
  std::vector<Change> changes;
};

// A consistent view of everything written before it was made. Thread-safe.
class DiskView {
 public:
  // Returns false to stop. The arguments are valid only during the call.
  using Visitor = absl::FunctionRef<bool(std::string_view key, std::string_view value)>;

  virtual ~DiskView() = default;

  virtual std::optional<std::string> Get(Space space, std::string_view key) const = 0;

  // Several values at once, each in parts, which spares reads and copies. One that is missing has
  // no parts.
  virtual std::vector<std::vector<SharedBytes>> GetInParts(
      Space space, std::span<const std::string> keys) const {
    std::vector<std::vector<SharedBytes>> values(keys.size());
    for (size_t i = 0; i < keys.size(); ++i) {
      if (std::optional<std::string> value = Get(space, keys[i]))
        values[i].emplace_back(*std::move(value));
    }
    return values;
  }

  // Visits the keys in [begin, end) in order.
  virtual void Scan(Space space, std::string_view begin, std::string_view end,
                    Visitor visit) const = 0;
};

// A node's ordered key-value store. Thread-safe.
//
// No call reports an I/O error or damage: an implementation stops the node instead, and never runs
// the callback of a write that failed.
class Disk {
 public:
  enum class Sync : bool { kNo, kYes };

  virtual ~Disk() = default;

  // Queues `batch` behind every earlier one. `done`, if set, runs on any thread once new views show
  // the batch and, with Sync::kYes, once it and all earlier batches would survive a power cut.
  // Callbacks run in the order of the calls. A power cut loses only a suffix of the batches.
  virtual void Write(DiskBatch batch, Sync sync, Task done) = 0;

  // Runs `job` on a thread that may block.
  virtual void Offload(Task job) = 0;

  // The same for reading back a stream, which may go on for long and must hold up no other job.
  virtual void OffloadReplay(Task job) { Offload(std::move(job)); }

  // Making a view never blocks; reading it does, so do that in Offload() or before the loops start.
  virtual std::shared_ptr<const DiskView> View() = 0;

  // For how long the write in progress has been outstanding; zero if there is none.
  virtual Duration StalledFor() const = 0;
};

}  // namespace quorate::storage
