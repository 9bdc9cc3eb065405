#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <tuple>
#include <vector>

#include "broker/fields/field_table.h"
#include "broker/message/properties.h"
#include "broker/stomp/codec/delivery_name.h"
#include "broker/stomp/codec/destination.h"
#include "broker/stomp/codec/greeting.h"
#include "broker/stomp/codec/message_headers.h"
#include "broker/stomp/codec/queue_headers.h"

namespace quorate::stomp {

namespace {

using fields::FieldValue;
using Kind = Destination::Kind;

struct Headers {
  explicit Headers(const std::string& lines) : head("SEND\n" + lines + "\n\n") {}

  std::string head;
  Frame frame{head, "", Version::k12};
  HeaderReader reader{frame};
};

TEST(DestinationTest, NamesAnExchangeAndAKey) {
  const std::vector<std::tuple<std::string, Kind, std::string, std::string>> cases = {
      {"jobs", Kind::kQueue, "", "jobs"},
      {"/queue/a%2Fb", Kind::kQueue, "", "a/b"},
      {"/amq/queue/a/b", Kind::kExistingQueue, "", "a/b"},
      {"/reply-queue/a%2F/b", Kind::kExistingQueue, "", "a%2F/b"},
      {"/topic/a/b.*", Kind::kTopic, "amq.topic", "a/b.*"},
      {"/exchange/x", Kind::kExchange, "x", ""},
      {"/exchange/x%2Fy/a/b", Kind::kExchange, "x/y", "a/b"}};
  for (const auto& [text, kind, exchange, key] : cases) {
    Headers headers("destination:" + text);
    const Destination read = Destination::Read(headers.reader);
    EXPECT_FALSE(headers.reader.refusal()) << text;
    EXPECT_EQ(std::tie(read.kind, read.exchange, read.key), std::tie(kind, exchange, key));
  }
}

TEST(DestinationTest, RefusesWhatNoQueueOrKeyCanBe) {
  for (const std::string& text :
       std::vector<std::string>{"", "/", "/queue", "/topic/", "/exchange//key", "/temp-queue/a",
                                "/queue/a\\nb", "/topic/\xff", std::string(256, 'q')}) {
    Headers headers("destination:" + text);
    Destination::Read(headers.reader);
    EXPECT_TRUE(headers.reader.refusal()) << text;
  }
}

TEST(DestinationTest, IsWrittenAsByRabbitMq) {
  EXPECT_EQ(DestinationOf("", "a/b", false), "/queue/a%2Fb");
  EXPECT_EQ(DestinationOf("amq.topic", "süß 5%", false), "/topic/s%C3%BC%C3%9F 5%25");
  EXPECT_EQ(DestinationOf("x", "", false), "/exchange/x");
  EXPECT_EQ(DestinationOf("x/y", "a/b", true), "/exchange/x%2Fy/a/b");
}

catalog::QueueDeclaration DeclarationFor(const std::string& lines) {
  Headers headers(lines);
  return ReadDeclaration(headers.reader, Destination::Read(headers.reader), "random");
}

TEST(QueueHeadersTest, ADurableSubscriptionHasTheNameThatRabbitMqGivesIt) {
  EXPECT_EQ(DeclarationFor("destination:/topic/news\nid:reader\ndurable:true").name,
            "stomp-subscription-4nVvzVGvGXmuH5JXuuSbkA");
}

TEST(QueueHeadersTest, EachDestinationHasItsDefaults) {
  // Durable, exclusive and auto-delete.
  const std::vector<std::tuple<std::string, bool, bool, bool>> cases = {
      {"/queue/q\npersistent:false", true, false, false},
      {"/queue/q\ndurable:false", false, true, true},
      {"/queue/q\ndurable:false\nexclusive:false", false, false, true},
      {"/topic/k", false, false, true},
      {"/topic/k\nid:1\npersistent:true\nauto-delete:false", true, false, false},
      {"/exchange/x", false, true, true}};
  for (const auto& [lines, durable, exclusive, auto_delete] : cases) {
    const catalog::QueueDeclaration made = DeclarationFor("destination:" + lines);
    EXPECT_EQ(std::tie(made.durable, made.exclusive, made.auto_delete),
              std::tie(durable, exclusive, auto_delete))
        << lines;
  }
}

TEST(MessageHeadersTest, RefusesWhatAPropertyCannotHold) {
  for (const std::string& line : std::vector<std::string>{
           "priority:256", "timestamp:-1", "persistent:1", "message-id:1",
           "type:" + std::string(256, 't'), std::string(256, 'n') + ":value"}) {
    Headers headers(line);
    ReadProperties(headers.reader, std::nullopt);
    EXPECT_TRUE(headers.reader.refusal()) << line;
  }
}

TEST(MessageHeadersTest, NoHeaderPassesForTheBrokersOrForAProperty) {
  fields::Table table;
  for (const std::string_view name :
       {"user-id", "user-id ", "\u00a0user-id", "ack", "content-length", "type", "app-id"})
    table.Set(name, FieldValue::String("header"));
  table.Set("flag", FieldValue::Bool(true)).Set("real", FieldValue::Double(1.5));
  const message::Properties properties{
      .headers = table.view(), .delivery_mode = 1, .reply_to = "answers", .type = "property"};
  std::string out;
  FrameWriter frame(out, "MESSAGE", Version::k12);
  WriteProperties(properties.Encode(), frame);
  EXPECT_EQ(out,
            "MESSAGE\nreply-to:/reply-queue/answers\ntype:property\npersistent:false\n"
            "app-id:header\nflag:true\n");
}

TEST(DeliveryNameTest, AnyConsumerTagSurvives) {
  for (const std::string_view tag : {"T_a", "T_@@", "T_a@", "T_a@@b@@1"}) {
    const std::string text = DeliveryName{tag, "session-x", 7}.ToText();
    const DeliveryName name = DeliveryName::Parse(text).value();
    EXPECT_EQ(std::tie(name.consumer_tag, name.session, name.tag), std::tuple(tag, "session-x", 7));
  }
  for (const std::string_view text : {"", "7", "a@@7", "@@@7", "a@@b@@", "a@@b@@-1"})
    EXPECT_FALSE(DeliveryName::Parse(text)) << text;
}

TEST(GreetingTest, HeartBeatsAreWholeSecondsAndAtLeastOne) {
  Headers headers("heart-beat:2500, 1");
  std::string out;
  WriteConnected(out, Version::k11, HeartBeats::Read(headers.reader), "s", "a:b");
  EXPECT_THAT(out, testing::StartsWith(
                       "CONNECTED\nversion:1.1\nheart-beat:1000,2000\nsession:s\nserver:a:b\n\n"));
  for (const std::string wish : {"1000", "a,b", "-1,0", "1,2,3"}) {
    Headers wrong("heart-beat:" + wish);
    HeartBeats::Read(wrong.reader);
    EXPECT_TRUE(wrong.reader.refusal()) << wish;
  }
}

}  // namespace

}  // namespace quorate::stomp
