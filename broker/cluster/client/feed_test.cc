#include "broker/cluster/client/feed.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace quorate::cluster {
namespace {

queue::HeldDelivery Held(uint64_t number, size_t body_size) {
  std::string record;
  message::AppendRecord({.body = std::string(body_size, 'x')}, record);
  queue::HeldDelivery held;
  held.number = number;
  held.record = SharedBytes(std::move(record));
  return held;
}

TEST(FeedCodingTest, LargeRecordsAreSharedAndKeepTheirPlaces) {
  const std::vector first = {Held(1, 2 << 20), Held(2, 10), Held(3, 1 << 20)};
  std::vector<SharedBytes> payloads;
  EncodeDeliveries(first, payloads);
  EncodeDeliveries(std::vector{Held(9, 0)}, payloads);

  std::span<const SharedBytes> rest = payloads;
  DeliveryReader deliveries(rest);
  for (const queue::HeldDelivery& held : first) {
    const Delivery delivery = deliveries.Next().value();
    EXPECT_EQ(delivery.number, held.number);
    EXPECT_EQ(delivery.cost, queue::DeliveryCost(held.record.size()));
    EXPECT_EQ(delivery.large_record.view().data() == held.record.view().data(), held.number != 2);
  }
  EXPECT_TRUE(deliveries.done());
  EXPECT_EQ(DeliveryReader(rest).Next().value().number, 9);
  EXPECT_TRUE(rest.empty());
}

TEST(FeedCodingTest, MissingLargeRecordIsNoDelivery) {
  std::vector<SharedBytes> payloads;
  EncodeDeliveries(std::vector{Held(1, 1 << 20)}, payloads);
  payloads.pop_back();
  std::span<const SharedBytes> rest = payloads;
  EXPECT_FALSE(DeliveryReader(rest).Next().has_value());
}

}  // namespace
}  // namespace quorate::cluster
