#include "broker/session/tenants.h"

#include <gtest/gtest.h>

#include <vector>

namespace quorate::session {
namespace {

class TenantsTest : public ::testing::Test {
 protected:
  void Learn(const std::vector<proto::TenantReport>& reports, GroupId ended = GroupId()) {
    here_.Learn(
        reports, [&](GroupId shard) { return shard != ended; }, now_);
  }

  static proto::TenantReport Stores(uint64_t shard, uint64_t bytes) {
    proto::TenantReport report;
    report.add_shards()->set_id(shard);
    proto::TenantReport::Amount& amount = *report.mutable_shards(0)->add_stored_bytes();
    amount.set_tenant("vshop");
    amount.set_amount(bytes);
    return report;
  }

  Instant now_{Duration(1000)};
  Tenants here_{1};
  Tenants there_{2};
  TenantAccount& shop_ = *here_.AccountOf("vshop");
};

TEST_F(TenantsTest, ASecondsWorthGoesAtOnceAndTheRestInTurn) {
  shop_.SetRate(10, now_);
  now_ += std::chrono::hours(1);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(shop_.Book(now_), Duration(0));
  EXPECT_EQ(shop_.Book(now_), Duration(100));
  EXPECT_EQ(shop_.Book(now_), Duration(200));
  EXPECT_EQ(shop_.Wait(now_ + Duration(300)), Duration(0));
}

TEST_F(TenantsTest, WhatOtherNodesAdmitCountsHereOnce) {
  TenantAccount& elsewhere = *there_.AccountOf("vshop");
  shop_.SetRate(10, now_);
  for (int i = 0; i < 1000; ++i) elsewhere.Book(now_);
  Learn({here_.Report(), there_.Report()});
  EXPECT_EQ(shop_.Book(now_), Duration(0));

  for (int i = 0; i < 14; ++i) elsewhere.Book(now_);
  Learn({here_.Report(), there_.Report()});
  Learn({here_.Report(), there_.Report()});
  EXPECT_EQ(shop_.Wait(now_), Duration(600));
}

TEST_F(TenantsTest, ASilentShardKeepsItsBytesUntilItEnds) {
  Learn({Stores(2, 100), Stores(3, 20)});
  EXPECT_EQ(shop_.stored_bytes(), 120);
  Learn({Stores(3, 5)});
  EXPECT_EQ(shop_.stored_bytes(), 105);
  Learn({}, /*ended=*/GroupId(2));
  EXPECT_EQ(shop_.stored_bytes(), 5);
}

TEST_F(TenantsTest, WhatIsSentCountsUntilTwoMeasurementsHaveHadTheChanceToSeeIt) {
  EXPECT_EQ(shop_.most_stored_bytes(), UINT64_MAX);
  shop_.AddStored(70);
  Learn({Stores(2, 1)});
  EXPECT_EQ(shop_.most_stored_bytes(), 71);
  Learn({Stores(2, 1)});
  EXPECT_EQ(shop_.most_stored_bytes(), 1);
}

}  // namespace
}  // namespace quorate::session
