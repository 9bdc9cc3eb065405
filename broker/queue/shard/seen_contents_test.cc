// Purges and deletes that name the messages which the client saw.

#include <gtest/gtest.h>

#include <cstdint>

#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

class SeenContentsTest : public Scenario {
 protected:
  Reply PurgeSeen(QueueId queue, uint64_t arrivals, uint64_t waiting) {
    Command command;
    command.mutable_purge_queue()->set_queue(queue.value());
    command.mutable_purge_queue()->mutable_seen()->set_arrivals(arrivals);
    command.mutable_purge_queue()->mutable_seen()->set_waiting(waiting);
    return Call(command);
  }
  Reply CountArrivals(QueueId queue) {
    Command command;
    command.mutable_inspect_queue()->set_queue(queue.value());
    command.mutable_inspect_queue()->set_count_arrivals(true);
    return Call(command);
  }
};

TEST_F(SeenContentsTest, CountOnlyFromVersionTwoSoThatOldReplicasAgree) {
  const QueueId queue = Create();
  Publish(queue, "ab");
  EXPECT_FALSE(CountArrivals(queue).has_arrivals());
  EXPECT_EQ(PurgeSeen(queue, 1, 1).messages(), 2);

  Command upgrade;
  upgrade.mutable_set_version()->set_version(2);
  Apply(BatchOf(upgrade));
  Publish(queue, "cd");
  CheckpointAndRestart();
  EXPECT_EQ(CountArrivals(queue).arrivals(), 4);
  EXPECT_EQ(PurgeSeen(queue, 3, 2).status(), Reply::OUTDATED);
  EXPECT_EQ(PurgeSeen(queue, 4, 1).status(), Reply::OUTDATED);
  EXPECT_EQ(PurgeSeen(queue, 4, 2).messages(), 2);
}

}  // namespace
}  // namespace quorate::queue
