#include "broker/session/deliveries.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

namespace quorate::session {
namespace {

using Loans = std::vector<GlobalPrefetch::Loan>;

constexpr ConsumerId kFirst{1};
constexpr ConsumerId kSecond{2};

TEST(UnackedTagsTest, OneOldTagKeepsNoOthers) {
  UnackedTags tags;
  tags.Add({.first_tag = 1, .count = 2, .first_number = 1});
  for (uint64_t tag = 3; tag < 1000; ++tag) {
    tags.Add({.first_tag = tag, .count = 1, .first_number = tag});
    ASSERT_TRUE(tags.Take(tag - 1, /*multiple=*/false, [](const TagRun& /*run*/) {}));
  }
  EXPECT_EQ(tags.run_count(), 2);
}

TEST(UnackedTagsTest, RandomUseMatchesAMapOfTags) {
  using Numbers = std::map<uint64_t, uint64_t>;
  const auto insert = [](Numbers& numbers, const TagRun& run) {
    for (uint64_t step = 0; step < run.count; ++step) {
      numbers[run.first_tag + step] = run.first_number + step;
    }
  };
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    UnackedTags tags;
    Numbers model;
    std::vector<TagRun> uncommitted;
    TagRun next{.count = 1};
    for (int step = 0; step < 1000; ++step) {
      const uint64_t choice = random() % 20;
      if (choice < 10) {
        next.first_tag += random() % 10 == 0 ? 2 : 1;
        next.first_number += random() % 10 == 0 ? 2 : 1;
        tags.Add(next);
        insert(model, next);
      } else if (choice < 18) {
        const uint64_t tag =
            next.first_tag + 1 - (random() % std::min<uint64_t>(next.first_tag + 1, 20));
        const bool multiple = random() % 10 == 0;
        Numbers taken;
        const bool found = tags.Take(tag, multiple, [&](const TagRun& run) {
          insert(taken, run);
          uncommitted.push_back(run);
        });
        ASSERT_EQ(found, model.contains(tag));
        if (!found) continue;
        const auto first = multiple ? model.begin() : model.find(tag);
        ASSERT_EQ(taken, Numbers(first, model.upper_bound(tag)));
        model.erase(first, model.upper_bound(tag));
      } else {
        for (const TagRun& run : std::exchange(uncommitted, {})) {
          if (choice == 18) break;
          tags.Add(run);
          insert(model, run);
        }
      }
    }
    Numbers rest;
    tags.Take(0, /*multiple=*/true, [&](const TagRun& run) { insert(rest, run); });
    EXPECT_EQ(rest, model);
  }
}

TEST(GlobalPrefetchTest, SpareCreditIsSharedAndWhatIsNotUsedComesBack) {
  GlobalPrefetch prefetch;
  prefetch.set_limit(5);
  prefetch.OnDelivered();
  prefetch.OnHungry(kFirst);
  prefetch.OnHungry(kSecond);
  EXPECT_EQ(prefetch.Lend(), (Loans{{kFirst, 2}, {kSecond, 2}}));

  prefetch.OnHungry(kSecond);
  EXPECT_EQ(prefetch.Lend(), Loans{});
  prefetch.OnDelivered();
  prefetch.OnLoanEnded(kFirst, 2);
  EXPECT_EQ(prefetch.Lend(), (Loans{{kSecond, 1}}));
}

TEST(GlobalPrefetchTest, ScarceCreditGoesToConsumersInTurn) {
  GlobalPrefetch prefetch;
  prefetch.set_limit(1);
  prefetch.OnHungry(kFirst);
  prefetch.OnHungry(kSecond);
  for (const ConsumerId consumer : {kFirst, kSecond, kFirst}) {
    ASSERT_EQ(prefetch.Lend(), (Loans{{consumer, 1}}));
    prefetch.OnDelivered();
    prefetch.OnLoanEnded(consumer, 1);
    prefetch.OnHungry(consumer);
    prefetch.OnSettled(1);
  }
}

TEST(GlobalPrefetchTest, UncountedConsumerWaitsForSpareCreditAndTakesNone) {
  GlobalPrefetch prefetch;
  prefetch.set_limit(1);
  prefetch.OnDelivered();
  prefetch.OnHungry(kFirst, /*counts=*/false);
  EXPECT_EQ(prefetch.Lend(), Loans{});
  prefetch.OnSettled(1);
  EXPECT_EQ(prefetch.Lend(), (Loans{{kFirst, UINT32_MAX}}));
  prefetch.OnHungry(kSecond);
  EXPECT_EQ(prefetch.Lend(), (Loans{{kSecond, 1}}));
}

TEST(GlobalPrefetchTest, LoanToAVanishedConsumerIsTakenBack) {
  GlobalPrefetch prefetch;
  prefetch.set_limit(3);
  prefetch.OnHungry(kFirst);
  ASSERT_EQ(prefetch.Lend(), (Loans{{kFirst, 3}}));
  prefetch.OnHungry(kSecond);
  prefetch.Forget(kFirst);
  EXPECT_EQ(prefetch.Lend(), (Loans{{kSecond, 3}}));
}

}  // namespace
}  // namespace quorate::session
