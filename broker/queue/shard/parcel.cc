#include "broker/queue/shard/parcel.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/work.h"
#include "broker/queue/shard/queue_codec.h"
#include "proto/shard_state.pb.h"

namespace quorate::queue {
namespace {

// What a parcel's records take on from their destination.
struct Surroundings {
  QueueId id;
  Incarnation creator;
  int64_t time_shift = 0;
  // Silence is counted anew, so that in doubt nothing expires.
  int64_t served_time = 0;
};

template <typename Saved, typename Change>
std::optional<std::string> Rewrite(const std::string& value, Change change) {
  Saved saved;
  if (!saved.ParseFromString(value)) return std::nullopt;
  change(saved);
  return saved.SerializeAsString();
}

std::optional<std::string> Adapt(RecordKind kind, const std::string& value,
                                 const Surroundings& here) {
  const auto shift = [&](int64_t time) { return ShiftTime(time, here.time_shift); };
  switch (kind) {
    case RecordKind::kQueue:
      return Rewrite<proto::SavedQueue>(value, [&](proto::SavedQueue& saved) {
        saved.clear_transit();
        saved.clear_deleted();
        saved.set_creator(here.creator.value());
        saved.set_last_used(here.served_time);
        if (saved.reserves_resume_at() != 0)
          saved.set_reserves_resume_at(shift(saved.reserves_resume_at()));
        if (saved.has_stream()) {
          for (proto::SavedStream::Span& span : *saved.mutable_stream()->mutable_spans())
            span.set_time(shift(span.time()));
        }
        for (proto::SavedLane& lane : *saved.mutable_lanes()) {
          if (lane.has_head_deadline()) lane.set_head_deadline(shift(lane.head_deadline()));
        }
      });
    case RecordKind::kReturned:
    case RecordKind::kRetries:
    case RecordKind::kHeld:
      return Rewrite<proto::SavedMessages>(value, [&](proto::SavedMessages& saved) {
        for (int64_t& deadline : *saved.mutable_deadline()) deadline = shift(deadline);
        if (kind != RecordKind::kRetries) return;
        for (uint64_t& due : *saved.mutable_tag()) due = shift(static_cast<int64_t>(due));
      });
    case RecordKind::kDeduplication:
      return Rewrite<proto::SavedDeduplication>(value, [&](proto::SavedDeduplication& saved) {
        for (int64_t& time : *saved.mutable_seen_at()) time = shift(time);
      });
    case RecordKind::kForwardMark:
      return Rewrite<proto::SavedForwardMark>(
          value, [&](proto::SavedForwardMark& saved) { saved.set_used_at(here.served_time); });
    case RecordKind::kConsumer:
      return Rewrite<proto::SavedConsumer>(
          value, [&](proto::SavedConsumer& saved) { saved.set_queue(here.id.value()); });
    case RecordKind::kBookmarks:
    case RecordKind::kAnnotations:
      return value;
    default:
      return std::nullopt;
  }
}

// Null unless the parcel begins with a queue.
std::unique_ptr<Queue> DecodeQueue(const proto::QueueParcel& parcel, const Surroundings& here,
                                   QueueContext& context) {
  if (parcel.records().empty()) return nullptr;
  const auto value = Adapt(RecordKind::kQueue, parcel.records(0).value(), here);
  return value ? QueueCodec::Decode(here.id, *value, context) : nullptr;
}

// `state` has the queue of the first record.
bool RestoreTheRest(ShardState& state, const proto::QueueParcel& parcel, const Surroundings& here) {
  RecordKey previous{RecordKind::kQueue, here.id.value()};
  for (int i = 1; i < parcel.records_size(); ++i) {
    ChargeWork(std::chrono::microseconds(5));
    std::optional<RecordKey> key = RecordKey::Decode(parcel.records(i).key());
    if (!key) return false;
    if (!IsOwnedBySender(key->kind)) key->owner = here.id.value();
    const auto value = Adapt(key->kind, parcel.records(i).value(), here);
    if (!value || std::exchange(previous, *key) >= *key) return false;
    if (key->kind == RecordKind::kConsumer) {
      state.senders.FindOrAdd(SenderOf(*key));
      state.context.tracker.Touch({RecordKind::kSender, key->owner});
      ++state.unsaved_consumers;
    }
    if (!state.RestoreRecord(*key, *value)) return false;
    state.context.tracker.Touch(*key);
  }
  return true;
}

}  // namespace

std::vector<RecordKey> ListParcel(ShardState& state, const Queue& queue) {
  const ChangeTracker& tracker = state.RefreshTracker();
  const uint64_t id = queue.id().value();
  std::vector<RecordKey> keys;
  for (const RecordKind kind :
       {RecordKind::kQueue, RecordKind::kReturned, RecordKind::kRetries, RecordKind::kDeduplication,
        RecordKind::kForwardMark, RecordKind::kBookmarks, RecordKind::kAnnotations}) {
    tracker.List({kind, id}, {kind, id + 1}, keys);
  }
  for (const Consumer* consumer : queue.consumers().All()) {
    const uint64_t owner = KeyOwner(consumer->sender->id());
    const uint64_t part = consumer->id.value();
    keys.push_back({RecordKind::kConsumer, owner, part});
    tracker.List({RecordKind::kHeld, owner, part}, {RecordKind::kHeld, owner, part + 1}, keys);
  }
  std::ranges::sort(keys);
  return keys;
}

proto::QueueParcel PackParcel(ShardState& state, const Queue& queue) {
  proto::QueueParcel parcel;
  for (const RecordKey& key : ListParcel(state, queue)) {
    std::optional<std::string> value = state.EncodeRecord(key);
    CHECK(value.has_value());
    proto::QueueParcel::Record& record = *parcel.add_records();
    record.set_key(key.Encode());
    record.set_value(*std::move(value));
  }
  return parcel;
}

// It is tried in a shard of its own, since after the source has let go there is no way back.
bool FitsCopies(const proto::QueueParcel& parcel, const Queue& incoming) {
  const Surroundings here{.id = incoming.id()};
  ShardState trial;
  std::unique_ptr<Queue> decoded = DecodeQueue(parcel, here, trial.context);
  if (decoded == nullptr || decoded->config().has_stream() != incoming.config().has_stream())
    return false;
  const Queue& arrived = trial.queues.Add(std::move(decoded));
  return RestoreTheRest(trial, parcel, here) && incoming.HasCopiesFor(arrived);
}

Queue& UnpackParcel(ShardState& state, Queue& incoming) {
  const proto::SavedTransit& transit = *incoming.transit();
  const Surroundings here{incoming.id(), incoming.creator(), transit.time_shift(),
                          ToMilliseconds(state.context.served_time())};
  std::unique_ptr<Queue> decoded = DecodeQueue(transit.parcel(), here, state.context);
  Queue& arrived = *decoded;
  const std::unique_ptr<Queue> copy = state.queues.Replace(std::move(decoded));
  CHECK(RestoreTheRest(state, transit.parcel(), here));
  arrived.InheritMessages(*copy);
  return arrived;
}

}  // namespace quorate::queue
