#include "broker/links/settings/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace quorate::links {

namespace {

using fields::FieldValue;
using testing::HasSubstr;
using testing::Not;

proto::LinkDefinition ShovelWith(std::string_view key, const FieldValue& value) {
  fields::Table table;
  table.Set("src-uri", FieldValue::String("amqp://"))
      .Set("src-queue", FieldValue::String("q"))
      .Set("dest-uri", FieldValue::String("amqp://"))
      .Set(key, value);
  proto::LinkDefinition link;
  link.set_component(proto::LinkDefinition::SHOVEL);
  SetValue(link, FieldValue::Nested(table.view()));
  return link;
}

TEST(Address, DecodesEachPart) {
  const auto address =
      Address::Parse("amqps://a%40b:p%2Fw@[::1]/%2Fshop?heartbeat=3&cacertfile=/ca", "/");
  ASSERT_TRUE(address.ok());
  EXPECT_EQ(address->user + " " + address->password + " " + address->vhost, "a@b p/w /shop");
  EXPECT_EQ(address->place.endpoint.ToText(), "[::1]:5671");
  EXPECT_EQ(address->heartbeat_seconds, 3);
  EXPECT_TRUE(address->place.tls.value_or(net::ClientTls{.verifies = false}).verifies);
  EXPECT_EQ(address->shown, "amqps://[::1]/%2Fshop");
}

TEST(Address, WithoutAHostIsThisCluster) {
  EXPECT_TRUE(Address::Parse("amqp://", "own")->is_local());
  EXPECT_EQ(Address::Parse("amqp://", "own")->vhost, "own");
  EXPECT_EQ(Address::Parse("amqp:///other", "own")->vhost, "other");
  EXPECT_FALSE(Address::Parse("amqp://:5673", "own")->is_local());
}

TEST(Address, NeverShowsAPasswordEvenOfAMalformedUri) {
  for (const char* uri : {"amqp://u:hunter2@h", "amqp://u:12/hunter2@h", "amqp://u:12?hunter2@h",
                          "amqp://u:a@hunter2@h", "amqps://h?password=hunter2", "u:hunter2@h",
                          "amqp://u:hunter2 @h", "amqp://u:hunter2"}) {
    const auto address = Address::Parse(uri, "/");
    EXPECT_THAT(HidePasswords(uri) + (address.ok() ? address->shown : address.status().ToString()),
                Not(HasSubstr("hunter2")))
        << uri;
  }
}

TEST(ShovelSettings, NameTheKeyThatIsWrong) {
  EXPECT_TRUE(ReadShovel(ShovelWith("dest-queue", FieldValue::String("to")))->awaits_confirms);
  for (const auto& [key, value] : std::vector<std::pair<const char*, FieldValue>>{
           {"src-exchange", FieldValue::String("beside a queue")},
           {"ack-mode", FieldValue::String("sometimes")},
           {"src-prefetch-count", FieldValue::Integer(-1)},
           {"dest-protocol", FieldValue::String("amqp10")},
           {"dest-uri", FieldValue::String("http://h")},
           {"dest-queue", FieldValue::String(std::string(256, 'q'))},
           {"src-delete-after", FieldValue::String("a while")},
           {"src-queu", FieldValue::String("q")}}) {
    EXPECT_THAT(ReadShovel(ShovelWith(key, value)).status().ToString(), HasSubstr(key));
  }
}

absl::StatusOr<Address> ParseAmqp10(std::string_view uri) {
  return Address::Parse(uri, "/", Address::Protocol::kAmqp10);
}

TEST(Amqp10Address, NamesAVirtualHostByItsHostnameOrItsPath) {
  EXPECT_EQ(ParseAmqp10("amqp://h")->amqp10.hostname, "h");
  EXPECT_EQ(ParseAmqp10("amqp://h/shop")->amqp10.hostname, "vhost:shop");
  EXPECT_EQ(ParseAmqp10("amqp://?hostname=vhost:shop")->vhost, "shop");
  EXPECT_EQ(ParseAmqp10("amqp://?hostname=other")->amqp10.hostname, "vhost:/");
  EXPECT_EQ(ParseAmqp10("amqp://u:p@h?sasl=plain&hostname=vhost:a%20b")->shown,
            "amqp://h?hostname=vhost:a%20b");
}

TEST(Amqp10Address, ChoosesItsMechanism) {
  EXPECT_TRUE(ParseAmqp10("amqp://h")->amqp10.is_anonymous);
  EXPECT_FALSE(ParseAmqp10("amqp://u:p@h")->amqp10.is_anonymous);
  EXPECT_EQ(ParseAmqp10("amqp://u:p@h?sasl=anon")->user, "guest");
  EXPECT_TRUE(ParseAmqp10("amqps://h?sasl=external")->is_external);
}

TEST(Amqp10Address, RefusesBadOptions) {
  for (const char* uri : {"amqp://h?sasl=plain", "amqp://h?sasl=gssapi", "amqp://h/a?hostname=b",
                          "amqp://h?max_frame_size=511", "amqp://h?idle_time_out=soon"})
    EXPECT_FALSE(ParseAmqp10(uri).ok()) << uri;
}

proto::LinkDefinition Amqp10ShovelWith(std::string_view key, const FieldValue& value) {
  fields::Table table;
  for (const std::string side : {"src", "dest"}) {
    table.Set(side + "-uri", FieldValue::String("amqp://"))
        .Set(side + "-protocol", FieldValue::String("amqp10"))
        .Set(side + "-address", FieldValue::String("/queues/" + side));
  }
  proto::LinkDefinition link;
  link.set_component(proto::LinkDefinition::SHOVEL);
  SetValue(link, FieldValue::Nested(table.Set(key, value).view()));
  return link;
}

FieldValue ObjectWith(std::string_view key, const FieldValue& value) {
  return FieldValue::Nested(fields::Table().Set(key, value).view());
}

TEST(ShovelSettings, KnowAnEndInAmqp10) {
  const proto::LinkDefinition link = Amqp10ShovelWith("src-delete-after", FieldValue::Integer(3));
  EXPECT_EQ(ReadShovel(link)->destination.address, "/queues/dest");
  EXPECT_TRUE(HasAmqp10End(link));
  EXPECT_FALSE(HasAmqp10End(ShovelWith("dest-queue", FieldValue::String("to"))));
}

TEST(ShovelSettings, NameTheKeyThatIsWrongForAmqp10) {
  const FieldValue text = FieldValue::String("text");
  for (const auto& [key, value] : std::vector<std::pair<const char*, FieldValue>>{
           {"src-address", FieldValue::String("")},
           {"src-queue", text},
           {"dest-protocol", FieldValue::String("amqp091")},
           {"src-delete-after", FieldValue::String("queue-length")},
           {"dest-publish-properties", ObjectWith("app_id", text)},
           {"dest-properties", ObjectWith("colour", text)},
           {"dest-properties", ObjectWith("group_sequence", FieldValue::Integer(-1))},
           {"dest-message-annotations", ObjectWith("reserved", text)},
           {"dest-application-properties", ObjectWith("nested", ObjectWith("a", text))}}) {
    EXPECT_THAT(ReadShovel(Amqp10ShovelWith(key, value)).status().ToString(), HasSubstr(key));
  }
}

}  // namespace

}  // namespace quorate::links
