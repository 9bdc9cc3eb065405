#include "broker/session/pace.h"

#include <gtest/gtest.h>

#include <optional>

namespace quorate::session {
namespace {

class PaceTest : public ::testing::Test {
 protected:
  // Returns the reserve that the next sample asks for.
  uint32_t Sample(int job_ms, int wait_ms) {
    for (;;) {
      now_ += Duration(wait_ms);
      pace_.OnBusy(now_);
      now_ += Duration(job_ms);
      if (const std::optional<uint32_t> wanted = pace_.OnSettled(now_, 1)) return *wanted;
    }
  }

  Pace pace_;
  Instant now_;
};

TEST_F(PaceTest, ReserveOfAQuickClientGrowsStepByStepHoweverSlowTheCommits) {
  EXPECT_EQ(Sample(0, 30), 32);
  EXPECT_EQ(Sample(0, 0), 64);
  EXPECT_EQ(Sample(0, 0), 128);
  EXPECT_EQ(Sample(0, 0), 128);
  pace_.Restart();
  EXPECT_EQ(Sample(0, 0), 32);
}

TEST_F(PaceTest, LongerJobsGetLessAndSlowOnesNothing) {
  EXPECT_EQ(Sample(1, 2), 16);
  EXPECT_EQ(Sample(5, 2), 4);
  EXPECT_EQ(Sample(6, 2), 0);
}

TEST_F(PaceTest, ClientThatSeldomHasWorkGetsNothing) { EXPECT_EQ(Sample(0, 100), 0); }

}  // namespace
}  // namespace quorate::session
