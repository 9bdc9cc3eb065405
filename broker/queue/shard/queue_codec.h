#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "broker/queue/model/change_tracker.h"
#include "broker/queue/shard/queue.h"

namespace quorate::queue {

// Turns a queue into records and back.
class QueueCodec {
 public:
  // For the kinds that a queue owns, but for kForwardMark. Nothing if the record should not exist.
  static std::optional<std::string> Encode(const Queue& queue, const RecordKey& key);

  // From a kQueue record. Null if that is malformed.
  static std::unique_ptr<Queue> Decode(QueueId id, std::string_view value, QueueContext& context);
  // For the queue's other records, in order. Returns false if this one is malformed.
  static bool Restore(Queue& queue, const RecordKey& key, std::string_view value);
  // Lists it with its queue.
  static void RestoreConsumer(Consumer& consumer);
  // Gives it `message` as that delivery. Returns false if it cannot hold it.
  static bool RestoreHeld(Consumer& consumer, uint64_t number, const TakenMessage& message);

 private:
  static std::string EncodeQueue(const Queue& queue);
};

template <typename Saved>
bool ParseRecord(std::string_view value, Saved& saved) {
  return saved.ParseFromArray(value.data(), static_cast<int>(value.size()));
}

// Encodes what `fill` puts into a `Saved`. An empty page is not saved.
template <typename Saved, typename Fill>
std::optional<std::string> EncodePage(Fill fill) {
  Saved saved;
  fill(saved);
  std::string value = saved.SerializeAsString();
  if (value.empty()) return std::nullopt;
  return value;
}

}  // namespace quorate::queue
