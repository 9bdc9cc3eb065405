#include "broker/queue/model/batch.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/coding.h"
#include "base/log.h"

namespace quorate::queue {
namespace {

using Command = proto::ShardCommand;

constexpr size_t kHeaderRoom = 256;
constexpr size_t kMostReserved = 1 << 20;
// How many trailing Settle commands are searched for one that an acknowledgement can join.
constexpr int kSettleSearch = 32;
// Estimates, for size().
constexpr size_t kCommandBytes = 12;
constexpr size_t kNumberBytes = 4;
// The first byte of a ShardBatch that has an origin: field 1, length-delimited.
constexpr uint8_t kOriginTag = 0x0a;

absl::Status Malformed(std::string_view why) {
  return absl::InvalidArgumentError(Text("malformed batch: ", why));
}

absl::Status CheckOrigin(const proto::BatchOrigin& origin) {
  if (origin.loop() >= kMaxLoops || origin.incarnation() >= kLocalShardBit / kMaxLoops) {
    return Malformed("its stream is out of range");
  }
  return absl::OkStatus();
}

bool IsUnderstood(const Command& command) {
  switch (command.kind_case()) {
    case Command::KIND_NOT_SET:
      return false;
    case Command::kSettle:
      return Command::Settle::Outcome_IsValid(command.settle().outcome()) &&
             command.settle().ranges_size() % 2 == 0;
    default:
      return true;
  }
}

void ReadMessage(ByteReader& reader, DecodedBatch& batch) {
  for (uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
    batch.targets.emplace_back(reader.Varint());
  }
  const std::string_view start = reader.rest();
  const message::Record record = message::ReadRecord(reader);
  batch.messages.push_back({.record = start.substr(0, start.size() - reader.rest().size()),
                            .targets_end = static_cast<uint32_t>(batch.targets.size()),
                            .body_size = static_cast<uint32_t>(record.body.size())});
}

}  // namespace

Command* BatchBuilder::LastCommand() {
  return empty() ? nullptr : header_.mutable_commands(header_.commands_size() - 1);
}

Command& BatchBuilder::NewCommand() {
  command_bytes_ += kCommandBytes;
  return *header_.add_commands();
}

void BatchBuilder::AddCommand(Command command) {
  command_bytes_ += command.ByteSizeLong();
  NewCommand() = std::move(command);
}

size_t BatchBuilder::AppendMessage(std::span<const QueueId> targets,
                                   const message::Record& record) {
  if (buffer_.empty()) {
    buffer_.reserve(kHeaderRoom + std::min(previous_message_bytes_, kMostReserved));
    buffer_.resize(kHeaderRoom);
  }
  const size_t before = buffer_.size();
  PutVarint(buffer_, targets.size());
  for (const QueueId target : targets) PutVarint(buffer_, target.value());
  message::AppendRecord(record, buffer_);
  ++message_count_;
  message_bytes_ += buffer_.size() - before;
  return buffer_.size() - before;
}

size_t BatchBuilder::AddMessage(std::span<const QueueId> targets, const message::Record& record) {
  Command* command = LastCommand();
  if (command == nullptr || !command->has_publish() || command->publish().commit()) {
    command = &NewCommand();
  }
  command->mutable_publish()->set_count(command->publish().count() + 1);
  return AppendMessage(targets, record);
}

size_t BatchBuilder::AddCommitted(std::span<const QueueId> targets, const message::Record& record,
                                  uint64_t commit) {
  Command* command = LastCommand();
  if (std::exchange(last_commit_, commit) != commit || command == nullptr ||
      !command->publish().commit()) {
    command = &NewCommand();
    command->mutable_publish()->set_commit(true);
  }
  command->mutable_publish()->set_count(command->publish().count() + 1);
  return AppendMessage(targets, record);
}

size_t BatchBuilder::AddForwarded(std::span<const QueueId> targets, const message::Record& record,
                                  const ForwardMark& mark) {
  Command* command = LastCommand();
  if (command == nullptr || !command->has_forward() ||
      command->forward().source_shard() != mark.source.shard.value() ||
      command->forward().source_queue() != mark.source.id.value() ||
      command->forward().floor() != mark.floor || command->forward().returns() != mark.returns ||
      command->forward().needs_targets() != mark.needs_targets) {
    command = &NewCommand();
    command->mutable_forward()->set_source_shard(mark.source.shard.value());
    command->mutable_forward()->set_source_queue(mark.source.id.value());
    command->mutable_forward()->set_floor(mark.floor);
    command->mutable_forward()->set_returns(mark.returns);
    command->mutable_forward()->set_needs_targets(mark.needs_targets);
  }
  command->mutable_forward()->add_numbers(mark.number);
  command_bytes_ += kNumberBytes;
  return AppendMessage(targets, record);
}

void BatchBuilder::AddSettle(ConsumerId consumer, uint64_t number, Command::Settle::Outcome outcome,
                             uint64_t count) {
  // The order of acknowledgements does not matter, so those of several consumers may interleave.
  const int reach = outcome == Command::Settle::ACKNOWLEDGED ? kSettleSearch : 1;
  const int end = header_.commands_size();
  Command::Settle* settle = nullptr;
  for (int i = end - 1; i >= std::max(0, end - reach) && header_.commands(i).has_settle(); --i) {
    Command::Settle* candidate = header_.mutable_commands(i)->mutable_settle();
    if (candidate->consumer() != consumer.value()) continue;
    if (candidate->outcome() == outcome && candidate->annotations().empty()) settle = candidate;
    break;
  }
  if (settle == nullptr) {
    settle = NewCommand().mutable_settle();
    settle->set_consumer(consumer.value());
    settle->set_outcome(outcome);
  }
  const int size = settle->ranges_size();
  if (size >= 2 && settle->ranges(size - 2) + settle->ranges(size - 1) == number) {
    settle->set_ranges(size - 1, settle->ranges(size - 1) + count);
    return;
  }
  settle->add_ranges(number);
  settle->add_ranges(count);
  command_bytes_ += kNumberBytes;
}

SharedBytes BatchBuilder::Finish(const proto::BatchOrigin& origin) {
  *header_.mutable_origin() = origin;
  std::string front;
  PutFixed(front, static_cast<uint32_t>(header_.ByteSizeLong()));
  header_.AppendToString(&front);

  SharedBytes batch;
  // A buffer that is mostly spare room would be pinned for as long as any of its messages.
  if (message_count_ > 0 && front.size() <= kHeaderRoom &&
      buffer_.capacity() <= 2 * buffer_.size()) {
    const size_t start = kHeaderRoom - front.size();
    buffer_.replace(start, front.size(), front);
    const SharedBytes whole(std::move(buffer_));
    batch = whole.Share(whole.view().substr(start));
  } else {
    if (message_count_ > 0) front.append(buffer_, kHeaderRoom);
    batch = SharedBytes(std::move(front));
  }

  header_.Clear();
  std::string().swap(buffer_);
  if (message_count_ > 0) previous_message_bytes_ = message_bytes_;
  command_bytes_ = 0;
  message_bytes_ = 0;
  message_count_ = 0;
  return batch;
}

SharedBytes BatchOf(Command command) {
  BatchBuilder builder;
  builder.AddCommand(std::move(command));
  return builder.Finish({});
}

absl::StatusOr<proto::BatchOrigin> ReadOrigin(std::string_view batch) {
  ByteReader outer(batch);
  ByteReader header(outer.Bytes(outer.Fixed<uint32_t>()));
  if (!outer.ok()) return Malformed("its header is cut short");
  proto::BatchOrigin origin;
  if (header.Fixed<uint8_t>() != kOriginTag) return origin;
  const std::string_view bytes = header.Bytes(header.Varint());
  if (!header.ok() || !origin.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return Malformed("its origin cannot be read");
  }
  if (absl::Status status = CheckOrigin(origin); !status.ok()) return status;
  return origin;
}

absl::StatusOr<DecodedBatch> DecodeBatch(std::string_view batch) {
  ByteReader reader(batch);
  const std::string_view header = reader.Bytes(reader.Fixed<uint32_t>());
  DecodedBatch decoded;
  if (!reader.ok() ||
      !decoded.header.ParseFromArray(header.data(), static_cast<int>(header.size()))) {
    return Malformed("its header cannot be read");
  }
  if (absl::Status status = CheckOrigin(decoded.header.origin()); !status.ok()) return status;

  uint64_t count = 0;
  for (const Command& command : decoded.header.commands()) {
    if (!IsUnderstood(command)) return Malformed("it has a command that is not understood");
    count += uint64_t{command.publish().count()} + command.forward().numbers_size();
  }
  constexpr size_t kSmallestMessage = 7;
  if (count > reader.rest().size() / kSmallestMessage) return Malformed("messages are missing");
  decoded.messages.reserve(count);
  decoded.targets.reserve(count);
  for (; count > 0 && reader.ok(); --count) ReadMessage(reader, decoded);
  if (!reader.ok()) return Malformed("a message cannot be read");
  if (!reader.empty()) return Malformed("bytes follow its last message");
  return decoded;
}

}  // namespace quorate::queue
