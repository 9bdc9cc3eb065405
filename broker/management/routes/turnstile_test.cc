#include "broker/management/routes/turnstile.h"

#include <gtest/gtest.h>

#include <utility>
#include <vector>

#include "broker/session/testing/doubles.h"

namespace quorate::management {
namespace {

TEST(Turnstile, LetsTheNextThroughWhenATurnEnds) {
  session::testing::ManualLoop loop;
  Turnstile turnstile(loop);
  std::vector<int> order;
  Turnstile::Turn kept;
  const auto enter = [&](int number) {
    turnstile.Enter([&, number](Turnstile::Turn turn) {
      order.push_back(number);
      if (number != 2) kept = std::move(turn);
    });
  };
  for (const int number : {1, 2, 3, 4}) enter(number);
  loop.RunFor();
  EXPECT_EQ(order, std::vector{1});

  kept.reset();
  loop.RunFor();
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

}  // namespace
}  // namespace quorate::management
