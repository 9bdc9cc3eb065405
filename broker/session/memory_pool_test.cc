#include "broker/session/memory_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <string>

namespace quorate::session {
namespace {

using Answer = MemoryPool::Answer;

// Small enough that nothing is rounded.
constexpr size_t kSize = 800;
constexpr size_t kOverdraft = 400;

class MemoryPoolTest : public ::testing::Test {
 protected:
  Task Waker(char name) {
    return [this, name] { woken += name; };
  }

  MemoryPool pool{kSize, kOverdraft};
  std::string woken;
  MemoryPool::Claim a{pool, Waker('a')};
  MemoryPool::Claim b{pool, Waker('b')};
  MemoryPool::Claim c{pool, Waker('c')};
};

TEST_F(MemoryPoolTest, WaitersAreServedInTheOrderInWhichTheyCame) {
  ASSERT_EQ(a.Ask({700, 700}), Answer::kGranted);
  EXPECT_EQ(b.Ask({500}), Answer::kWait);
  // It would fit, but then the larger might never.
  EXPECT_EQ(c.Ask({50}), Answer::kWait);
  EXPECT_EQ(b.Ask({500}), Answer::kWait);

  a.Ask({250, 250});
  EXPECT_EQ(woken, "bc");
  EXPECT_EQ(pool.used(), kSize);
  EXPECT_EQ(b.Ask({500}), Answer::kGranted);
}

TEST_F(MemoryPoolTest, ATightPoolGrantsAQuarterUntilItIsEased) {
  pool.SetTight(true);
  ASSERT_EQ(a.Ask({150, 150}), Answer::kGranted);
  EXPECT_EQ(b.Ask({100}), Answer::kWait);

  pool.SetTight(false);
  EXPECT_EQ(woken, "b");
  EXPECT_EQ(b.Ask({100}), Answer::kGranted);
}

TEST_F(MemoryPoolTest, OneOfThoseThatWaitForEachOtherMayFinish) {
  a.Ask({400});
  b.Ask({400});
  EXPECT_EQ(a.Ask({500}), Answer::kGranted);
  EXPECT_EQ(b.Ask({500}), Answer::kWait);
  EXPECT_EQ(a.Ask({700}), Answer::kGranted);
  EXPECT_TRUE(a.HoldsOthersUp());
  EXPECT_FALSE(b.HoldsOthersUp());

  a.Ask({700, 700});
  EXPECT_EQ(woken, "");
  a.Ask({});
  EXPECT_EQ(woken, "b");
}

TEST_F(MemoryPoolTest, BorrowerThatGoesOnToItsNextMessageQueuesAgain) {
  a.Ask({800});
  ASSERT_EQ(b.Ask({300}), Answer::kGranted);
  ASSERT_EQ(c.Ask({300}), Answer::kWait);
  EXPECT_EQ(b.Ask({600, 300}), Answer::kWait);
  EXPECT_EQ(b.Ask({300}), Answer::kWait);
  EXPECT_EQ(woken, "c");
}

TEST_F(MemoryPoolTest, BorrowerIsRefusedPastTheOverdraft) {
  EXPECT_EQ(a.Ask({kSize + kOverdraft}), Answer::kGranted);
  EXPECT_FALSE(a.HoldsOthersUp());
  EXPECT_EQ(a.Ask({kSize + kOverdraft + 1}), Answer::kRefused);
}

TEST_F(MemoryPoolTest, ClaimThatGoesLeavesItsPlaceAndItsLoan) {
  a.Ask({800});
  {
    MemoryPool::Claim borrower(pool, Waker('x'));
    MemoryPool::Claim waiter(pool, Waker('y'));
    ASSERT_EQ(borrower.Ask({100}), Answer::kGranted);
    ASSERT_EQ(waiter.Ask({100}), Answer::kWait);
    ASSERT_EQ(b.Ask({100}), Answer::kWait);
  }
  EXPECT_EQ(woken, "b");
  EXPECT_EQ(pool.used(), 900);
}

TEST(MemoryPool, SmallHoldingsNeverWait) {
  MemoryPool pool(size_t{64} << 20, /*overdraft=*/0);
  MemoryPool::Claim hoarder(pool, [] {});
  MemoryPool::Claim bystander(pool, [] {});
  ASSERT_EQ(hoarder.Ask({2 * pool.size()}), Answer::kGranted);
  EXPECT_EQ(bystander.Ask({pool.unit() - 1}), Answer::kGranted);
  EXPECT_EQ(bystander.Ask({pool.unit()}), Answer::kWait);
}

// Builds a few transactions in steps, and sleeps whenever it is told to wait.
struct Greedy {
  explicit Greedy(MemoryPool& pool) : claim(pool, [this] { sleeps = false; }) {}

  void Step(std::mt19937& random) {
    if (in_flight > 0 && random() % 3 == 0) {
      in_flight = 0;
    } else if (sleeps) {
      return;
    } else if (claim.waiting()) {
      // It has been woken, and must first ask again.
    } else if (unfinished > kOverdraft / 2 || (unfinished > 0 && random() % 6 == 0)) {
      in_flight += std::exchange(unfinished, 0);
      // The start of the next may arrive in the same read.
      if (--transactions_left > 0 && random() % 2 == 0) unfinished = kOverdraft / 2;
    } else if (transactions_left > 0) {
      unfinished += 1 + (random() % (kOverdraft / 4));
    }
    const Answer answer = claim.Ask({unfinished + in_flight, in_flight});
    EXPECT_NE(answer, Answer::kRefused);
    sleeps = answer == Answer::kWait;
  }
  bool done() const { return transactions_left == 0 && in_flight == 0; }

  MemoryPool::Claim claim;
  size_t unfinished = 0;
  size_t in_flight = 0;
  int transactions_left = 5;
  bool sleeps = false;
};

TEST(MemoryPool, GreedyClientsAllFinishWithinItsSizeAndOneLoan) {
  for (uint32_t seed = 1; seed <= 200; ++seed) {
    std::mt19937 random(seed);
    MemoryPool pool(kSize, kOverdraft);
    std::deque<Greedy> clients;
    for (int count = 0; count < 20; ++count) clients.emplace_back(pool);
    for (int steps = 0; !std::ranges::all_of(clients, &Greedy::done); ++steps) {
      ASSERT_LT(steps, 100'000) << "seed " << seed;
      clients[random() % clients.size()].Step(random);
      ASSERT_LE(pool.used(), kSize + (kSize / 8) + kOverdraft) << "seed " << seed;
    }
    EXPECT_EQ(pool.used(), 0);
  }
}

}  // namespace
}  // namespace quorate::session
