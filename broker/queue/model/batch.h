#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "broker/message/record.h"
#include "proto/shard.pb.h"

// The encoding of a batch, which proto/shard.proto describes.

namespace quorate::queue {

// No queue has this id. As the source of a ForwardMark, it stands for a link.
inline constexpr QueueId kLinkSource{uint64_t{1} << 63};

// Marks a message as coming from another queue's outbox.
struct ForwardMark {
  QueueRef source;
  uint64_t number = 0;
  // The source is done with every number below this one.
  uint64_t floor = 0;
  // It found no target, and goes back to its source.
  bool returns = false;
  // A target that has been deleted refuses it.
  bool needs_targets = false;
};

// Collects commands and messages in the order in which they are to be applied.
class BatchBuilder {
 public:
  bool empty() const { return header_.commands().empty(); }
  // Roughly what Finish() would return.
  size_t size() const { return command_bytes_ + message_bytes_; }
  // The position that the next message will have in ShardEvent::Applied::refused.
  uint32_t message_count() const { return message_count_; }

  // Any command but Publish and Forward.
  void AddCommand(proto::ShardCommand command);

  // These return the bytes that the message takes. `targets` has no duplicates.
  size_t AddMessage(std::span<const QueueId> targets, const message::Record& record);
  // Consecutive messages with the same `commit`, which is not zero, are one transaction.
  size_t AddCommitted(std::span<const QueueId> targets, const message::Record& record,
                      uint64_t commit);
  size_t AddForwarded(std::span<const QueueId> targets, const message::Record& record,
                      const ForwardMark& mark);

  // For `count` deliveries from `number` on.
  void AddSettle(ConsumerId consumer, uint64_t number, proto::ShardCommand::Settle::Outcome outcome,
                 uint64_t count = 1);

  // Leaves the builder empty. An empty `origin` makes a batch outside any sender.
  SharedBytes Finish(const proto::BatchOrigin& origin);

 private:
  proto::ShardCommand* LastCommand();
  proto::ShardCommand& NewCommand();
  size_t AppendMessage(std::span<const QueueId> targets, const message::Record& record);

  proto::ShardBatch header_;
  // Room for the header, then the messages, so that Finish() seldom has to move them.
  std::string buffer_;
  size_t command_bytes_ = 0;
  size_t message_bytes_ = 0;
  size_t previous_message_bytes_ = 0;
  uint32_t message_count_ = 0;
  uint64_t last_commit_ = 0;
};

// A batch outside any sender, with one command.
SharedBytes BatchOf(proto::ShardCommand command);

// Reads no more of `batch` than its origin.
absl::StatusOr<proto::BatchOrigin> ReadOrigin(std::string_view batch);

// A batch that is well formed throughout. It views the bytes that it was decoded from.
struct DecodedBatch {
  struct BatchMessage {
    // The record's encoding.
    std::string_view record;
    // Its queues are `targets` from the previous message's end to this one.
    uint32_t targets_end = 0;
    uint32_t body_size = 0;
  };

  proto::ShardBatch header;
  std::vector<BatchMessage> messages;
  std::vector<QueueId> targets;
};

// Refuses a malformed batch, and one with a command that this version does not know.
absl::StatusOr<DecodedBatch> DecodeBatch(std::string_view batch);

}  // namespace quorate::queue
