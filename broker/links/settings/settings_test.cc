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

}  // namespace

}  // namespace quorate::links
