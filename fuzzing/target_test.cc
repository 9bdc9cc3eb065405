#include "fuzzing/target.h"

#include <gtest/gtest.h>

#include <random>

#include "base/log.h"

namespace quorate::fuzzing {
namespace {

class TargetTest : public testing::TestWithParam<const Target*> {
 protected:
  TargetTest() { SetLogLevel(LogLevel::kOff); }

  const Target& target_ = *GetParam();
};

TEST_P(TargetTest, AcceptsItsSeeds) {
  const std::vector<std::string> seeds = target_.seeds();
  ASSERT_FALSE(seeds.empty());
  for (size_t i = 0; i < seeds.size(); ++i) EXPECT_TRUE(target_.run(seeds[i])) << "seed " << i;
}

TEST_P(TargetTest, SurvivesDamagedSeedsAndRefusesSome) {
  const std::vector<std::string> seeds = target_.seeds();
  std::mt19937 random(1);
  int refused = 0;
  for (size_t round = 0; round < 500; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (size_t i = 0; i <= round % 3; ++i) {
      input[random() % input.size()] = static_cast<char>(random());
    }
    if (!target_.run(input)) ++refused;
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Each, TargetTest, testing::ValuesIn(kTargets),
                         [](const auto& each) { return std::string(each.param->name); });

}  // namespace
}  // namespace quorate::fuzzing
