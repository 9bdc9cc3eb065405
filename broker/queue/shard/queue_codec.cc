#include "broker/queue/shard/queue_codec.h"

#include <utility>

#include "base/log.h"

namespace quorate::queue {
namespace {

proto::Bookmark::Kind BookmarkKindOf(const RecordKey& key) {
  return key.part == 0 ? proto::Bookmark::OFFSET : proto::Bookmark::SEQUENCE;
}

bool HasGiven(const Registry* registry, const RecordKey& key) {
  return registry != nullptr && key.part == 0 && key.page <= registry->last_number();
}

bool Revive(Queue& queue, uint32_t lane_number, IdRange ids) {
  Lane* lane = queue.FindLane(lane_number);
  return lane != nullptr && lane->Revive(ids);
}

}  // namespace

std::optional<std::string> QueueCodec::Encode(const Queue& queue, const RecordKey& key) {
  const auto lane = static_cast<uint32_t>(key.part);
  switch (key.kind) {
    case RecordKind::kReturned:
      return EncodePage<proto::SavedMessages>([&](auto& saved) {
        if (const Lane* found = queue.FindLane(lane)) found->SaveReturned(key.page, saved);
      });
    case RecordKind::kRetries:
      return EncodePage<proto::SavedMessages>([&](auto& saved) {
        if (queue.retries_) queue.retries_->Save(lane, key.page, saved);
      });
    case RecordKind::kDelays:
      return EncodePage<proto::SavedDelays>([&](auto& saved) {
        if (queue.delays_) queue.delays_->Save(key.page, saved);
      });
    case RecordKind::kOutbox:
      return EncodePage<proto::SavedOutbox>([&](auto& saved) {
        if (queue.outbox_) queue.outbox_->Save(key.page, saved);
      });
    case RecordKind::kDeduplication:
      return EncodePage<proto::SavedDeduplication>([&](auto& saved) {
        if (queue.deduplicator_) queue.deduplicator_->Save(key.page, saved);
      });
    case RecordKind::kBookmarks:
      return EncodePage<proto::SavedBookmarks>([&](auto& saved) {
        if (queue.stream_) queue.stream_->bookmarks(BookmarkKindOf(key)).Save(key.page, saved);
      });
    case RecordKind::kAnnotations: {
      const std::string_view annotations = queue.AnnotationsOf(lane, key.page);
      return annotations.empty() ? std::nullopt : std::optional<std::string>(annotations);
    }
    case RecordKind::kSession:
      return queue.registry_ ? queue.registry_->sessions().Save(key.page) : std::nullopt;
    case RecordKind::kRetained:
      return queue.registry_ ? queue.registry_->retained().Save(key.page) : std::nullopt;
    default:
      return EncodeQueue(queue);
  }
}

std::string QueueCodec::EncodeQueue(const Queue& queue) {
  proto::SavedQueue saved;
  *saved.mutable_config() = *queue.config_;
  saved.set_creator(queue.creator_.value());
  saved.set_deleted(queue.deleted_);
  saved.set_last_used(ToMilliseconds(queue.last_used_));
  saved.set_wakeup(ToMilliseconds(queue.wakeup_));
  saved.set_ready_body_bytes(queue.ready_.body_bytes);
  saved.set_overdue(queue.overdue_);
  saved.set_kept(queue.kept_.messages);
  saved.set_kept_body_bytes(queue.kept_.body_bytes);
  saved.set_envelope_bytes(queue.envelopes_.bytes());
  saved.set_aside_body_bytes(queue.aside_.bytes());
  saved.set_published(queue.counters_.published);
  saved.set_delivered(queue.counters_.delivered);
  saved.set_fetched(queue.counters_.fetched);
  saved.set_redelivered(queue.counters_.redelivered);
  saved.set_acknowledged(queue.counters_.acknowledged);
  uint64_t ready = 0;
  uint64_t requeued = 0;
  for (const Lane& lane : queue.lanes_) {
    lane.Save(*saved.add_lanes());
    ready += lane.ready();
    requeued += lane.returned().size();
  }
  // A replica that loads this counts them anew, and must come to the same.
  CHECK(ready == queue.ready_.messages && requeued == queue.requeued_);
  if (queue.outbox_) saved.set_next_outbox_number(queue.outbox_->next_number());
  if (queue.reserves_) saved.set_reserves_resume_at(ToMilliseconds(queue.reserves_->resume_at()));
  if (queue.transit_) *saved.mutable_transit() = *queue.transit_;
  if (queue.stream_ && !queue.IsAt(proto::SavedTransit::INCOMING))
    queue.stream_->Save(*saved.mutable_stream());
  if (queue.registry_) saved.set_registry_number(queue.registry_->last_number());
  queue.consumers_.Save(saved);
  return saved.SerializeAsString();
}

std::unique_ptr<Queue> QueueCodec::Decode(QueueId id, std::string_view value,
                                          QueueContext& context) {
  proto::SavedQueue saved;
  if (!ParseRecord(value, saved)) return nullptr;
  auto queue = std::make_unique<Queue>(id, std::move(*saved.mutable_config()),
                                       Incarnation(saved.creator()), context);
  queue->deleted_ = saved.deleted();
  queue->last_used_ = FromMilliseconds(saved.last_used());
  queue->wakeup_ = FromMilliseconds(saved.wakeup());
  queue->ready_.body_bytes = saved.ready_body_bytes();
  queue->overdue_ = saved.overdue();
  queue->envelopes_ = ByteEstimate(saved.envelope_bytes());
  queue->aside_ = ByteEstimate(saved.aside_body_bytes());
  queue->counters_ = {.published = saved.published(),
                      .delivered = saved.delivered(),
                      .fetched = saved.fetched(),
                      .redelivered = saved.redelivered(),
                      .acknowledged = saved.acknowledged()};
  if (saved.has_transit()) queue->EnterStage(saved.transit().stage()).Swap(saved.mutable_transit());
  const bool is_incoming = queue->IsAt(proto::SavedTransit::INCOMING);
  queue->lanes_.clear();
  for (const proto::SavedLane& saved_lane : saved.lanes()) {
    if (queue->FindLane(saved_lane.number()) != nullptr) return nullptr;
    Lane& lane = queue->FindOrAddLane(saved_lane.number());
    if (!lane.Restore(saved_lane)) return nullptr;
    if (is_incoming && lane.head() > 1) lane.Revive({1, lane.head()});
    queue->ready_.messages += lane.ready();
  }
  if (queue->stream_) {
    Lane* lane = queue->FindLane(0);
    if (lane == nullptr || queue->lanes_.size() != 1 || lane->ready() > 0) return nullptr;
    // The rest of a stream that is arriving comes with its parcel.
    if (!is_incoming && !queue->stream_->Restore(saved.stream(), *lane)) return nullptr;
  }
  queue->kept_ = {saved.kept(), saved.kept_body_bytes()};
  if (saved.kept() > 0 && !Revive(*queue, Queue::kKeptLane, queue->kept_ids())) return nullptr;
  if (saved.next_outbox_number() != 0) {
    queue->outbox_ = std::make_unique<Outbox>(id, context.tracker, saved.next_outbox_number());
  }
  if (saved.reserves_resume_at() != 0) {
    queue->reserves().PauseUntil(FromMilliseconds(saved.reserves_resume_at()));
  }
  if (queue->registry_) queue->registry_->set_last_number(saved.registry_number());
  queue->consumers_.Restore(saved);
  return queue;
}

bool QueueCodec::Restore(Queue& queue, const RecordKey& key, std::string_view value) {
  switch (key.kind) {
    case RecordKind::kReturned:
    case RecordKind::kRetries: {
      proto::SavedMessages saved;
      return ParseRecord(value, saved) &&
             RestoreMessages(saved, [&](uint64_t due, const TakenMessage& message) {
               if (!Revive(queue, message.lane, message.ids())) return false;
               if (key.kind == RecordKind::kRetries) {
                 queue.retries().Add(message, FromMilliseconds(static_cast<int64_t>(due)));
               } else {
                 queue.FindLane(message.lane)->GiveBack(message);
                 ++queue.ready_.messages;
                 ++queue.requeued_;
               }
               return true;
             });
    }
    case RecordKind::kDelays: {
      proto::SavedDelays saved;
      return ParseRecord(value, saved) && queue.delays().Restore(key.page, saved, [&](uint64_t id) {
        return Revive(queue, 0, {id, id + 1});
      });
    }
    case RecordKind::kOutbox: {
      proto::SavedOutbox saved;
      return ParseRecord(value, saved) &&
             queue.outbox().Restore(
                 saved, [&](uint32_t lane, IdRange ids) { return Revive(queue, lane, ids); });
    }
    case RecordKind::kDeduplication: {
      proto::SavedDeduplication saved;
      return queue.deduplicator_ && ParseRecord(value, saved) &&
             queue.deduplicator_->Restore(saved);
    }
    case RecordKind::kBookmarks: {
      proto::SavedBookmarks saved;
      return queue.stream_ && key.part <= 1 && ParseRecord(value, saved) &&
             queue.stream_->bookmarks(BookmarkKindOf(key)).Restore(key.page, saved);
    }
    case RecordKind::kAnnotations:
      return key.part <= UINT8_MAX &&
             queue.annotations().Restore(static_cast<uint32_t>(key.part), key.page, value);
    case RecordKind::kSession: {
      proto::SavedSession saved;
      return HasGiven(queue.registry(), key) && ParseRecord(value, saved) &&
             queue.registry_->sessions().Restore(key.page, saved);
    }
    case RecordKind::kRetained: {
      proto::RetainedMessage saved;
      return HasGiven(queue.registry(), key) && ParseRecord(value, saved) &&
             queue.registry_->retained().Restore(key.page, saved);
    }
    default:
      return false;
  }
}

void QueueCodec::RestoreConsumer(Consumer& consumer) {
  consumer.queue->consumers_.Restore(consumer);
  if (consumer.reserve.wanted > 0) consumer.queue->reserves().Restore(consumer);
}

bool QueueCodec::RestoreHeld(Consumer& consumer, uint64_t number, const TakenMessage& message) {
  Queue& queue = *consumer.queue;
  consumer.held.Add(number, message);
  if (consumer.reserve.first != 0 && number >= consumer.reserve.first) {
    queue.reserves().Restore(consumer, message);
  } else {
    ++queue.held_.messages;
    queue.held_.body_bytes += message.meta.body_size;
  }
  return Revive(queue, message.lane, message.ids());
}

}  // namespace quorate::queue
