#include "broker/amqp10/filters/sql.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "broker/fields/field_table.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"

namespace quorate::amqp10 {

namespace {

using testing::HasSubstr;

// Of a message whose application property `text` is that.
bool Matches(std::string_view sql, std::string_view text) {
  fields::Table headers;
  headers.Set("text", fields::FieldValue::String(text))
      .Set("large", fields::FieldValue::Integer(INT64_MAX));
  std::string bytes;
  message::BeginAmqp10({.properties = message::Properties{.headers = headers.view()}.Encode()}, {},
                       bytes);
  const absl::StatusOr<Expression> expression = ParseSql(sql);
  EXPECT_EQ(expression.status(), absl::OkStatus()) << sql;
  return expression.ok() && expression->Matches(message::amqp10::Sections::Split(bytes).value_or(
                                                    message::amqp10::Sections()),
                                                WallTime());
}

std::string FaultOf(std::string_view sql) { return std::string(ParseSql(sql).status().message()); }

TEST(SqlTest, PatternsCountCharactersAndGoBack) {
  EXPECT_TRUE(Matches("text like '_x_'", "éx€"));
  EXPECT_FALSE(Matches("text LIKE '__x_'", "éx€"));
  EXPECT_TRUE(Matches("text LIKE '%ab_d%%z'", "abcabxdz"));
  EXPECT_TRUE(Matches("text LIKE 'é%éé' ESCAPE 'é'", "%é"));
}

TEST(SqlTest, LargeIntegersStayExact) {
  EXPECT_TRUE(Matches("large = 9223372036854775807 AND large - 1 < large AND large % 10 = 7", ""));
}

TEST(SqlTest, ACostlyPatternGivesUp) {
  const std::string sql = "text LIKE '%" + std::string(2000, 'a') + "b'";
  EXPECT_TRUE(Matches(sql, std::string(2100, 'a') + "b"));
  EXPECT_FALSE(Matches(sql, std::string(100'000, 'a') + "b"));
}

TEST(SqlTest, FaultsAreNamed) {
  EXPECT_THAT(FaultOf(std::string(1000, '(')), HasSubstr("more than 200 tokens"));
  EXPECT_THAT(FaultOf(std::string(4097, 'a')), HasSubstr("4096 characters"));
  EXPECT_THAT(FaultOf("a = 'open"), HasSubstr("byte 5"));
  EXPECT_THAT(FaultOf("a = 1 b"), HasSubstr("'b' is not expected"));
  EXPECT_THAT(FaultOf("p.colour = 1"), HasSubstr("no field 'p.colour'"));
}

}  // namespace

}  // namespace quorate::amqp10
