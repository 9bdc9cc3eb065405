#include "broker/queue/registry/retained_table.h"

#include <algorithm>

#include "base/coding.h"
#include "base/work.h"
#include "broker/message/mqtt_topics.h"
#include "broker/message/record.h"

namespace quorate::queue {

namespace {

// With its places here, and among the shard's records.
size_t RetainedCost(std::string_view topic, std::string_view record) {
  return record.empty() ? 0 : topic.size() + record.size() + 256;
}

}  // namespace

bool RetainedTable::Fits(std::string_view topic, std::string_view record, uint64_t limit) const {
  const auto found = by_topic_.find(topic);
  const size_t before = found == by_topic_.end() ? 0 : RetainedCost(topic, found->second.record);
  const size_t after = RetainedCost(topic, record);
  return after <= before || HasRoomToGrow(bytes_, shard_bytes_, after - before, limit);
}

void RetainedTable::Put(std::string_view topic, std::string_view record, uint64_t version,
                        WallTime now) {
  if (const auto found = by_topic_.find(topic); found != by_topic_.end()) Remove(found);
  if (record.empty()) return;
  ByteReader reader(record);
  const std::optional<Duration> ttl = message::ReadRecord(reader).ttl;
  Add(topic, {std::string(record), version, ttl ? After(now, ttl->count()) : kNever});
  tracker_.Touch({RecordKind::kRetained, queue_.value(), 0, version});
}

void RetainedTable::Search(const proto::RegistryCommand::Search& search, WallTime now,
                           SearchBudget& budget, proto::RegistryReply& reply) const {
  // So that one large search starves no small one, and leaves some of the budget.
  constexpr int64_t kFreeSteps = 8;
  constexpr size_t kFreeBytes = 2 << 10;
  constexpr size_t kPageBytes = 256 << 10;

  const std::string_view start = message::FixedStartOf(search.filter());
  const bool is_one_topic = start.size() == search.filter().size();
  auto place = by_topic_.lower_bound(std::max<std::string_view>(start, search.from()));
  size_t bytes = 0;
  for (int64_t steps = 0; place != by_topic_.end() && place->first.starts_with(start);
       ++place, ++steps, --budget.steps) {
    const auto& [topic, message] = *place;
    if (is_one_topic && topic != start) return;
    ChargeWork(std::chrono::nanoseconds(100));
    const bool is_wanted = message.deadline > now && message::FilterMatches(search.filter(), topic);
    const size_t size = is_wanted ? message.record.size() : 0;
    if ((steps >= kFreeSteps && budget.steps <= 0) || bytes >= kPageBytes ||
        (bytes + size > kFreeBytes && budget.bytes <= 0))
      return reply.set_next(topic);
    if (!is_wanted) continue;
    proto::RetainedMessage& found = *reply.add_found();
    found.set_record(message.record);
    found.set_version(message.version);
    if (message.deadline != kNever) found.set_expiry_ms((message.deadline - now).count());
    bytes += size;
    budget.bytes -= static_cast<int64_t>(size);
  }
}

WallTime RetainedTable::Expire(WallTime now, uint64_t& budget) {
  constexpr uint64_t kCost = 8;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now && budget > 0) {
    budget -= std::min(budget, kCost);
    Remove(by_version_.at(deadlines_.begin()->second));
  }
  return deadlines_.empty() ? kNever : deadlines_.begin()->first;
}

void RetainedTable::Clear() {
  while (!by_topic_.empty()) Remove(by_topic_.begin());
}

std::optional<std::string> RetainedTable::Save(uint64_t version) const {
  const auto found = by_version_.find(version);
  if (found == by_version_.end()) return std::nullopt;
  const auto& [topic, message] = *found->second;
  proto::RetainedMessage saved;
  saved.set_topic(topic);
  saved.set_record(message.record);
  if (message.deadline != kNever) saved.set_expiry_ms(ToMilliseconds(message.deadline));
  return saved.SerializeAsString();
}

bool RetainedTable::Restore(uint64_t version, const proto::RetainedMessage& saved) {
  if (saved.record().empty() || by_topic_.contains(saved.topic()) || by_version_.contains(version))
    return false;
  Add(saved.topic(), {saved.record(), version,
                      saved.has_expiry_ms() ? FromMilliseconds(saved.expiry_ms()) : kNever});
  return true;
}

void RetainedTable::Add(std::string_view topic, Message message) {
  const size_t cost = RetainedCost(topic, message.record);
  bytes_ += cost;
  shard_bytes_ += cost;
  const uint64_t version = message.version;
  if (message.deadline != kNever) deadlines_.emplace(message.deadline, version);
  by_version_[version] = by_topic_.emplace(topic, std::move(message)).first;
}

void RetainedTable::Remove(ByTopic::iterator place) {
  const Message& message = place->second;
  const size_t cost = RetainedCost(place->first, message.record);
  bytes_ -= cost;
  shard_bytes_ -= cost;
  tracker_.Touch({RecordKind::kRetained, queue_.value(), 0, message.version});
  deadlines_.erase({message.deadline, message.version});
  by_version_.erase(message.version);
  by_topic_.erase(place);
}

}  // namespace quorate::queue
