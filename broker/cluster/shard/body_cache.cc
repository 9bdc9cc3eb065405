#include "broker/cluster/shard/body_cache.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "storage/segments.h"

namespace quorate::cluster {
namespace {

constexpr size_t kMostBytes = size_t{8} << 20;
constexpr size_t kMostChunks = 64;
constexpr size_t kLargestSuccessor = size_t{1} << 20;
constexpr Duration kIdleLimit{5000};

const StoredMessage* FindIn(const std::vector<StoredMessage>& messages, uint64_t id) {
  if (id < messages.front().meta.id || id > messages.back().meta.id) return nullptr;
  const auto found = std::ranges::lower_bound(messages, id, {},
                                              [](const StoredMessage& at) { return at.meta.id; });
  return found->meta.id == id ? &*found : nullptr;
}

}  // namespace

SharedBytes BodyCache::Find(LaneId lane, uint64_t id) {
  for (auto chunk = chunks_.end(); chunk != chunks_.begin();) {
    --chunk;
    const StoredMessage* found = chunk->lane == lane ? FindIn(chunk->messages, id) : nullptr;
    if (found == nullptr) continue;
    SharedBytes record = found->record;
    chunk->is_spent = found == &chunk->messages.back();
    if (chunk->leads_on && !ahead_) ReadSuccessor(*chunk);
    // A queue is mostly read in order, so a chunk that has been read to its end goes first.
    if (chunk->is_spent) {
      std::rotate(chunks_.begin(), chunk, chunk + 1);
    } else {
      std::rotate(chunk, chunk + 1, chunks_.end());
    }
    return record;
  }
  return {};
}

bool BodyCache::Has(LaneId lane, uint64_t id) const {
  return std::ranges::any_of(chunks_, [&](const Chunk& chunk) {
    return chunk.lane == lane && FindIn(chunk.messages, id) != nullptr;
  });
}

void BodyCache::Load(LaneId lane, uint64_t id, size_t bytes, Task done) {
  if (!ahead_ || ahead_->lane != lane || ahead_->id != id)
    return Read(lane, id, bytes, std::move(done));
  // That read may have begun before the message was stored.
  ahead_->waiters.emplace_back([this, lane, id, bytes, then = std::move(done)]() mutable {
    Has(lane, id) ? then() : Read(lane, id, bytes, std::move(then));
  });
}

// With many lanes being read at once, it would only push out what the others still need.
void BodyCache::ReadSuccessor(Chunk& chunk) {
  chunk.leads_on = false;
  const uint64_t next = chunk.messages.back().meta.id + 1;
  const size_t bytes = std::min(2 * chunk.bytes, kLargestSuccessor);
  size_t needed_bytes = chunk.bytes + bytes;
  size_t needed_chunks = 0;
  for (const Chunk& other : chunks_) {
    needed_bytes += other.is_spent ? 0 : other.bytes;
    needed_chunks += other.is_spent ? 0 : 1;
  }
  if (needed_bytes > kMostBytes / 2 || needed_chunks > kMostChunks / 2 || Has(chunk.lane, next))
    return;
  ahead_ = {chunk.lane, next};
  Read(chunk.lane, next, bytes, [this] {
    std::vector<Task> waiters = std::move(ahead_->waiters);
    ahead_.reset();
    for (Task& waiter : waiters) waiter();
  });
}

void BodyCache::Read(LaneId lane, uint64_t id, size_t bytes, Task done) {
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
  added.leads_on = Has(lane, added.messages.front().meta.id - 1);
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
  ahead_.reset();
  lifetime_.Reset();
}

}  // namespace quorate::cluster
