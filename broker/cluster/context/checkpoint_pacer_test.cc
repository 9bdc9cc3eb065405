#include "broker/cluster/context/checkpoint_pacer.h"

#include <gmock/gmock.h>

namespace quorate::cluster {
namespace {

constexpr uint64_t kUsual = 1000;

bool StartsARound(const Unsaved& unsaved) {
  CheckpointPacer pacer;
  pacer.Report(0, unsaved, kUsual);
  return pacer.round() == 1;
}

TEST(CheckpointPacer, AddsUpTheLatestReportOfEachLoop) {
  CheckpointPacer pacer;
  pacer.Report(0, {.log_bytes = 500}, kUsual);
  pacer.Report(0, {.log_bytes = 600}, kUsual);
  EXPECT_EQ(pacer.round(), 0);
  pacer.Report(1, {.log_bytes = 400}, kUsual);
  EXPECT_EQ(pacer.round(), 1);
  pacer.Report(1, {.log_bytes = 400}, kUsual);
  EXPECT_EQ(pacer.round(), 1);
}

TEST(CheckpointPacer, WaitsForConsumersWithinBounds) {
  EXPECT_FALSE(StartsARound({3000, {.awaited = 500}}));
  EXPECT_TRUE(StartsARound({4000, {.awaited = 500}}));
  EXPECT_TRUE(StartsARound({4000, {.awaited = 4000}}));
  EXPECT_FALSE(StartsARound({15'000, {.awaited = 3000}}));
  EXPECT_TRUE(StartsARound({16'000, {.awaited = 3000}}));
}

TEST(CheckpointPacer, DoesNotHoldABacklogInMemory) {
  EXPECT_TRUE(StartsARound({100, {.awaited = 500, .backlog = 1000}}));
}

}  // namespace
}  // namespace quorate::cluster
