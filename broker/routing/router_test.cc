#include "broker/routing/router.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <map>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/log.h"

namespace quorate::routing {
namespace {

using fields::FieldValue;
using fields::Table;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;

using Names = std::vector<std::string>;

// A router, and the bindings that it points to.
class Exchange {
 public:
  explicit Exchange(std::string_view type, const Table& arguments = {})
      : router_(MakeRouter(type, arguments.view())) {}

  void Bind(std::string destination, std::string key, const Table& arguments = {},
            bool to_exchange = false) {
    Entry& entry = entries_.emplace_back();
    entry.destination = std::move(destination);
    entry.binding = {entry.destination, std::move(key), Shared(arguments.bytes()), to_exchange};
    ASSERT_EQ(router_->FindFault(entry.binding), std::nullopt);
    router_->Add(entry.binding);
  }

  void Unbind(std::string_view destination) {
    const auto entry = std::ranges::find(entries_, destination, &Entry::destination);
    router_->Remove(entry->binding);
    entries_.erase(entry);
  }

  std::optional<std::string> FaultOf(std::string key, const Table& arguments = {}) const {
    return router_->FindFault({"queue", std::move(key), Shared(arguments.bytes())});
  }

  Matches Match(std::string_view key, const message::Properties& properties = {},
                std::span<const std::string_view> extra_keys = {}) {
    const std::string encoded = properties.Encode();
    const Envelope envelope{key, extra_keys, encoded};
    ParsedEnvelope message(envelope);
    Matches matches;
    router_->Match(message, matches);
    steps_ = message.steps();
    return matches;
  }

  // Sorted, with any duplicates left in.
  Names Route(std::string_view key, const message::Properties& properties = {},
              std::span<const std::string_view> extra_keys = {}) {
    Names names;
    for (const Binding* match : Match(key, properties, extra_keys)) {
      names.emplace_back(match->destination);
    }
    std::ranges::sort(names);
    return names;
  }

  // Of the last match.
  size_t steps() const { return steps_; }

  Names Route(const Table& headers) { return Route("", {.headers = headers.view()}); }

 private:
  struct Entry {
    std::string destination;
    Binding binding;
  };

