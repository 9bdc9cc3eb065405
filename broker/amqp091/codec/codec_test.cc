#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/amqp091/codec/frame.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/codec/reply_code.h"
#include "broker/fields/field_table.h"
#include "broker/message/properties.h"

namespace quorate::amqp091 {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

// Makes values of every type from a seed.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  size_t Below(size_t limit) { return random_() % limit; }

  std::string Bytes(size_t size) {
    std::string bytes(size, 0);
    std::ranges::generate(bytes, [this] { return static_cast<char>(random_()); });
    return bytes;
  }

  fields::FieldValue Value(int depth) {
    static constexpr std::pair<char, size_t> kScalars[] = {
        {'t', 1}, {'b', 1}, {'B', 1}, {'s', 2}, {'u', 2}, {'I', 4}, {'i', 4}, {'l', 8},
        {'L', 8}, {'f', 4}, {'d', 8}, {'D', 5}, {'T', 8}, {'V', 0}, {'S', 9}, {'x', 300}};
    if (depth > 0 && Below(4) == 0) return fields::FieldValue::Nested(AnyTable(depth - 1).view());
    if (depth > 0 && Below(4) == 0) {
      return fields::FieldValue::Array(std::vector{Value(depth - 1), Value(depth - 1)});
    }
    const auto [letter, size] = kScalars[Below(std::size(kScalars))];
    return fields::FieldValue(
        fields::FieldView(static_cast<fields::FieldType>(letter), Bytes(size)));
  }

  fields::Table AnyTable(int depth) {
    fields::Table table;
    for (size_t count = Below(6); count > 0; --count) table.Set(Bytes(Below(5)), Value(depth));
    return table;
  }

  void Damage(std::string& bytes) {
    if (bytes.empty()) return;
    bytes[Below(bytes.size())] = static_cast<char>(random_());
    if (Below(2) == 0) bytes.resize(Below(bytes.size()));
  }

 private:
  std::mt19937_64 random_;
};

fields::Table Nest(int depth) {
  fields::Table table;
  for (; depth > 1; --depth)
    table = fields::Table().Set("k", fields::FieldValue::Nested(table.view()));
  return table;
}

TEST(FailureTest, TextStartsWithTheCodesName) {
  const Failure error(ReplyCode::kNotFound, "no queue 'q'");
  EXPECT_EQ(error.text, "NOT_FOUND - no queue 'q'");
  EXPECT_FALSE(error.closes_connection());
  EXPECT_TRUE(Failure(ReplyCode::kNotAllowed, "").closes_connection());
}

TEST(FailureTest, LongTextIsCutBetweenCharacters) {
  for (size_t padding = 0; padding < 4; ++padding) {
    std::string detail(padding, 'x');
    for (int count = 0; count < 100; ++count) detail += "🐇";
    const std::string text = Failure(ReplyCode::kNotFound, detail).text;
    EXPECT_LE(text.size(), 255);
    EXPECT_GE(text.size(), 252);
    EXPECT_TRUE(text.ends_with("🐇"));
  }
}

TEST(FieldTableTest, IntegersKeepTheirSignAndCompareAcrossWidths) {
  EXPECT_EQ(fields::FieldView(fields::FieldType::kInt8, "\xff").AsInteger(), -1);
  EXPECT_EQ(fields::FieldView(fields::FieldType::kUint8, "\xff").AsInteger(), 255);
  EXPECT_EQ(fields::FieldView(fields::FieldType::kUint32, "\xff\xff\xff\xff").AsInteger(),
            0xffffffff);
  EXPECT_TRUE(fields::FieldView(fields::FieldType::kInt16, "\xff\xfe") ==
              fields::FieldValue::Integer(-2).view());
  EXPECT_FALSE(fields::FieldView(fields::FieldType::kUint16, "\xff\xfe") ==
               fields::FieldValue::Integer(-2).view());
  EXPECT_FALSE(fields::FieldValue::Bool(true).view() == fields::FieldValue::Integer(1).view());
  EXPECT_FALSE(fields::FieldValue::Integer(1).view() == fields::FieldValue::String("1").view());
}

