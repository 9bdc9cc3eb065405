#include "broker/management/http/turnstile.h"

#include <gtest/gtest.h>

#include <map>
#include <string>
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

class TurnstileLine : public ::testing::Test {
 protected:
  void Enter(const std::string& name, Turnstile::Terms terms) {
    turnstile_.Enter(std::move(terms), [this, name](Turnstile::Turn turn) {
      order_ += turn != nullptr ? name : "-" + name;
      turns_[name] = std::move(turn);
    });
    loop_.RunFor();
  }

  void End(const std::string& name) {
    turns_.erase(name);
    loop_.RunFor();
  }

  session::testing::ManualLoop loop_;
  Turnstile turnstile_{loop_, 100};
  std::map<std::string, Turnstile::Turn> turns_;
  std::string order_;
};

TEST_F(TurnstileLine, TakesUsersByTurns) {
  for (const char* name : {"a", "b", "c"}) Enter(name, {"ann", 100});
  Enter("X", {"bob", 100});
  for (const char* name : {"a", "b", "X"}) End(name);
  EXPECT_EQ(order_, "abXc");
}

TEST_F(TurnstileLine, OnlyTheUserWhoseTurnWasLongRestsAfterIt) {
  Enter("a", {"ann", 1});
  loop_.RunFor(Duration(5000));
  End("a");
  Enter("b", {"ann", 1});
  Enter("X", {"bob", 1});
  EXPECT_EQ(order_, "aX");
  loop_.RunFor(Duration(1000));
  EXPECT_EQ(order_, "aXb");
}

TEST_F(TurnstileLine, LetsTheHeaviestThroughOnceLittleIsHeld) {
  Enter("a", {"ann", 40});
  Enter("b", {"ann", 40});
  Enter("c", {"ann", 1000});
  End("a");
  EXPECT_EQ(order_, "ab");
  turns_["b"]->ShrinkTo(25);
  loop_.RunFor();
  EXPECT_EQ(order_, "abc");
}

TEST_F(TurnstileLine, TurnsAwayAtTheDeadlineAndGoesOnWithTheNext) {
  Enter("a", {"ann", 50});
  Enter("b", {"ann", 60, loop_.Now() + Duration(10)});
  Enter("c", {"ann", 10});
  EXPECT_EQ(order_, "a");
  loop_.RunFor(Duration(10));
  EXPECT_EQ(order_, "a-bc");
}

}  // namespace
}  // namespace quorate::management