  std::unique_ptr<Router> router_;
  std::list<Entry> entries_;
  size_t steps_ = 0;
};

Table One(std::string_view name, const FieldValue& value) { return Table().Set(name, value); }

TEST(RouterTest, UnknownTypeHasNoRouter) {
  EXPECT_EQ(MakeRouter("Direct", {}), nullptr);
  EXPECT_EQ(MakeRouter("", {}), nullptr);
}

TEST(RouterTest, BindingMatchesOnceHoweverManyKeysFitIt) {
  const std::vector<std::string_view> copies(1000, "red");
  for (const char* type : {"direct", "topic"}) {
    Exchange exchange(type);
    exchange.Bind("queue", "red");
    EXPECT_THAT(exchange.Route("red", {}, copies), ElementsAre("queue")) << type;
    EXPECT_THAT(exchange.Route("blue", {}, copies), ElementsAre("queue")) << type;
  }
}

TEST(DirectRouterTest, MatchesWholeKeysAndExtraKeys) {
  Exchange exchange("direct");
  exchange.Bind("a", "red");
  exchange.Bind("b", "red");
  exchange.Bind("c", "#");
  exchange.Bind("d", "");
  EXPECT_THAT(exchange.Route("red"), ElementsAre("a", "b"));
  EXPECT_THAT(exchange.Route("re"), IsEmpty());
  EXPECT_THAT(exchange.Route("", {}, std::vector<std::string_view>{"#"}), ElementsAre("c", "d"));

  exchange.Unbind("a");
  EXPECT_THAT(exchange.Route("red"), ElementsAre("b"));
  exchange.Unbind("b");
  EXPECT_THAT(exchange.Route("red"), IsEmpty());
}

TEST(FanoutRouterTest, IgnoresKeys) {
  Exchange exchange("fanout");
  exchange.Bind("a", "red");
  exchange.Bind("b", "green");
  EXPECT_THAT(exchange.Route("blue"), ElementsAre("a", "b"));
  exchange.Unbind("a");
  EXPECT_THAT(exchange.Route("red"), ElementsAre("b"));
}

TEST(TopicRouterTest, EmptyKeyHasNoWordsButOtherKeysMayHaveEmptyOnes) {
  Exchange exchange("topic");
  for (const char* pattern : {"", "#", "*", "*.*", "a.*", "a"}) exchange.Bind(pattern, pattern);
  EXPECT_THAT(exchange.Route(""), ElementsAre("", "#"));
  EXPECT_THAT(exchange.Route("."), ElementsAre("#", "*.*"));
  EXPECT_THAT(exchange.Route("a."), ElementsAre("#", "*.*", "a.*"));
}

// A matcher that backtracks would not finish this.
TEST(TopicRouterTest, ManyHashesDoNotMultiplyTheWork) {
  std::string pattern;
  for (int i = 0; i < 60; ++i) pattern += "#.a.";
  Exchange exchange("topic");
  exchange.Bind("queue", pattern + "b");
  const std::string key = absl::StrJoin(Names(126, "a"), ".");
  EXPECT_THAT(exchange.Route(key), IsEmpty());
  EXPECT_THAT(exchange.Route(key + ".b"), ElementsAre("queue"));
}

bool NaiveTopicMatch(std::span<const std::string> pattern, std::span<const std::string> key) {
  if (pattern.empty()) return key.empty();
  if (pattern[0] == "#") {
    return NaiveTopicMatch(pattern.subspan(1), key) ||
           (!key.empty() && NaiveTopicMatch(pattern, key.subspan(1)));
  }
  return !key.empty() && (pattern[0] == "*" || pattern[0] == key[0]) &&
         NaiveTopicMatch(pattern.subspan(1), key.subspan(1));
}

Names RandomWords(std::mt19937_64& random) {
  const Names vocabulary = {"a", "a", "b", "", "*", "#", "#", "a*"};
  Names words(random() % 6);
  for (std::string& word : words) word = vocabulary[random() % vocabulary.size()];
  // Joined, one empty word is the empty key.
  return words == Names{""} ? Names() : words;
}

// Takes a random binding out of both the exchange and its model.
template <typename Model>
void UnbindAny(std::mt19937_64& random, Exchange& exchange, Model& model) {
  const auto victim = std::next(model.begin(), static_cast<int>(random() % model.size()));
  exchange.Unbind(victim->first);
  model.erase(victim);
}

TEST(TopicRouterTest, AgreesWithANaiveMatcherWhileBindingsComeAndGo) {
  size_t matched = 0;
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    std::mt19937_64 random(seed);
    Exchange exchange("topic");
    std::map<std::string, Names> patterns;
    for (int step = 0; step < 400; ++step) {
      if (random() % 40 < patterns.size()) {
        UnbindAny(random, exchange, patterns);
      } else {
        const Names& pattern = patterns[Text(step)] = RandomWords(random);
        exchange.Bind(Text(step), absl::StrJoin(pattern, "."));
      }
      const Names words = RandomWords(random);
      Names expected;
      for (const auto& [name, pattern] : patterns) {
        if (NaiveTopicMatch(pattern, words)) expected.push_back(name);
      }
      const std::string key = absl::StrJoin(words, ".");
      ASSERT_EQ(exchange.Route(key), expected) << "seed " << seed << ", key '" << key << "'";
      matched += expected.size();
    }
  }
  EXPECT_GT(matched, 10'000);
}

TEST(HeadersRouterTest, NumbersMatchWhateverTheirWidth) {
  Exchange exchange("headers");
  exchange.Bind("queue", "", One("n", FieldValue::Integer(7)));
  EXPECT_THAT(exchange.Route(Table().Set("n", {fields::FieldType::kInt8, "\x07"})),
              ElementsAre("queue"));
  EXPECT_THAT(exchange.Route(One("n", FieldValue::String("7"))), IsEmpty());
}

TEST(HeadersRouterTest, WithoutConditionsAllMatchesEverythingAndAnyNothing) {
  Exchange exchange("headers");
  exchange.Bind("all", "");
  exchange.Bind("any", "", One("x-match", FieldValue::String("any")));
  EXPECT_THAT(exchange.Route("no headers"), ElementsAre("all"));
}

TEST(HeadersRouterTest, UnknownModeIsAFault) {
  const Exchange exchange("headers");
  EXPECT_THAT(exchange.FaultOf("", One("x-match", FieldValue::String("most"))),
              Optional(HasSubstr("x-match field value")));
  EXPECT_THAT(exchange.FaultOf("", One("x-match", FieldValue::Integer(1))),
              Optional(HasSubstr("x-match field type")));
}

// Each value is a position in the list of ToTable(), where 0 is void.
using Fields = std::map<std::string, size_t>;

Fields RandomFields(std::mt19937_64& random) {
  Fields fields;
  for (const char* name : {"a", "b", "c", "x-d"}) {
    if (random() % 2 == 0) fields[name] = random() % 4;
  }
  return fields;
}

Table ToTable(const Fields& fields) {
  const std::vector values = {FieldValue(), FieldValue::Integer(1), FieldValue::String("1"),
                              FieldValue::Bool(true)};
  Table table;
  for (const auto& [name, value] : fields) table.Set(name, values[value]);
  return table;
}

bool NaiveHeadersMatch(const std::string& mode, const Fields& conditions, const Fields& headers) {
  int asked = 0;
  int held = 0;
  for (const auto& [name, value] : conditions) {
    if (name == "x-d" && (mode == "all" || mode == "any")) continue;
    ++asked;
    if (headers.contains(name) && (value == 0 || headers.at(name) == value)) ++held;
  }
  return mode == "all" || mode == "all-with-x" ? held == asked : held > 0;
}

TEST(HeadersRouterTest, AgreesWithANaiveMatcherWhileBindingsComeAndGo) {
  const Names modes = {"all", "any", "all-with-x", "any-with-x"};
  size_t matched = 0;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    std::mt19937_64 random(seed);
    Exchange exchange("headers");
    std::map<std::string, std::pair<std::string, Fields>> rules;
    for (int step = 0; step < 300; ++step) {
      if (random() % 30 < rules.size()) {
        UnbindAny(random, exchange, rules);
      } else {
        const auto& [mode, conditions] =
            rules[Text(step)] = {modes[random() % modes.size()], RandomFields(random)};
        exchange.Bind(Text(step), "", ToTable(conditions).Set("x-match", FieldValue::String(mode)));
      }
      const Fields headers = RandomFields(random);
      Names expected;
      for (const auto& [name, rule] : rules) {
        if (NaiveHeadersMatch(rule.first, rule.second, headers)) expected.push_back(name);
      }
      ASSERT_EQ(exchange.Route(ToTable(headers)), expected) << "seed " << seed;
      matched += expected.size();
    }
  }
  EXPECT_GT(matched, 5'000);
}

TEST(HeadersRouterTest, TriesOnlyTheBindingsThatAMessageCouldMatch) {
  for (const char* mode : {"all", "any"}) {
    Exchange exchange("headers");
    auto measure = [&, bound = 0](int bindings) mutable {
      for (; bound < bindings; ++bound) {
        Table arguments = One("x-match", FieldValue::String(mode));
        if (mode == std::string("all")) arguments.Set("kind", FieldValue::String("order"));
        exchange.Bind(Text(bound), "", arguments.Set("tenant", FieldValue::Integer(bound)));
      }
      Table headers = One("kind", FieldValue::String("order"));
      EXPECT_THAT(exchange.Route(headers.Set("tenant", FieldValue::Integer(3))), ElementsAre("3"));
      return exchange.steps();
    };
    const size_t few = measure(10);
    EXPECT_EQ(measure(10'000), few) << mode;
  }
}

TEST(HeadersRouterTest, FindsValuesOfEveryKindWhateverTheirWidth) {
  using fields::FieldType;
  const auto narrow = [](FieldType type, std::string_view bytes) {
    return FieldValue(fields::FieldView(type, bytes));
  };
  const FieldValue one = FieldValue::Integer(1);
  const FieldValue small_one = narrow(FieldType::kInt8, "\1");
  const std::vector<std::pair<FieldValue, FieldValue>> equals = {
      {one, small_one},
      {FieldValue::Bool(true), narrow(FieldType::kBool, "\2")},
      {FieldValue::Double(1.5), narrow(FieldType::kFloat, {"\x3f\xc0\0\0", 4})},
      {FieldValue::String("text"), narrow(FieldType::kBytes, "text")},
      {FieldValue::Timestamp(7), FieldValue::Timestamp(7)},
      {FieldValue::Array({&one, 1}), FieldValue::Array({&small_one, 1})},
      {FieldValue::Nested(One("", one).view()), FieldValue::Nested(One("", small_one).view())}};
  Exchange exchange("headers");
  for (size_t i = 0; i < equals.size(); ++i) exchange.Bind(Text(i), "", One("h", equals[i].first));
  for (size_t i = 0; i < equals.size(); ++i) {
    EXPECT_THAT(exchange.Route(One("h", equals[i].second)), ElementsAre(Text(i)));
  }
}

TEST(TopicRouterTest, StopsSoonAfterItsBudgetIsSpent) {
  Exchange exchange("topic");
  for (int i = 0; i < 64; ++i) {
    std::string pattern = "#";
    for (int bit = 0; bit < 6; ++bit) pattern += (i >> bit) % 2 == 0 ? ".a" : ".*";
    exchange.Bind(Text(i), Text(pattern, ".", absl::StrJoin(Names(50, "#.a"), ".")));
  }
  const std::string key = absl::StrJoin(Names(128, "a"), ".");
  EXPECT_EQ(exchange.Route(key).size(), 64);
  EXPECT_LT(exchange.steps(), kMostSteps);

  exchange.Route(key, {}, std::vector<std::string_view>(490, key));
  EXPECT_GT(exchange.steps(), kMostSteps);
  EXPECT_LT(exchange.steps(), 2 * kMostSteps);
}

constexpr int kKeys = 10'000;

// The one destination of each key.
Names Spread(Exchange& exchange) {
  Names destinations;
  for (int key = 0; key < kKeys; ++key) {
    const Names names = exchange.Route(Text("key-", key));
    EXPECT_EQ(names.size(), 1);
    destinations.push_back(names.at(0));
  }
  return destinations;
}

TEST(HashRouterTest, SharesFollowTheWeights) {
  Exchange exchange(kConsistentHashType);
  EXPECT_THAT(exchange.Route("unbound"), IsEmpty());
  for (const char* weight : {"1", "2", "7"}) exchange.Bind(weight, weight);
  const Names spread = Spread(exchange);
  for (const int weight : {1, 2, 7}) {
    EXPECT_NEAR(std::ranges::count(spread, Text(weight)), weight * kKeys * 0.1, kKeys * 0.02);
  }
}

TEST(HashRouterTest, OrderOfBindingDoesNotMatter) {
  Exchange forwards(kConsistentHashType);
  Exchange backwards(kConsistentHashType);
  for (int i = 0; i < 8; ++i) {
    forwards.Bind(Text(i), "3");
    backwards.Bind(Text(7 - i), "3");
  }
  EXPECT_EQ(Spread(forwards), Spread(backwards));
}

TEST(HashRouterTest, OnlyTheKeysOfARemovedDestinationMove) {
  Exchange exchange(kConsistentHashType);
  for (const char* name : {"a", "b", "c"}) exchange.Bind(name, "1");
  const Names before = Spread(exchange);
  exchange.Unbind("b");
  const Names after = Spread(exchange);
  for (int key = 0; key < kKeys; ++key) ASSERT_EQ(before[key] != after[key], before[key] == "b");
}

TEST(HashRouterTest, QueueAndExchangeOfOneNameShareTheKeys) {
  Exchange exchange(kConsistentHashType);
  exchange.Bind("twin", "1");
  exchange.Bind("twin", "1", {}, /*to_exchange=*/true);
  int to_exchange = 0;
  for (int key = 0; key < kKeys; ++key) to_exchange += exchange.Match(Text(key)).at(0)->to_exchange;
  EXPECT_NEAR(to_exchange, kKeys * 0.5, kKeys * 0.02);
}

TEST(HashRouterTest, HashesAHeaderOrAPropertyInsteadOfTheKey) {
  Exchange by_key(kConsistentHashType);
  Exchange by_header(kConsistentHashType, One("hash-header", FieldValue::String("h")));
  Exchange by_id(kConsistentHashType, One("hash-property", FieldValue::String("correlation_id")));
  for (Exchange* exchange : {&by_key, &by_header, &by_id}) {
    for (int i = 0; i < 8; ++i) exchange->Bind(Text(i), "1");
  }
  for (int i = 0; i < 100; ++i) {
    const std::string value = Text(i);
    EXPECT_EQ(by_header.Route(One("h", FieldValue::String(value))), by_key.Route(value));
    EXPECT_EQ(by_id.Route("constant", {.correlation_id = value}), by_key.Route(value));
  }
  EXPECT_EQ(by_header.Route("no header").size(), 1);
}

// Nodes of different versions must agree, or an upgrade would send one key to two queues.
TEST(HashRouterTest, ChoiceIsTheSameInEveryVersion) {
  Exchange exchange(kConsistentHashType);
  for (const char* name : {"a", "b", "c", "d"}) exchange.Bind(name, "1");
  EXPECT_EQ(absl::StrJoin(Spread(exchange), "").substr(0, 24), "cbbdadcdccdbdbbdababbabb");
}

TEST(HashRouterTest, WeightMustBeAPositiveInteger) {
  const Exchange exchange(kConsistentHashType);
  for (const char* key : {"", "heavy", "1.5", "0", "-1", "99999999999999999999"}) {
    EXPECT_THAT(exchange.FaultOf(key), Optional(HasSubstr("binding key must be"))) << key;
  }
}

}  // namespace
}  // namespace quorate::routing
