#include "broker/queue/model/change_tracker.h"

#include <xxhash.h>

#include <algorithm>
#include <iterator>

#include "base/coding.h"

namespace quorate::queue {

std::optional<RecordKey> RecordKey::Decode(std::string_view bytes) {
  ByteReader reader(bytes);
  const RecordKey key{static_cast<RecordKind>(reader.Fixed<uint8_t>()), reader.Varint(),
                      reader.Varint(), reader.Varint()};
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return key;
}

std::string RecordKey::Encode() const {
  std::string bytes(1, static_cast<char>(kind));
  for (const uint64_t number : {owner, part, page}) PutVarint(bytes, number);
  return bytes;
}

void ChangeTracker::TouchPages(RecordKind kind, uint64_t owner, uint64_t part, IdRange items) {
  if (items.begin >= items.end) return;
  for (uint64_t page = items.begin / kPageSize; page <= (items.end - 1) / kPageSize; ++page) {
    Touch({kind, owner, part, page});
  }
}

void ChangeTracker::TouchAll(RecordKind kind, uint64_t owner) {
  for (auto it = hashes_.lower_bound({kind, owner});
       it != hashes_.end() && it->first.kind == kind && it->first.owner == owner; ++it) {
    Touch(it->first);
  }
}

void ChangeTracker::List(const RecordKey& first, const RecordKey& end,
                         std::vector<RecordKey>& keys) const {
  for (auto it = hashes_.lower_bound(first); it != hashes_.end() && it->first < end; ++it) {
    keys.push_back(it->first);
  }
}

void ChangeTracker::Refresh(Encoder encode) {
  // The order does not matter: the hash is a sum, and the changes are sorted.
  for (const RecordKey& key : touched_) {
    std::optional<std::string> value = encode(key);
    if (Update(key, value)) changes_[key] = std::move(value);
  }
  ForgetTouches();
}

bool ChangeTracker::RefreshSomePages(size_t most, Encoder encode) {
  if (!pages_) {
    pages_.emplace();
    std::ranges::copy_if(touched_, std::back_inserter(*pages_), [](const RecordKey& key) {
      return key.kind == RecordKind::kReturned || key.kind == RecordKind::kRetries ||
             key.kind == RecordKind::kHeld;
    });
    // The set's own order differs from run to run.
    if (pages_->size() > most) std::ranges::sort(*pages_);
  }
  if (pages_->size() <= most) return false;
  last_touched_ = {};
  for (; most > 0; --most, pages_->pop_back()) {
    const RecordKey& key = pages_->back();
    touched_.erase(key);
    std::optional<std::string> value = encode(key);
    if (Update(key, value)) changes_[key] = std::move(value);
  }
  return true;
}

void ChangeTracker::ForgetTouches() {
  pages_.reset();
  touched_.clear();
  last_touched_ = {};
}

std::vector<StateRecord> ChangeTracker::TakeChanges() {
  std::vector<StateRecord> records;
  records.reserve(changes_.size());
  for (auto& [key, value] : changes_) records.push_back({key.Encode(), std::move(value)});
  changes_.clear();
  return records;
}

void ChangeTracker::Restore(const RecordKey& key, std::string_view value) { Update(key, value); }

bool ChangeTracker::Update(const RecordKey& key, std::optional<std::string_view> value) {
  if (!value) {
    const auto known = hashes_.find(key);
    if (known == hashes_.end()) return false;
    hash_ -= known->second;
    hashes_.erase(known);
    return true;
  }
  const std::string name = key.Encode();
  const uint64_t hash =
      XXH3_64bits_withSeed(value->data(), value->size(), XXH3_64bits(name.data(), name.size()));
  const uint64_t previous = std::exchange(hashes_[key], hash);
  hash_ += hash - previous;
  return hash != previous;
}

}  // namespace quorate::queue
