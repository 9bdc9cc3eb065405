#include "broker/auth/grants.h"

#include <gtest/gtest.h>

#include <string>

#include "broker/auth/token.h"
#include "broker/auth/waiting_room.h"

namespace quorate::auth {
namespace {

bool Matches(std::string_view wildcard, std::string_view name, const Variables& variables = {}) {
  const std::optional<Wildcard> parsed = Wildcard::Parse(wildcard, variables);
  return parsed && parsed->Matches(name, "shop");
}

TEST(WildcardTest, OnlyAStarIsSpecialAndTheWholeNameCounts) {
  EXPECT_TRUE(Matches("*", ""));
  EXPECT_TRUE(Matches("a*b*c", "a-b-b-c"));
  EXPECT_TRUE(Matches("%2F%2A", "/*"));
  EXPECT_FALSE(Matches("%2A", "x"));
  EXPECT_FALSE(Matches("a.c", "abc"));
  EXPECT_FALSE(Matches("orders", "old-orders"));
  EXPECT_FALSE(Matches("orders*", "old-orders"));
  EXPECT_FALSE(Matches("ab*ba", "aba"));
  EXPECT_FALSE(Wildcard::Parse("%2", {}));
}

TEST(WildcardTest, AVariableStaysText) {
  const Variables variables{{"sub", "*%41{vhost}"}};
  EXPECT_TRUE(Matches("{vhost}-{sub}", "shop-*%41{vhost}", variables));
  EXPECT_FALSE(Matches("{sub}", "xAshop", variables));
  EXPECT_TRUE(Matches("{other}", "{other}", variables));
}

TEST(GrantsTest, AScopeGivesOneRightInItsVirtualHosts) {
  Grants grants("ada");
  for (const char* bad : {"", "tag:", "read:shop", "peek:*/*", "read:a/b/c/d"})
    EXPECT_FALSE(grants.Add(bad, {})) << bad;
  EXPECT_TRUE(grants.empty());
  ASSERT_TRUE(grants.Add("write:shop/events/order.*", {}));
  EXPECT_TRUE(grants.MayEnter("shop"));
  EXPECT_FALSE(grants.MayEnter("/"));
  EXPECT_TRUE(grants.Allows(Right::kWrite, "shop", "events", "order.paid"));
  EXPECT_FALSE(grants.Allows(Right::kWrite, "shop", "events", "cart.new"));
  EXPECT_FALSE(grants.Allows(Right::kRead, "shop", "events"));
}

TEST(TokenTest, APasswordWithTwoDotsIsNone) {
  EXPECT_TRUE(IsToken("eyJhbGciOiJub25lIn0.e30."));
  EXPECT_FALSE(IsToken("eye.of.tiger"));
}

TEST(WaitingRoomTest, OneHostCannotFillIt) {
  WaitingRoom room;
  const auto fill = [&](const std::string& host) {
    size_t entered = 0;
    while (room.Enter(host)) ++entered;
    return entered;
  };
  EXPECT_EQ(fill("noisy"), WaitingRoom::kPlacesPerHost);
  EXPECT_EQ(fill(""), WaitingRoom::kPlaces - WaitingRoom::kPlacesPerHost);
  room.Leave("noisy");
  EXPECT_EQ(fill("quiet"), 1);
}

}  // namespace
}  // namespace quorate::auth
