#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "broker/queue/consumers/consumer.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {

namespace {

class CreditTest : public Scenario {
 protected:
  ConsumerId ConsumeFor(QueueId queue, uint64_t credit) {
    consume_.mutable_limits()->set_credit_end(1 + credit);
    return Consume(queue);
  }

  Reply Drain(ConsumerId consumer) {
    Command command;
    command.mutable_query_credit()->set_consumer(consumer.value());
    command.mutable_query_credit()->set_drains(true);
    return Call(command);
  }

  void Modify(ConsumerId consumer, IdRange numbers, Outcome outcome,
              const std::string& annotations) {
    Command command;
    command.mutable_settle()->set_consumer(consumer.value());
    command.mutable_settle()->set_outcome(outcome);
    command.mutable_settle()->add_ranges(numbers.begin);
    command.mutable_settle()->add_ranges(numbers.end - numbers.begin);
    command.mutable_settle()->set_annotations(annotations);
    batch_.AddCommand(command);
  }

  std::string AnnotationsOf(ConsumerId consumer, uint64_t number) {
    std::vector<HeldDelivery> found;
    shard().FindDeliveries(sender_, consumer, number, 1, found);
    return found.empty() ? "not held" : std::string(found.front().annotations.view());
  }
};

TEST_F(CreditTest, SettlingAddsNoneAndADrainTakesTheRestForGood) {
  const QueueId queue = Create();
  Publish(queue, "abc");
  const ConsumerId first = ConsumeFor(queue, 2);
  Settle(first, {1, 2}, kAcknowledged);
  EXPECT_EQ(Received(first), "ab");
  const ConsumerId second = ConsumeFor(queue, 5);
  EXPECT_EQ(Drain(second).status(), Reply::OK);
  CheckpointAndRestart();
  Publish(queue, "d");
  EXPECT_EQ(Received(first) + Received(second), "c");
  EXPECT_EQ(Drain(second).messages(), 1);
}

TEST_F(CreditTest, ADrainWaitsForAFullWindowButNotBehindTheActiveConsumer) {
  config_.set_single_active_consumer(true);
  const QueueId queue = Create();
  Publish(queue, "ab");
  consume_.set_window_cut(kConsumerWindow - 1);
  const ConsumerId active = ConsumeFor(queue, 5);
  const ConsumerId waiting = ConsumeFor(queue, 5);
  EXPECT_EQ(Drain(active).status(), Reply::NOT_EMPTY);
  EXPECT_EQ(Drain(waiting).status(), Reply::OK);
  Command drained;
  drained.mutable_drained()->set_consumer(active.value());
  drained.mutable_drained()->set_cost(kConsumerWindow);
  Call(drained);
  EXPECT_EQ(Received(active), "ab");
}

TEST_F(CreditTest, AnnotationsStayWithTheirOwnMessageIntoTheOutbox) {
  config_.set_dead_letters(true);
  const QueueId queue = Create();
  Publish(queue, "ab");
  const ConsumerId consumer = Consume(queue);
  Modify(consumer, {1, 2}, kFailed, Annotation("x-a", "1") + Annotation("x-b", "1"));
  Settle(consumer, {2}, kFailed);
  EXPECT_EQ(AnnotationsOf(consumer, 4), "");
  CheckpointAndRestart();
  Modify(consumer, {3, 4}, kRejected, Annotation("x-b", "2"));
  Send();
  EXPECT_EQ(shard().ReadOutbox(queue, 0, 1).at(0).annotations,
            Annotation("x-b", "2") + Annotation("x-a", "1"));
}

TEST_F(CreditTest, AnnotationsHaveALimitThatEveryWayOutFrees) {
  const std::string large = Annotation("x-a", std::string(100'000, '.'));
  const uint64_t most = kMostAnnotatedBytes / large.size();
  const QueueId queue = Create();
  for (const bool purges : {true, false, true}) {
    Publish(queue, std::string(most + 1, 'm'));
    const ConsumerId consumer = Consume(queue);
    Modify(consumer, {1, most + 2}, kReturned, large);
    Send();
    EXPECT_EQ(AnnotationsOf(consumer, (2 * most) + 1), large);
    EXPECT_EQ(AnnotationsOf(consumer, (2 * most) + 2), "");
    if (!purges) Modify(consumer, kAllNumbers, kAcknowledged, "");
    Cancel(consumer, /*release=*/true);
    EXPECT_EQ(Purge(queue), purges ? most + 1 : 0);
  }
}

}  // namespace

}  // namespace quorate::queue