TEST(FieldTableTest, SetReplacesAndEraseRemoves) {
  fields::Table table;
  table.Set("a", fields::FieldValue::Integer(1)).Set("b", fields::FieldValue::Bool(true));
  table.Set("a", fields::FieldValue::String("new")).Erase("b");
  EXPECT_EQ(table.bytes(), "\1aS\0\0\0\3new"sv);
  EXPECT_EQ(table.view().Find("a").value_or(fields::FieldView()).AsString(), "new");
  EXPECT_FALSE(table.view().Find("b").has_value());
}

TEST(FieldTableTest, CanonicalFormIgnoresOrderAndWidthButNotValues) {
  const std::string canonical = fields::TableView("\1ab\1\1bV"sv).Canonical();
  EXPECT_EQ(fields::TableView("\1bV\1as\0\1"sv).Canonical(), canonical);
  EXPECT_NE(fields::TableView("\1bV\1as\0\2"sv).Canonical(), canonical);
}

TEST(FieldTableTest, MalformedTablesAreInvalid) {
  for (const auto bytes : {"\1k"sv, "\1k?"sv, "\5k"sv, "\1kS\0\0\0\11abc"sv, "\1kA\0\0\0\1I"sv}) {
    EXPECT_FALSE(fields::TableView(bytes).Validate().ok());
  }
}

TEST(FieldTableTest, NestingIsLimited) {
  EXPECT_TRUE(Nest(fields::kMaxNesting).view().Validate().ok());
  EXPECT_FALSE(Nest(fields::kMaxNesting + 1).view().Validate().ok());
}

TEST(FieldTableTest, RandomTablesRoundTripAndEqualTheirReversal) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    const fields::Table table = Generator(seed).AnyTable(3);
    ASSERT_TRUE(table.view().Validate().ok());
    fields::Table copy;
    std::string reversed;
    for (const auto& [name, value] : table.view()) {
      copy.Set(name, value);
      reversed.insert(0, fields::Table().Set(name, value).bytes());
    }
    EXPECT_EQ(copy.bytes(), table.bytes());
    const std::string canonical = table.view().Canonical();
    EXPECT_EQ(fields::TableView(reversed).Canonical(), canonical);
    EXPECT_EQ(fields::TableView(canonical).Canonical(), canonical);
  }
}

TEST(PropertiesTest, EncodingFollowsTheSpecification) {
  const message::Properties properties{.content_type = "a", .priority = 7, .cluster_id = "z"};
  EXPECT_EQ(properties.Encode(), "\x88\x04\1a\7\1z"sv);
}

TEST(PropertiesTest, MalformedPropertiesAreRefused) {
  for (const auto bytes : {""sv, "\0\1"sv, "\0\0x"sv, "\x80\0\5a"sv, "\x20\0\0\0\0\3\1k?"sv}) {
    EXPECT_FALSE(message::Properties::Parse(bytes).ok());
  }
}

TEST(PropertiesTest, RandomPropertiesRoundTripAndDamagedOnesParseOnlyAsThemselves) {
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const fields::Table headers = generator.AnyTable(2);
    const std::string text = generator.Bytes(generator.Below(256));
    message::Properties properties;
    if (generator.Below(2) == 0) properties.headers = headers.view();
    if (generator.Below(2) == 0) properties.delivery_mode = generator.Below(256);
    if (generator.Below(2) == 0) properties.timestamp = generator.Below(SIZE_MAX);
    for (auto* field : {&properties.content_type, &properties.reply_to, &properties.app_id}) {
      if (generator.Below(2) == 0) *field = text;
    }
    std::string bytes = properties.Encode();
    const auto parsed = message::Properties::Parse(bytes);
    ASSERT_TRUE(parsed.ok());
    EXPECT_TRUE(*parsed == properties);

    generator.Damage(bytes);
    if (const auto damaged = message::Properties::Parse(bytes); damaged.ok()) {
      EXPECT_EQ(damaged->Encode(), bytes);
    }
  }
}

