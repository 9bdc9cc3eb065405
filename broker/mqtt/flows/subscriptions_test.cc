#include "broker/mqtt/flows/subscriptions.h"

#include <gtest/gtest.h>

#include <list>
#include <random>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/message/mqtt_topics.h"
#include "broker/mqtt/codec/crossing.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/routing/subscriptions.h"
#include "broker/routing/topic_router.h"

namespace quorate::mqtt {
namespace {

// As the standard words it.
bool MatchesByLevels(const std::string& filter, const std::string& topic) {
  const std::vector<std::string> wanted = absl::StrSplit(filter, '/');
  const std::vector<std::string> levels = absl::StrSplit(topic, '/');
  if (topic.starts_with('$') && (wanted[0] == "+" || wanted[0] == "#")) return false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == "#") return true;
    if (i >= levels.size() || (wanted[i] != "+" && wanted[i] != levels[i])) return false;
  }
  return wanted.size() == levels.size();
}

// The router, a connection's copy and the registry's search each match in their own way.
TEST(SubscriptionsTest, AllThreeMatchersAgreeWithTheStandard) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): it must repeat.
  const auto draw = [&](bool is_filter) {
    constexpr std::array kWords{"a", "b", "", "a.b", ".", "*", "$a", "a.*", "+", "+"};
    std::vector<std::string> levels(1 + (random() % 3));
    for (std::string& level : levels)
      level = kWords.at(random() % (kWords.size() - (is_filter ? 0 : 2)));
    if (is_filter && random() % 4 == 0) levels.back() = "#";
    const std::string joined = absl::StrJoin(levels, "/");
    return joined.empty() ? "a" : joined;
  };
  size_t matched = 0;
  for (int round = 0; round < 60; ++round) {
    session::Usage usage;
    Subscriptions subscriptions(usage);
    routing::TopicRouter router;
    std::list<routing::Binding> bindings;
    std::map<const routing::Binding*, uint32_t> identifiers;
    for (uint32_t identifier = 1; identifier <= (round % 2 == 0 ? 6U : 80U); ++identifier) {
      const std::string filter = draw(/*is_filter=*/true);
      if (subscriptions.Find(filter) != nullptr) continue;
      const SubscriptionOptions options{.qos = 1, .identifier = identifier};
      subscriptions.Put(filter, options);
      const proto::BindingDefinition definition = BindingFor(filter, options, "queue");
      routing::Binding& binding = bindings.emplace_back(
          routing::Binding{"queue", definition.routing_key(), Shared(definition.arguments())});
      ASSERT_EQ(SubscriptionOf({.routing_key = binding.key, .arguments = *binding.arguments}, 1),
                std::pair(filter, options));
      routing::ReadSubscription(binding);
      router.Add(binding);
      identifiers[&binding] = identifier;
    }
    for (int i = 0; i < 100; ++i) {
      const std::string topic = draw(/*is_filter=*/false);
      std::multiset<uint32_t> expected;
      for (const auto& [filter, options] : subscriptions.all()) {
        ASSERT_EQ(message::FilterMatches(filter, topic), MatchesByLevels(filter, topic))
            << filter << " " << topic;
        if (!MatchesByLevels(filter, topic)) continue;
        EXPECT_TRUE(topic.starts_with(message::FixedStartOf(filter))) << filter << " " << topic;
        expected.insert(options.identifier);
      }
      matched += expected.size();
      std::multiset<uint32_t> by_connection;
      subscriptions.Match(topic, [&](const SubscriptionOptions& options) {
        by_connection.insert(options.identifier);
      });
      ASSERT_EQ(by_connection, expected) << topic;

      RecordParts parts;
      const message::Record record = RecordOf({.topic = topic}, "", WallTime(), parts);
      const routing::Envelope envelope{.routing_key = record.routing_key, .mqtt = record.mqtt};
      routing::ParsedEnvelope parsed(envelope);
      routing::Matches matches;
      router.Match(parsed, matches);
      std::multiset<uint32_t> by_router;
      for (const routing::Binding* match : matches) by_router.insert(identifiers.at(match));
      ASSERT_EQ(by_router, expected) << topic;
    }
    for (const routing::Binding& binding : bindings) router.Remove(binding);
  }
  EXPECT_GT(matched, 5000);
}

}  // namespace
}  // namespace quorate::mqtt
