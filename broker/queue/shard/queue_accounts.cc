// What a queue costs: the messages that it tracks in memory, and the bytes that it stores.

#include "broker/queue/shard/queue.h"

namespace quorate::queue {

void Queue::Recount() {
  const uint64_t tracked = CountTracked();
  context_.tracked += tracked - std::exchange(tracked_, tracked);
  const uint64_t aside = CountAside();
  aside_.Settle(aside);
  envelopes_.Settle(ReadyLength().messages + held_.messages + kept_.messages + aside);
}

uint64_t Queue::CountTracked() const {
  return held_.messages + ReservedLength().messages + requeued_ +
         (retries_ ? retries_->size() : 0) + (outbox_ ? outbox_->run_count() : 0);
}

uint64_t Queue::CountAside() const {
  return outbox_size() + (retries_ ? retries_->size() : 0) + (delays_ ? delays_->size() : 0);
}

uint64_t Queue::StoredBytes() const {
  if (stream_) return stream_->bytes();
  return ReadyLength().body_bytes + held_.body_bytes + kept_.body_bytes + aside_.bytes() +
         envelopes_.bytes() + (registry_ ? registry_->bytes() : 0);
}

bool Queue::MayDeliverNew() const {
  const uint64_t own = CountTracked();
  return own < kFewTracked || context_.tracked - tracked_ + own < kMostTracked ||
         context_.version < kBoundedVersion;
}

bool Queue::MayKillNew() const {
  return !config_->dead_letters() || outbox_ == nullptr || outbox_->run_count() < kFewTracked ||
         MayDeliverNew();
}

void Queue::CountArrival(const message::Record& record, size_t encoded_size) {
  if (context_.version >= kBoundedVersion) envelopes_.Add(encoded_size - record.body.size());
}

void Queue::CountSetAside(uint64_t body_bytes, uint64_t messages) {
  if (context_.version >= kBoundedVersion) aside_.Add(body_bytes, messages);
}

}  // namespace quorate::queue