TEST(FrameTest, FrameIsIncompleteUntilItsLastByte) {
  std::string bytes;
  const Frame frame{FrameType::kBody, 258, "body"};
  AppendFrame(bytes, frame);
  EXPECT_EQ(bytes, "\3\1\2\0\0\0\4body\xce"sv);
  for (size_t size = 0; size < bytes.size(); ++size) {
    const ParsedFrame parsed = ParseFrame(std::string_view(bytes).substr(0, size), kMinFrameMax);
    EXPECT_EQ(parsed.status, ParsedFrame::Status::kIncomplete);
    EXPECT_GT(parsed.size, size);
  }
  EXPECT_TRUE(ParseFrame(bytes, kMinFrameMax).frame == frame);
}

TEST(FrameTest, EachFaultHasItsStatus) {
  using enum ParsedFrame::Status;
  EXPECT_EQ(ParseFrame("\3\0\1\xff\xff\xff\xff"sv, kMinFrameMax).status, kTooLarge);
  EXPECT_EQ(ParseFrame("\4\0\1\0\0\0\0\xce"sv, kMinFrameMax).status, kUnknownType);
  EXPECT_EQ(ParseFrame("\3\0\1\0\0\0\0\0"sv, kMinFrameMax).status, kBadEnd);
}

TEST(FrameTest, BodyIsSplitToFitFrameMax) {
  const std::string body = Generator(1).Bytes((2 * (kMinFrameMax - kFrameOverhead)) + 1);
  std::string bytes;
  AppendContent(bytes, 1, "\0\0"sv, body, kMinFrameMax);

  std::vector<std::string_view> payloads;
  for (std::string_view rest = bytes; !rest.empty();) {
    const ParsedFrame parsed = ParseFrame(rest, kMinFrameMax);
    ASSERT_EQ(parsed.status, ParsedFrame::Status::kOk);
    payloads.push_back(parsed.frame.payload);
    rest.remove_prefix(parsed.size);
  }
  ASSERT_EQ(payloads.size(), 4);
  const auto header = ContentHeader::Parse(payloads[0]).value_or(ContentHeader());
  EXPECT_EQ(header.body_size, body.size());
  EXPECT_EQ(header.properties, "\0\0"sv);
  EXPECT_EQ(Text(payloads[1], payloads[2], payloads[3]), body);
}

template <typename Method>
std::string PayloadOf(const Method& method) {
  std::string bytes;
  AppendMethod(bytes, 1, method);
  return std::string(ParseFrame(bytes, SIZE_MAX).frame.payload);
}

TEST(MethodTest, NeighbouringBitsShareAByte) {
  EXPECT_EQ(PayloadOf(QueueDeclare{.queue = "q", .durable = true, .no_wait = true}),
            "\0\x32\0\x0a\0\0\1q\x12\0\0\0\0"sv);
}

TEST(MethodTest, NamesMustBeUtf8) {
  EXPECT_TRUE(HasUtf8Names(QueueBind{.queue = "a\0"sv, .routing_key = "é€😀"}));
  // Cut short, a stray continuation, overlong, a surrogate, and beyond U+10FFFF.
  for (const char* key : {"a\xc3", "\x80", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"}) {
    EXPECT_FALSE(HasUtf8Names(QueueBind{.routing_key = key}));
  }
}

TEST(MethodTest, RandomMethodsRoundTripAndNoOtherLengthParses) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    const fields::Table arguments = generator.AnyTable(1);
    const std::string name = generator.Bytes(generator.Below(256));
    const BasicConsume sent{.queue = name,
                            .no_ack = generator.Below(2) == 0,
                            .no_wait = generator.Below(2) == 0,
                            .arguments = arguments.view()};
    const std::string payload = PayloadOf(sent);
    const auto parsed = ParseMethod<BasicConsume>(payload).value_or(BasicConsume{.reserved = 1});
    EXPECT_TRUE(boost::pfr::structure_tie(parsed) == boost::pfr::structure_tie(sent));
    EXPECT_FALSE(ParseMethod<BasicConsume>(payload + "x").has_value());
    EXPECT_FALSE(ParseMethod<BasicConsume>(payload.substr(0, generator.Below(payload.size()))));
    EXPECT_FALSE(ParseMethod<QueueDeclare>(payload).has_value());
  }
}

}  // namespace
}  // namespace quorate::amqp091
