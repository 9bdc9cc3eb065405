#include "broker/stomp/receipts.h"

#include <gtest/gtest.h>

#include <string>

namespace quorate::stomp {

namespace {

class ReceiptsTest : public testing::Test {
 protected:
  void Send(const std::string& receipt) {
    receipts_.CountMessages(1);
    if (!receipt.empty()) receipts_.AddOfMessage(receipt);
  }

  std::string TakeAllDue() {
    std::string ids;
    while (const auto id = receipts_.TakeDue()) ids += *id;
    return ids;
  }

  size_t bytes_ = 0;
  Receipts receipts_{bytes_};
};

TEST_F(ReceiptsTest, EachWaitsForTheMessagesBeforeIt) {
  receipts_.Add("a", /*awaits_barrier=*/false);
  Send("");
  receipts_.Add("b", /*awaits_barrier=*/false);
  Send("c");
  EXPECT_EQ(TakeAllDue(), "a");
  receipts_.Confirm(1);
  EXPECT_EQ(TakeAllDue(), "b");
  receipts_.Confirm(2);
  EXPECT_EQ(TakeAllDue(), "c");
  EXPECT_EQ(bytes_, 0);
}

TEST_F(ReceiptsTest, ABarrierServesOnlyThoseBeforeIt) {
  receipts_.Add("a", /*awaits_barrier=*/true);
  const uint64_t first = receipts_.BeginBarrier();
  receipts_.Add("b", /*awaits_barrier=*/true);
  EXPECT_EQ(TakeAllDue(), "");
  receipts_.PassBarrier(first);
  EXPECT_EQ(TakeAllDue(), "a");
  receipts_.PassBarrier(receipts_.BeginBarrier());
  EXPECT_EQ(TakeAllDue(), "b");
}

TEST_F(ReceiptsTest, NoneFollowsARefusal) {
  for (const std::string id : {"a", "b", "c"}) Send(id);
  receipts_.Confirm(1);
  EXPECT_EQ(receipts_.Refuse(), "b");
  receipts_.Confirm(3);
  EXPECT_EQ(TakeAllDue(), "a");
}

TEST_F(ReceiptsTest, ARefusalIsNotBlamedOnAnotherFrame) {
  Send("");
  receipts_.Add("a", /*awaits_barrier=*/false);
  Send("b");
  EXPECT_EQ(receipts_.Refuse(), std::nullopt);
  EXPECT_EQ(TakeAllDue(), "");
}

}  // namespace

}  // namespace quorate::stomp
