#include "broker/cluster/body_cache.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr size_t kMostBytes = size_t{8} << 20;
constexpr size_t kMostChunks = 64;
constexpr size_t kLargestLoad = size_t{1} << 20;
constexpr Duration kIdleLimit{5000};

}  // namespace

SharedBytes BodyCache::Find(LaneId lane, uint64_t id) {
  for (auto chunk = chunks_.end(); chunk != chunks_.begin();) {
    --chunk;
    if (chunk->lane != lane) continue;
    const auto found = std::ranges::lower_bound(chunk->messages, id, {},
                                                [](const StoredMessage& at) { return at.meta.id; });
    if (found == chunk->messages.end() || found->meta.id != id) continue;
    SharedBytes record = found->record;
    // A queue is mostly read in order, so a chunk that has been read to its end goes first.
    if (found + 1 == chunk->messages.end()) {
      std::rotate(chunks_.begin(), chunk, chunk + 1);
    } else {
      std::rotate(chunk, chunk + 1, chunks_.end());
    }
    return record;
  }
  return {};
}

void BodyCache::Load(LaneId lane, uint64_t id, size_t bytes, Task done) {
  context_.Read(
      lifetime_,
      [shard = shard_, lane, id, bytes](const storage::DiskView& view) {
        return storage::ReadMessages(view, shard, lane, {id, std::numeric_limits<uint64_t>::max()},
                                     std::clamp<size_t>(bytes, 1, kLargestLoad));
      },
      [this, lane,
       then = std::move(done)](absl::StatusOr<std::vector<StoredMessage>> messages) mutable {
        if (!messages.ok()) {
          context_.FailStorage(shard_, messages.status());
          return;
        }
        if (!messages->empty()) Insert(lane, *std::move(messages));
        then();
      });
}

void BodyCache::Insert(LaneId lane, std::vector<StoredMessage> messages) {
  Chunk added{lane, std::move(messages)};
  for (const StoredMessage& message : added.messages) {
    added.bytes += message.record.size() + sizeof message;
  }
  size_t total = added.bytes;
  for (const Chunk& chunk : chunks_) total += chunk.bytes;
  while (!chunks_.empty() && (total > kMostBytes || chunks_.size() >= kMostChunks)) {
    total -= chunks_.front().bytes;
    chunks_.erase(chunks_.begin());
  }
  chunks_.push_back(std::move(added));
  last_load_ = context_.loop.Now();
}

void BodyCache::Tick() {
  if (!chunks_.empty() && context_.loop.Now() - last_load_ > kIdleLimit) chunks_.clear();
}

void BodyCache::Clear() {
  chunks_.clear();
  lifetime_.Reset();
}

}  // namespace quorate::cluster
