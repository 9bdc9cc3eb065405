#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/queue/testing/replica.h"

namespace quorate::queue {

// A table with one field of bytes.
inline std::string Annotation(std::string_view name, std::string_view value) {
  std::string table = Text(std::string(1, static_cast<char>(name.size())), name, "x");
  PutFixed(table, static_cast<uint32_t>(value.size()));
  return table.append(value);
}

// For tests that tell a story about one shard. Bodies are single letters, so that a string can
// stand for a run of messages.
class Scenario : public testing::Test {
 protected:
  using Command = proto::ShardCommand;
  using Reply = proto::ShardReply;
  using Outcome = Command::Settle::Outcome;

  static constexpr Outcome kAcknowledged = Command::Settle::ACKNOWLEDGED;
  static constexpr Outcome kRejected = Command::Settle::REJECTED;
  static constexpr Outcome kReturned = Command::Settle::RETURNED;
  static constexpr Outcome kFailed = Command::Settle::FAILED;

  Shard& shard() { return replica_.shard(); }
  QueueCounts Counts(QueueId queue) { return shard().Counts(queue).value_or(QueueCounts{}); }

  void Apply(const SharedBytes& batch) {
    ASSERT_EQ(replica_.Apply(++index_, now_, batch), absl::OkStatus());
    for (const SenderId sender : shard().TakeSendersWithNewEvents()) {
      for (const proto::ShardEvent& event : shard().Events(sender, seen_[sender] + 1)) {
        ++seen_[sender];
        Observe(sender, event);
      }
    }
  }
  // Sends `batch_` from `sender_`.
  void Send() {
    events_.clear();
    Apply(batch_.Finish(NextOrigin(shard(), sender_, seen_[sender_])));
  }
  Reply Call(Command command) {
    command.set_request(1);
    batch_.AddCommand(std::move(command));
    Send();
    return reply_;
  }

  // Moves the clock, and ticks for as long as a leader would. Returns how often.
  int Wait(int64_t milliseconds) {
    now_ += Duration(milliseconds);
    Command tick;
    tick.mutable_tick();
    int ticks = 0;
    for (; shard().NextWakeup().value_or(WallTime::max()) <= now_; ++ticks) Apply(BatchOf(tick));
    return ticks;
  }
  void CheckpointAndRestart() {
    const uint64_t hash = shard().Hash();
    replica_.Checkpoint();
    replica_.Restart();
    EXPECT_EQ(shard().Hash(), hash);
  }
  void End(uint64_t through, const std::vector<uint64_t>& live = {}) {
    Command command;
    command.mutable_end_incarnations()->set_through(through);
    command.mutable_end_incarnations()->mutable_live()->Assign(live.begin(), live.end());
    Apply(BatchOf(command));
  }

  // With `config_`.
  QueueId Create() {
    Command command;
    *command.mutable_create_queue()->mutable_config() = config_;
    return QueueId(Call(command).queue());
  }
  Reply Configure(QueueId queue) {
    Command command;
    command.mutable_configure_queue()->set_queue(queue.value());
    *command.mutable_configure_queue()->mutable_config() = config_;
    return Call(command);
  }
  Reply Delete(QueueId queue, bool if_unused = false, bool if_empty = false) {
    Command command;
    command.mutable_delete_queue()->set_queue(queue.value());
    command.mutable_delete_queue()->set_if_unused(if_unused);
    command.mutable_delete_queue()->set_if_empty(if_empty);
    return Call(command);
  }
  uint64_t Purge(QueueId queue) {
    Command command;
    command.mutable_purge_queue()->set_queue(queue.value());
    return Call(command).messages();
  }
  void Trim(QueueId queue, uint64_t through) {
    Command command;
    command.mutable_trim_outbox()->set_queue(queue.value());
    command.mutable_trim_outbox()->set_through(through);
    Call(command);
  }

  // One message like `record` for each letter. Returns those refused.
  std::string Publish(QueueId queue, std::string_view letters, message::Record record = {}) {
    for (const char& letter : letters) {
      record.body = {&letter, 1};
      batch_.AddMessage({&queue, 1}, record);
    }
    return SendAndListRefused(letters);
  }
  std::string SendAndListRefused(std::string_view letters) {
    Send();
    std::string refused;
    for (const uint32_t position : events_.back().applied().refused()) refused += letters[position];
    return refused;
  }

  // With the other settings of `consume_`. The status is in `reply_`.
  ConsumerId Consume(QueueId queue, uint32_t prefetch = 0) {
    Command command;
    *command.mutable_consume() = consume_;
    command.mutable_consume()->set_queue(queue.value());
    command.mutable_consume()->set_consumer((++last_consumer_).value());
    command.mutable_consume()->mutable_limits()->set_prefetch(prefetch);
    Call(command);
    return last_consumer_;
  }
  ConsumerId Get(QueueId queue) {
    Command command;
    command.mutable_get()->set_queue(queue.value());
    command.mutable_get()->set_consumer((++last_consumer_).value());
    Call(command);
    return last_consumer_;
  }
  static Command CancelCommand(ConsumerId consumer, bool release) {
    Command command;
    command.mutable_cancel()->set_consumer(consumer.value());
    command.mutable_cancel()->set_release(release);
    return command;
  }
  Reply Cancel(ConsumerId consumer, bool release = false) {
    return Call(CancelCommand(consumer, release));
  }
  void Settle(ConsumerId consumer, const std::vector<uint64_t>& numbers, Outcome outcome) {
    for (const uint64_t number : numbers) batch_.AddSettle(consumer, number, outcome);
    Send();
  }

  // What it has been given since the last call, with a ' for each time that it was given back,
  // or a ? if it was only peeked at.
  std::string Received(ConsumerId consumer) { return std::exchange(received_[consumer], {}); }
  // What a new consumer would be given.
  std::string Contents(QueueId queue) { return Received(Consume(queue)); }
  // Each letter, followed by the initial of its reason, by B if it is going back, or by K if
  // it has been kept.
  std::string OutboxOf(QueueId queue) {
    std::string text;
    for (const OutboxMessage& each : shard().ReadOutbox(queue, 0, 100)) {
      text += replica_.Body(each.lane, each.id, each.record);
      text += std::string_view("REMLDBK")[static_cast<size_t>(each.reason)];
    }
    return text;
  }

  TestReplica replica_{64};
  WallTime now_{Duration(1'000'000)};
  SenderId sender_{Incarnation(1), 0};
  BatchBuilder batch_;
  proto::QueueConfig config_;
  Command::Consume consume_;
  // Since the last Send().
  std::vector<proto::ShardEvent> events_;
  Reply reply_;

 private:
  void Observe(SenderId sender, const proto::ShardEvent& event) {
    events_.push_back(event);
    if (event.has_reply()) reply_ = event.reply();
    if (!event.has_deliveries()) return;
    const ConsumerId consumer(event.deliveries().consumer());
    std::vector<HeldDelivery> found;
    shard().FindDeliveries(sender, consumer, event.deliveries().first(), event.deliveries().count(),
                           found);
    for (const HeldDelivery& each : found) {
      EXPECT_TRUE(each.redelivered || each.delivery_count == 0);
      received_[consumer] += replica_.Body(each.lane, each.id, each.record);
      received_[consumer].append(each.delivery_count, '\'');
      if (each.redelivered && each.delivery_count == 0) received_[consumer] += '?';
    }
  }

  Index index_;
  ConsumerId last_consumer_;
  std::map<SenderId, uint64_t> seen_;
  std::map<ConsumerId, std::string> received_;
};

}  // namespace quorate::queue
