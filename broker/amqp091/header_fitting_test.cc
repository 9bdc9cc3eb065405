#include "broker/amqp091/header_fitting.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/log.h"
#include "broker/message/properties.h"

namespace quorate::amqp091 {
namespace {

// Of a letter that died in `deaths` queues, the latest first, with a long CC key.
std::string LetterWith(size_t own_bytes, int deaths) {
  using fields::FieldValue;
  const std::vector keys{fields::FieldValue::String("key"),
                         fields::FieldValue::String(std::string(200, 'c'))};
  std::vector<fields::FieldValue> history;
  history.reserve(deaths);
  for (int i = 0; i < deaths; ++i) {
    history.push_back(
        fields::FieldValue::Nested(fields::Table()
                                       .Set("queue", fields::FieldValue::String(Text("q", i)))
                                       .Set("routing-keys", fields::FieldValue::Array(keys))
                                       .view()));
  }
  fields::Table headers;
  headers.Set("large", fields::FieldValue::String(std::string(own_bytes, 'x')))
      .Set("small", fields::FieldValue::Bool(true))
      .Set("x-death", fields::FieldValue::Array(history))
      .Set("x-last-death-queue", fields::FieldValue::String("q0"))
      .Set("x-delivery-count", fields::FieldValue::Integer(2));
  return message::Properties{.headers = headers.view(), .message_id = "id"}.Encode();
}

// The names of the headers, with the queues of x-death.
std::string Outline(const std::string& encoded) {
  const absl::StatusOr<message::Properties> properties = message::Properties::Parse(encoded);
  if (!properties.ok() || properties->message_id != "id") return "damaged";
  std::string text;
  for (const auto& [name, value] : properties->headers.value_or(fields::TableView())) {
    text += Text(name, " ");
    for (const fields::FieldView death : value.AsArray().value_or(fields::ArrayView(""))) {
      text += Text(death.AsTable()
                       .value_or(fields::TableView())
                       .Find("queue")
                       .value_or(fields::FieldView())
                       .payload(),
                   " ");
    }
  }
  return text;
}

TEST(HeaderFittingTest, WhatTheBrokerAddedGoesFirstAndTheLatestDeathLast) {
  const std::string letter = LetterWith(4000, 3);
  const size_t own = PublishedSize(letter);
  const auto outline = [&](size_t room) { return Outline(FitProperties(letter, room)); };
  EXPECT_EQ(outline(letter.size() - 1),
            "large small x-last-death-queue x-delivery-count x-death q0 q1 q2 ");
  EXPECT_EQ(outline(own + 120), "large small x-last-death-queue x-delivery-count x-death q0 ");
  EXPECT_EQ(outline(own + 90), "large small x-delivery-count x-death q0 ");
  EXPECT_EQ(outline(own), "large small ");
  EXPECT_EQ(outline(own - 1), "small x-omitted-headers ");
}

TEST(HeaderFittingTest, ResultAlwaysFits) {
  const size_t room = RoomForProperties(kMinFrameMax);
  for (size_t own_bytes = 3800; own_bytes < 4200; ++own_bytes) {
    const std::string fitted = FitProperties(LetterWith(own_bytes, 4), room);
    ASSERT_LE(fitted.size(), room);
    ASSERT_NE(Outline(fitted).find("small"), std::string::npos);
  }
  EXPECT_LE(FitProperties(std::string(5000, '?'), room).size(), room);
}

}  // namespace
}  // namespace quorate::amqp091
