#include <gmock/gmock.h>

#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <random>
#include <string>

#include "base/bytes.h"
#include "base/client_log.h"
#include "base/coding.h"
#include "base/fifo.h"
#include "base/shared.h"

namespace quorate {
namespace {

TEST(SharedBytes, ASliceOutlivesItsSource) {
  SharedBytes slice;
  {
    const SharedBytes whole(std::string(100, 'a') + "tail");
    slice = whole.Share(whole.view().substr(100));
    EXPECT_EQ(slice.view().data(), whole.view().data() + 100);
  }
  EXPECT_EQ(slice.view(), "tail");
}

TEST(Sharer, EqualValuesGetOneCopyAndOthersTheirOwn) {
  Sharer<std::string> sharer;
  const Shared<std::string> first = sharer.Share("a", "a");
  const Shared<std::string> other = sharer.Share("b", "b");
  EXPECT_EQ(&*sharer.Share("a", "a"), &*first);
  EXPECT_EQ(*other, "b");
  // The content only says where to look.
  EXPECT_EQ(*sharer.Share("a", "c"), "c");
  EXPECT_EQ(*sharer.Share("a", ""), "");
  EXPECT_EQ(*first, "a");
}

TEST(Sharer, KeepsFewValuesAliveAndNoLargeOne) {
  using Token = std::shared_ptr<int>;
  Sharer<std::pair<int, Token>> sharer;
  const Token token = std::make_shared<int>();
  sharer.Share(std::string(sharer.kLargestValue + 1, 'x'), {0, token});
  EXPECT_EQ(token.use_count(), 1);
  for (int i = 0; i < 10'000; ++i) {
    EXPECT_EQ(sharer.Share(std::to_string(i), {i, token})->first, i);
    ASSERT_LE(token.use_count() - 1, sharer.kMostValues);
  }
}

TEST(LineAllowance, AFloodGetsABurstAndThenATrickleThatCountsTheRest) {
  LineAllowance allowance;
  const Instant start(std::chrono::hours(1));
  for (int i = 0; i < LineAllowance::kBurst; ++i) ASSERT_EQ(allowance.Take(start), 0);
  for (int i = 0; i < 7; ++i) EXPECT_EQ(allowance.Take(start), std::nullopt);
  EXPECT_EQ(allowance.Take(start + LineAllowance::kPerLine), 7);
  EXPECT_EQ(allowance.Take(start + LineAllowance::kPerLine), std::nullopt);
}

TEST(Coding, VarintsRoundTripAtEveryWidth) {
  for (int bits = 0; bits < 64; ++bits) {
    const uint64_t value = std::numeric_limits<uint64_t>::max() >> bits;
    std::string bytes;
    PutVarint(bytes, value);
    ByteReader reader(bytes);
    EXPECT_EQ(reader.Varint(), value);
    EXPECT_TRUE(reader.ok() && reader.empty());
  }
}

TEST(Coding, FixedNumbersSortAsBytes) {
  std::string low;
  std::string high;
  PutFixed<uint32_t>(low, 255);
  PutFixed<uint32_t>(high, 256);
  EXPECT_LT(low, high);
  EXPECT_EQ(ByteReader(high).Fixed<uint32_t>(), 256);
}

TEST(Coding, AReadPastTheEndFailsForGood) {
  ByteReader reader("abc");
  EXPECT_EQ(reader.Fixed<uint32_t>(), 0);
  EXPECT_EQ(reader.Bytes(1), "");
  EXPECT_FALSE(reader.ok());
}

TEST(Coding, AnEndlessVarintFails) {
  const std::string bytes(20, '\xff');
  ByteReader reader(bytes);
  reader.Varint();
  EXPECT_FALSE(reader.ok());
}

TEST(Fifo, AgreesWithADeque) {
  std::mt19937 random(1);
  Fifo<int> fifo;
  std::deque<int> model;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 3 != 0) {
      fifo.push_back(step);
      model.push_back(step);
    } else {
      const size_t count = std::min<size_t>(random() % 5, model.size());
      fifo.pop_front(count);
      model.erase(model.begin(), model.begin() + static_cast<ptrdiff_t>(count));
    }
    ASSERT_TRUE(std::ranges::equal(fifo, model)) << "at step " << step;
  }
}

TEST(Fifo, ReleasesAnItemWhenItIsPopped) {
  const auto item = std::make_shared<int>();
  Fifo<std::shared_ptr<int>> fifo;
  for (int i = 0; i < 5; ++i) fifo.push_back(item);
  fifo.pop_front();
  EXPECT_EQ(item.use_count(), 5);
}

}  // namespace
}  // namespace quorate
