#include <gtest/gtest.h>

#include "broker/message/properties.h"
#include "broker/mqtt/codec/crossing.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/mqtt/testing/client_packets.h"

namespace quorate::mqtt {
namespace {

using std::string_view_literals::operator""sv;
using testing::Encode;

Reason ReadPublish(std::string_view properties, std::string_view topic = "a") {
  const std::string packet =
      testing::PublishPacket(Version::k5, {.topic = topic, .properties = properties});
  return Publish().Read(Packet::Of(packet), Version::k5).value_or(Fault{Reason::kSuccess}).reason;
}

TEST(PacketTest, TheSizeIsKnownFromAtMostFiveBytes) {
  EXPECT_EQ(Packet::SizeOf(""), 2);
  EXPECT_EQ(Packet::SizeOf("\x30\x80"), 3);
  EXPECT_EQ(Packet::SizeOf("\x30\x80\x01"), 131);
  EXPECT_EQ(Packet::SizeOf("\x30\xff\xff\xff\x7f"), 5 + (1 << 28) - 1);
  EXPECT_EQ(Packet::SizeOf("\x30\xff\xff\xff\xff"), Packet::kMalformedSize);
}

TEST(PacketTest, AWrongPublishNamesItsFault) {
  EXPECT_EQ(ReadPublish(Encode({{PropertyId::kMessageExpiry, 1}})), Reason::kSuccess);
  EXPECT_EQ(ReadPublish(Encode({{PropertyId::kMessageExpiry, 1}, {PropertyId::kMessageExpiry, 2}})),
            Reason::kProtocolError);
  EXPECT_EQ(ReadPublish(Encode({{PropertyId::kSubscriptionIdentifier, 1}})),
            Reason::kMalformedPacket);
  EXPECT_EQ(ReadPublish(Encode({{PropertyId::kTopicAlias, 0}})), Reason::kInvalidTopicAlias);
  EXPECT_EQ(ReadPublish(Encode({{.id = PropertyId::kResponseTopic, .text = "a/#"}})),
            Reason::kProtocolError);
  for (const std::string_view topic : {"a\0b"sv, "\xff"sv, "\xed\xa0\x80"sv})
    EXPECT_EQ(ReadPublish("", topic), Reason::kMalformedPacket);
}

TEST(TopicsTest, OnlyWholeLevelsAreWildcards) {
  for (const char* filter : {"#", "+", "/", "a/+/#", "a.b/*", "$share/g/#", "$share"})
    EXPECT_EQ(FindFilterFault(filter), "") << filter;
  for (const char* filter :
       {"", "a#", "a/#/b", "+a", "a\n", "$share/g", "$share/g/", "$share//a", "$share/+/a"})
    EXPECT_NE(FindFilterFault(filter), "") << filter;
}

TEST(CrossingTest, AnyRoutingKeyGivesAValidTopic) {
  EXPECT_EQ(TopicOfKey("süß.+.#.a/b"), "süß/_/_/a/b");
  EXPECT_EQ(TopicOfKey("a\0\n\xff"sv), "a___");
  EXPECT_EQ(TopicOfKey(""), "_");
}

TEST(CrossingTest, WhatAmqpCannotTakeIsCountedThereAndStaysForMqtt) {
  const std::string large(kLongestString, 'x');
  const std::string encoded = Encode({{.text = "CC", .value = "queue"},
                                      {.text = "a", .value = large},
                                      {.text = "b", .value = large}});
  RecordParts parts;
  const message::Record record = RecordOf(
      {.topic = "v1.2/x", .qos = 2, .properties = {.encoded = encoded}}, "", WallTime(), parts);
  const message::Properties properties = *message::Properties::Parse(record.properties);
  EXPECT_FALSE(properties.FindHeader("CC") || properties.FindHeader("b"));
  EXPECT_EQ(
      properties.FindHeader(message::kOmittedHeader).value_or(fields::FieldView()).AsInteger(), 2);

  RecordParts more;
  EXPECT_EQ(EnvelopeOf(record, Version::k5, more),
            (message::MqttEnvelope{.qos = 2, .topic = "v1.2/x", .properties = encoded}));
  message::Record dead_letter = record;
  dead_letter.routing_key = "dead.letters";
  EXPECT_EQ(EnvelopeOf(dead_letter, Version::k5, more).topic, "dead/letters");
}

}  // namespace
}  // namespace quorate::mqtt
