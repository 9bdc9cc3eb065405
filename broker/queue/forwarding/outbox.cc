#include "broker/queue/forwarding/outbox.h"

#include <algorithm>
#include <chrono>

#include "base/log.h"
#include "broker/queue/model/shard_types.h"

namespace quorate::queue {
namespace {

bool IsReturnable(message::OutboxReason reason) {
  return reason == message::OutboxReason::kReplayed || reason == message::OutboxReason::kKept ||
         reason == message::OutboxReason::kMoved;
}

}  // namespace

void Outbox::Add(uint32_t lane, IdRange ids, uint64_t body_bytes, message::OutboxReason reason,
                 WallTime now, std::string_view destination) {
  CHECK(ids.begin < ids.end);
  // AMQP's timestamps are in seconds, and a coarser time makes longer runs.
  const WallTime time = std::chrono::floor<std::chrono::seconds>(now);
  std::shared_ptr<const std::string> shared = Share(destination);
  if (runs_.empty() || runs_.back().destination != shared || runs_.back().lane != lane ||
      runs_.back().id + runs_.back().count != ids.begin || runs_.back().reason != reason ||
      runs_.back().time != time) {
    runs_.push_back({.number = next_number_,
                     .id = ids.begin,
                     .time = time,
                     .lane = lane,
                     .reason = reason,
                     .destination = std::move(shared)});
  }
  const uint64_t count = ids.end - ids.begin;
  runs_.back().count += count;
  runs_.back().body_bytes += body_bytes;
  next_number_ += count;
  body_bytes_ += body_bytes;
  if (IsReturnable(reason)) returnable_ += count;
  Touch(runs_.back());
}

void Outbox::Trim(uint64_t through, absl::FunctionRef<void(uint32_t lane, IdRange ids)> release) {
  while (!runs_.empty() && runs_.front().number <= through) {
    Run& run = runs_.front();
    const uint64_t count = std::min(run.count, through - run.number + 1);
    CHECK(!IsReturnable(run.reason) || returnable_ >= count);
    release(run.lane, {run.id, run.id + count});
    Touch(run);
    const uint64_t bytes = count == run.count ? run.body_bytes : run.body_bytes / run.count * count;
    run.body_bytes -= bytes;
    body_bytes_ -= bytes;
    if (IsReturnable(run.reason)) returnable_ -= count;
    run.number += count;
    run.id += count;
    run.count -= count;
    if (run.count == 0) {
      runs_.pop_front();
    } else {
      Touch(run);
    }
  }
  CHECK(!runs_.empty() || (body_bytes_ == 0 && returnable_ == 0));
  if (runs_.empty()) runs_.clear();
}

uint64_t Outbox::LastEnteredBy(WallTime time) const {
  const Run* later =
      std::ranges::find_if(runs_, [time](const Run& run) { return run.time > time; });
  return (later == runs_.end() ? next_number_ : later->number) - 1;
}

uint64_t Outbox::LastBeforeMoved() const {
  const Run* moved = std::ranges::find_if(runs_, [](const Run& run) {
    return run.reason == message::OutboxReason::kReplayed ||
           run.reason == message::OutboxReason::kMoved;
  });
  return (moved == runs_.end() ? next_number_ : moved->number) - 1;
}

std::vector<OutboxMessage> Outbox::Read(uint64_t from, size_t limit) const {
  std::vector<OutboxMessage> messages;
  for (const Run* run = Find(from); run != runs_.end() && messages.size() < limit; ++run) {
    for (uint64_t i = std::max(from, run->number) - run->number;
         i < run->count && messages.size() < limit; ++i) {
      messages.push_back({.number = run->number + i,
                          .reason = run->reason,
                          .time = run->time,
                          .lane = {queue_, run->lane},
                          .id = run->id + i,
                          .destination = run->destination});
    }
  }
  return messages;
}

void Outbox::Save(uint64_t page, proto::SavedOutbox& saved) const {
  const IdRange numbers = PageRange(page);
  for (const Run* run = Find(numbers.begin); run != runs_.end() && run->number < numbers.end;
       ++run) {
    if (run->number < numbers.begin) continue;
    // Restore() would refuse it, and blame the disk.
    CHECK(run->count > 0 && run->number + run->count <= next_number_);
    proto::SavedOutbox::Run& out = *saved.add_runs();
    out.set_number(run->number);
    out.set_count(run->count);
    out.set_lane(run->lane);
    out.set_id(run->id);
    out.set_reason(static_cast<uint32_t>(run->reason));
    out.set_time(ToMilliseconds(run->time));
    out.set_body_bytes(run->body_bytes);
    if (run->destination != nullptr) out.set_destination(*run->destination);
  }
}

bool Outbox::Restore(const proto::SavedOutbox& saved,
                     absl::FunctionRef<bool(uint32_t lane, IdRange ids)> revive) {
  for (const proto::SavedOutbox::Run& run : saved.runs()) {
    const bool follows = runs_.empty() || runs_.back().number + runs_.back().count == run.number();
    if (!follows || run.number() + run.count() > next_number_ ||
        run.reason() > static_cast<uint32_t>(message::OutboxReason::kMoved) ||
        !revive(run.lane(), {run.id(), run.id() + run.count()})) {
      return false;
    }
    runs_.push_back({.number = run.number(),
                     .count = run.count(),
                     .id = run.id(),
                     .body_bytes = run.body_bytes(),
                     .time = FromMilliseconds(run.time()),
                     .lane = run.lane(),
                     .reason = static_cast<message::OutboxReason>(run.reason()),
                     .destination = Share(run.destination())});
    body_bytes_ += run.body_bytes();
    if (IsReturnable(runs_.back().reason)) returnable_ += run.count();
  }
  return true;
}

std::shared_ptr<const std::string> Outbox::Share(std::string_view destination) const {
  if (destination.empty()) return nullptr;
  const bool repeats = !runs_.empty() && runs_.back().destination != nullptr &&
                       *runs_.back().destination == destination;
  return repeats ? runs_.back().destination : std::make_shared<const std::string>(destination);
}

const Outbox::Run* Outbox::Find(uint64_t number) const {
  return std::partition_point(runs_.begin(), runs_.end(), [number](const Run& run) {
    return run.number + run.count <= number;
  });
}

void Outbox::Touch(const Run& run) {
  tracker_.Touch({RecordKind::kOutbox, queue_.value(), 0, run.number / kPageSize});
}

}  // namespace quorate::queue
