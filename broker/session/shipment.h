#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "broker/message/receipt.h"
#include "broker/message/record.h"

namespace quorate::session {

// One copy of routed messages that go to their shards one shard at a time: a large message, or
// those of a transaction.
class Shipment {
 public:
  using Visitor = absl::FunctionRef<void(uint64_t tag, const message::Record&,
                                         std::span<const QueueRef>, const message::Receipt&)>;

  // About what a message adds to the batch of each of its shards.
  static size_t BytesOf(const message::Record& record) {
    return record.properties.size() + record.mqtt.size() + record.body.size();
  }
  // `queues` is in order.
  static uint32_t CountShards(std::span<const QueueRef> queues);

  // `queues` is in order.
  void Add(uint64_t tag, const message::Record& record, std::span<const QueueRef> queues,
           const message::Receipt& receipt);

  size_t held_bytes() const { return records_.size(); }
  bool empty() const { return bytes_by_shard_.empty(); }
  // Of the next shard, of which there must be one.
  size_t next_bytes() const { return bytes_by_shard_.begin()->second; }
  // Visits that shard's messages, each with its queues there, and is then done with the shard.
  void TakeNext(Visitor visit);

 private:
  struct Message {
    uint64_t tag = 0;
    size_t queue_count = 0;
    message::Receipt receipt;
  };

  // The records and the queues of `messages_` lie end to end.
  std::vector<Message> messages_;
  std::string records_;
  std::vector<QueueRef> queues_;
  absl::btree_map<GroupId, size_t> bytes_by_shard_;
};

}  // namespace quorate::session
