#include "broker/amqp10/wire/unsettled.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <utility>
#include <vector>

namespace quorate::amqp10 {

namespace {

// A link and a tag.
using Settled = std::vector<std::pair<int, uint64_t>>;

class NotingHolder final : public Unsettled::Holder {
 public:
  NotingHolder(int name, Settled& settled) : name_(name), settled_(settled) {}

  void Settle(IdRange tags, session::Outcome /*outcome*/,
              std::string_view /*annotations*/) override {
    for (; tags.begin < tags.end; ++tags.begin) settled_.emplace_back(name_, tags.begin);
  }

  uint64_t last_tag = 0;
  Lifetime lifetime;

 private:
  const int name_;
  Settled& settled_;
};

TEST(UnsettledTest, AgreesWithAPlainMapOnRangesThatReachAnywhere) {
  std::mt19937 random(1);
  Settled settled;
  std::array<NotingHolder, 2> holders{NotingHolder(0, settled), NotingHolder(1, settled)};
  Unsettled unsettled;
  std::map<int64_t, std::pair<int, uint64_t>> plain;
  int64_t next = 0;
  size_t total = 0;
  for (int step = 0; step < 3000; ++step) {
    const int name = static_cast<int>(random() % 2);
    NotingHolder& holder = holders.at(name);
    for (size_t left = random() % 6; left > 0; --left) {
      ASSERT_EQ(unsettled.Add(holder.lifetime.Refer<Unsettled::Holder>(holder), ++holder.last_tag),
                next);
      plain[next++] = {name, holder.last_tag};
    }
    if (random() % 50 == 0) {
      holder.lifetime.Reset();
      unsettled.Forget(
          std::erase_if(plain, [&](const auto& entry) { return entry.second.first == name; }));
    }
    const int64_t first = next - 1 - static_cast<int64_t>(random() % 40);
    const int64_t last = first + static_cast<int64_t>(random() % 7);
    unsettled.Settle(static_cast<uint32_t>(first), static_cast<uint32_t>(last),
                     session::Outcome::kAcknowledged, "");
    Settled expected;
    for (auto place = plain.lower_bound(first); place != plain.end() && place->first <= last;
         place = plain.erase(place))
      expected.push_back(place->second);
    total += expected.size();
    ASSERT_EQ(std::exchange(settled, {}), expected) << "step " << step;
  }
  EXPECT_GT(total, 3000);
}

}  // namespace

}  // namespace quorate::amqp10
