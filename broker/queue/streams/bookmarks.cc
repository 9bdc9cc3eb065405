#include "broker/queue/streams/bookmarks.h"

#include <xxhash.h>

namespace quorate::queue {

Bookmarks::Key Bookmarks::KeyOf(std::string_view name) {
  constexpr uint64_t kPages = 128;
  return {XXH3_64bits(name.data(), name.size()) % kPages, std::string(name)};
}

std::optional<uint64_t> Bookmarks::Find(std::string_view name) const {
  const auto found = marks_.find(KeyOf(name));
  return found == marks_.end() ? std::nullopt : std::optional(found->second.value);
}

void Bookmarks::Set(std::string_view name, uint64_t value) {
  const uint64_t use = by_use_.empty() ? 1 : by_use_.rbegin()->first + 1;
  const auto [place, is_new] = marks_.try_emplace(KeyOf(name));
  if (!is_new) by_use_.erase(place->second.use);
  place->second = {value, use};
  by_use_[use] = &place->first;
  Touch(place->first);
  if (!is_new) return;

  if (size() <= (shard_count_ < kMostBookmarksOfShard ? kMostBookmarks : kFewBookmarks)) {
    ++shard_count_;
    return;
  }
  const auto oldest = marks_.find(*by_use_.extract(by_use_.begin()).mapped());
  Touch(oldest->first);
  marks_.erase(oldest);
}

void Bookmarks::Clear() {
  for (const auto& [key, mark] : marks_) Touch(key);
  shard_count_ -= size();
  by_use_.clear();
  marks_.clear();
}

void Bookmarks::List(google::protobuf::RepeatedPtrField<proto::Bookmark>& list) const {
  for (const auto& [use, key] : by_use_) {
    proto::Bookmark& listed = *list.Add();
    listed.set_kind(kind_);
    listed.set_name(key->second);
    listed.set_value(marks_.at(*key).value);
  }
}

void Bookmarks::Save(uint64_t page, proto::SavedBookmarks& saved) const {
  for (auto it = marks_.lower_bound({page, ""}); it != marks_.end() && it->first.first == page;
       ++it) {
    saved.add_name(it->first.second);
    saved.add_value(it->second.value);
    saved.add_use(it->second.use);
  }
}

bool Bookmarks::Restore(uint64_t page, const proto::SavedBookmarks& saved) {
  if (saved.value_size() != saved.name_size() || saved.use_size() != saved.name_size())
    return false;
  for (int i = 0; i < saved.name_size(); ++i) {
    const auto [place, is_new] =
        marks_.try_emplace(KeyOf(saved.name(i)), Mark{saved.value(i), saved.use(i)});
    if (!is_new || place->first.first != page ||
        !by_use_.emplace(saved.use(i), &place->first).second)
      return false;
    ++shard_count_;
  }
  return true;
}

}  // namespace quorate::queue
