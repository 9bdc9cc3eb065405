#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/arguments/queue_arguments.h"

namespace quorate::catalog {
namespace {

using fields::FieldValue;
using Config = proto::QueueConfig;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using Arguments = std::vector<std::pair<std::string, FieldValue>>;

FieldValue Int(int64_t value) { return FieldValue::Integer(value); }
FieldValue Str(std::string_view value) { return FieldValue::String(value); }
FieldValue True() { return FieldValue::Bool(true); }

std::string Encode(const Arguments& arguments) {
  fields::Table table;
  for (const auto& [name, value] : arguments) table.Set(name, value);
  return table.bytes();
}

proto::QueueDefinition QueueWith(const Arguments& arguments) {
  proto::QueueDefinition definition;
  definition.set_vhost("/");
  definition.set_name("q");
  definition.set_durable(true);
  definition.set_arguments(Encode(arguments));
  return definition;
}

proto::ExchangeDefinition ExchangeWith(const std::string& type, const Arguments& arguments = {}) {
  proto::ExchangeDefinition definition;
  definition.set_vhost("/");
  definition.set_name("x");
  definition.set_type(type);
  definition.set_arguments(Encode(arguments));
  return definition;
}

// As the catalog would store it, which names its kind too.
std::string TextOf(const Refusal& refusal) { return refusal ? Refused(*refusal).text() : ""; }

auto Names(std::string_view argument) {
  return AllOf(StartsWith("PRECONDITION_FAILED - "), HasSubstr(Text("'", argument, "'")));
}

Config ConfigOf(const Arguments& arguments) {
  const QueueSettings settings = ReadQueueSettings(QueueWith(arguments));
  EXPECT_EQ(TextOf(settings.refusal), "");
  return settings.config;
}

std::string RefusalOf(const Arguments& arguments) {
  return TextOf(ReadQueueSettings(QueueWith(arguments)).refusal);
}

TEST(QueueArgumentsTest, PlainQueueHasNoFeatureAndUnknownArgumentsAddNone) {
  EXPECT_EQ(ConfigOf({}).ByteSizeLong(), 0);
  EXPECT_EQ(ConfigOf({{"x-owner", Str("billing")}, {"x-queue-mode", Str("lazy")}}).ByteSizeLong(),
            0);
}

TEST(QueueArgumentsTest, EveryFeatureReachesTheConfig) {
  const Config config = ConfigOf({{"x-message-ttl", Int(int64_t{1} << 37)},
                                  {"x-expires", Int(2)},
                                  {"x-max-length", Int(0)},
                                  {"x-max-length-bytes", Int(4)},
                                  {"x-overflow", Str("reject-publish-dlx")},
                                  {"x-dead-letter-exchange", Str("")},
                                  {"x-dead-letter-routing-key", Str("dead")},
                                  {"x-max-priority", Int(255)},
                                  {"x-single-active-consumer", True()},
                                  {"x-delivery-limit", Int(0)},
                                  {"x-delayed-retry-type", Str("returned")},
                                  {"x-delayed-retry-min", Int(5)},
                                  {"x-delayed-retry-max", Int(6)},
                                  {"x-message-deduplication", True()},
                                  {"x-cache-ttl", Int(7)},
                                  {"x-cache-size", Int(8)}});
  Config expected;
  expected.set_message_ttl_ms(uint64_t{1} << 37);
  expected.set_expires_ms(2);
  expected.set_max_length(0);
  expected.set_max_length_bytes(4);
  expected.set_overflow(Config::REJECT_PUBLISH_DLX);
  expected.set_dead_letters(true);
  expected.mutable_route()->set_virtual_host("/");
  expected.mutable_route()->set_queue("q");
  expected.mutable_route()->set_routing_key("dead");
  expected.set_max_priority(255);
  expected.set_single_active_consumer(true);
  expected.set_delivery_limit(0);
  expected.set_delayed_retry(Config::RETRY_RETURNED);
  expected.set_delayed_retry_min_ms(5);
  expected.set_delayed_retry_max_ms(6);
  expected.set_deduplicate(true);
  expected.set_deduplication_ttl_ms(7);
  expected.set_deduplication_size(8);
  EXPECT_EQ(config.SerializeAsString(), expected.SerializeAsString());
  EXPECT_EQ(ReadQueueSettings(QueueWith({{"x-consumer-timeout", Int(9)}})).consumer_timeout,
            Duration(9));
}

TEST(QueueArgumentsTest, AtLeastOnceKeepsDeadLettersUnlessTheLimitCouldNotBoundThem) {
  const auto keeps = [](Arguments arguments) {
    arguments.emplace_back("x-dead-letter-exchange", Str("dead"));
    return ConfigOf(arguments).keeps_dead_letters();
  };
  const std::pair<std::string, FieldValue> safe = {"x-dead-letter-strategy", Str("at-least-once")};
  EXPECT_FALSE(keeps({{"x-dead-letter-strategy", Str("at-most-once")}}));
  EXPECT_TRUE(keeps({safe}));
  EXPECT_TRUE(keeps({safe, {"x-max-length", Int(1)}, {"x-overflow", Str("reject-publish")}}));
  EXPECT_FALSE(keeps({safe, {"x-max-length", Int(1)}}));
}

TEST(QueueArgumentsTest, QuorumTypeBringsItsDefaultsAndMustBeReplicated) {
  const std::pair<std::string, FieldValue> quorum = {"x-queue-type", Str("quorum")};
  EXPECT_EQ(ConfigOf({quorum}).delivery_limit(), 20);
  EXPECT_EQ(ConfigOf({quorum}).max_priority(), 31);
  EXPECT_FALSE(ConfigOf({quorum, {"x-delivery-limit", Int(-1)}}).has_delivery_limit());

  proto::QueueDefinition definition = QueueWith({quorum});
  definition.set_durable(false);
  EXPECT_THAT(TextOf(ReadQueueSettings(definition).refusal), Names("non-durable"));
  definition.mutable_owner();
  EXPECT_THAT(TextOf(ReadQueueSettings(definition).refusal), Names("exclusive-owner"));
}

TEST(QueueArgumentsTest, InvalidValueIsRefusedByName) {
  const Arguments invalid = {
      {"x-message-ttl", Int(-1)},
      {"x-message-ttl", Int(INT64_MAX)},
      {"x-expires", Int(0)},
      {"x-max-length", Str("10")},
      {"x-max-length-bytes", Int(-1)},
      {"x-overflow", Str("drop-tail")},
      {"x-dead-letter-exchange", Str(std::string(256, 'x'))},
      {"x-dead-letter-routing-key", Str("without an exchange")},
      {"x-dead-letter-strategy", Str("never")},
      {"x-max-priority", Int(256)},
      {"x-single-active-consumer", Int(1)},
      {"x-delivery-limit", Str("3")},
      {"x-delayed-retry-type", Str("some")},
      {"x-delayed-retry-min", Int(-1)},
      {"x-delayed-retry-max", Int(-1)},
      {"x-consumer-timeout", Int(0)},
      {"x-message-deduplication", Str("true")},
      {"x-cache-ttl", Int(0)},
      {"x-cache-size", Int(1'000'001)},
      {"x-queue-type", Str("heap")},
      {"x-queue-mode", Str("eager")},
      {"x-queue-version", Int(3)},
      {"x-quorum-initial-group-size", Int(0)},
      {"x-queue-leader-locator", Str("nearest")},
  };
  for (const auto& [name, value] : invalid) {
    EXPECT_THAT(RefusalOf({{name, value}}), Names(name));
    EXPECT_THAT(RefusalOf({{name, FieldValue::Double(1.5)}}), Names(name));
  }
}

TEST(QueueArgumentsTest, DelayedRetryNeedsAMinimumNoGreaterThanItsMaximum) {
  Arguments arguments = {{"x-delayed-retry-type", Str("all")}};
  EXPECT_THAT(RefusalOf(arguments), Names("x-delayed-retry-min"));
  arguments.emplace_back("x-delayed-retry-min", Int(100));
  EXPECT_EQ(ConfigOf(arguments).delayed_retry_max_ms(), 100);
  arguments.emplace_back("x-delayed-retry-max", Int(99));
  EXPECT_THAT(RefusalOf(arguments), Names("x-delayed-retry-max"));
}

TEST(QueueArgumentsTest, AStreamHasItsRetention) {
  const Config::Stream stream = ConfigOf({{"x-queue-type", Str("stream")},
                                          {"x-max-age", Str("2D")},
                                          {"x-max-length-bytes", Int(9)}})
                                    .stream();
  EXPECT_EQ(stream.max_age_ms(), 172'800'000);
  EXPECT_EQ(stream.max_bytes(), 9);
  for (const char* age : {"", "2", "D", "0D", "-1D", "1.5h", "2d", "2D ", "99999999999999999999s"})
    EXPECT_THAT(RefusalOf({{"x-queue-type", Str("stream")}, {"x-max-age", Str(age)}}),
                Names("x-max-age"))
        << age;
}

TEST(QueueArgumentsTest, StreamsAndQueuesRefuseEachOthersArguments) {
  for (const char* name : {"x-max-age", "x-stream-max-segment-size-bytes", "x-initial-cluster-size",
                           "x-stream-filter-size-bytes"})
    EXPECT_THAT(RefusalOf({{name, Int(1)}}), AllOf(Names(name), HasSubstr("only for streams")));
  for (const char* name : {"x-message-ttl", "x-max-length", "x-expires", "x-max-priority"})
    EXPECT_THAT(RefusalOf({{"x-queue-type", Str("stream")}, {name, Int(1)}}), Names(name));
}

TEST(QueueArgumentsTest, WhatIsKnownButNotImplementedIsRefusedByName) {
  for (const char* name : {"x-deduplication-header", "x-selector-fields",
                           "x-consumer-disconnected-timeout", "x-delayed-retry-multiplier"}) {
    EXPECT_THAT(RefusalOf({{name, Int(1)}}), AllOf(Names(name), HasSubstr("not implemented")));
  }
}

TEST(QueueArgumentsTest, RedeclarationMustAgreeOnKnownArgumentsOnly) {
  const std::pair<std::string, FieldValue> ttl = {"x-message-ttl", Int(7)};
  Vhost host{.name = "/"};
  const Queue queue{
      .name = "q",
      .traits = Shared(QueueTraits{.host = &host, .arguments = Encode({ttl}), .durable = true})};
  const auto redeclare = [&](const Arguments& arguments) {
    return TextOf(CheckEquivalent(QueueWith(arguments), queue));
  };
  EXPECT_EQ(redeclare({{"x-message-ttl",
                        FieldValue(fields::FieldView(fields::FieldType::kInt8, "\x07"))}}),
            "");
  EXPECT_EQ(redeclare({ttl, {"x-owner", Str("billing")}, {"x-queue-type", Str("classic")}}), "");
  EXPECT_EQ(redeclare({{"x-message-ttl", Int(8)}}),
            "PRECONDITION_FAILED - inequivalent arg 'x-message-ttl' for queue 'q' in vhost '/': "
            "received '8' but current is '7'");
  EXPECT_THAT(redeclare({}), HasSubstr("received none"));
  EXPECT_THAT(redeclare({{"x-message-ttl", Str("7")}}), HasSubstr("of type 'longstr'"));
  EXPECT_THAT(redeclare({ttl, {"x-queue-type", Str("quorum")}}), Names("x-queue-type"));
  EXPECT_THAT(redeclare({ttl, {"x-max-age", Str("1D")}}), Names("x-max-age"));

  proto::QueueDefinition other = QueueWith({ttl});
  other.set_durable(false);
  EXPECT_THAT(TextOf(CheckEquivalent(other, queue)), Names("durable"));
  other.mutable_owner();
  EXPECT_THAT(TextOf(CheckEquivalent(other, queue)), StartsWith("RESOURCE_LOCKED"));
}

TEST(ExchangeArgumentsTest, InvalidTypeOrArgumentIsRefusedByName) {
  const auto declare = [](const std::string& type, const Arguments& arguments = {}) {
    return TextOf(ReadExchangeSettings(ExchangeWith(type, arguments)).refusal);
  };
  EXPECT_THAT(declare("sideways"), Names("sideways"));
  EXPECT_THAT(declare("x-random"), AllOf(Names("x-random"), HasSubstr("not implemented")));
  EXPECT_THAT(declare("direct", {{"alternate-exchange", Int(1)}}), Names("alternate-exchange"));
  EXPECT_THAT(declare("direct", {{"x-message-deduplication", True()}}),
              Names("x-message-deduplication"));
  EXPECT_THAT(declare("direct", {{"x-delayed-exchange", True()}}), Names("x-delayed-exchange"));
  EXPECT_THAT(declare("x-delayed-message"), Names("x-delayed-type"));
  EXPECT_THAT(declare("x-delayed-message", {{"x-delayed-type", Str("x-delayed-message")}}),
              Names("x-delayed-type"));
  EXPECT_THAT(declare("x-consistent-hash", {{"hash-property", Str("app_id")}}),
              Names("hash-property"));
  EXPECT_THAT(declare("x-consistent-hash",
                      {{"hash-header", Str("h")}, {"hash-property", Str("timestamp")}}),
              HasSubstr("mutually exclusive"));
  EXPECT_EQ(declare("x-delayed-message", {{"x-delayed-type", Str("x-consistent-hash")}}), "");
}

TEST(ExchangeArgumentsTest, RedeclarationMustAgreeOnWhatDecidesRouting) {
  const std::pair<std::string, FieldValue> topic = {"x-delayed-type", Str("topic")};
  const Exchange exchange{.vhost = "/",
                          .name = "x",
                          .type = "x-delayed-message",
                          .arguments = Encode({topic}),
                          .delayed_queue = QueueRef()};
  const auto redeclare = [&](const std::string& type, const Arguments& arguments) {
    return TextOf(CheckEquivalent(ExchangeWith(type, arguments), exchange));
  };
  EXPECT_EQ(redeclare("x-delayed-message", {topic, {"x-owner", Str("billing")}}), "");
  EXPECT_THAT(redeclare("topic", {topic}), Names("type"));
  EXPECT_THAT(redeclare("x-delayed-message", {{"x-delayed-type", Str("direct")}}),
              Names("x-delayed-type"));
  EXPECT_THAT(redeclare("x-delayed-message", {topic, {"alternate-exchange", Str("spare")}}),
              Names("alternate-exchange"));
}

}  // namespace
}  // namespace quorate::catalog
