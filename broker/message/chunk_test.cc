#include "broker/message/chunk.h"

#include <gtest/gtest.h>

#include "broker/message/conversion.h"
#include "broker/message/entry_batch.h"
#include "broker/message/properties.h"

namespace quorate::message {
namespace {

using std::string_view_literals::operator""sv;

std::string Sized(std::string_view bytes) {
  std::string sized;
  PutFixed(sized, static_cast<uint32_t>(bytes.size()));
  return sized.append(bytes);
}

Entry EntryIn(std::string_view bytes) {
  ByteReader reader(bytes);
  return Entry::Read(reader);
}

std::string Batch(uint8_t codec, uint16_t messages, uint32_t plain_size, std::string_view packed) {
  std::string entry(1, static_cast<char>(0x80 | codec << 4));
  PutFixed(entry, messages);
  PutFixed(entry, plain_size);
  return entry + Sized(packed);
}

TEST(ChunkTest, LosesOnlyTheEntriesThatTheStreamHas) {
  ChunkBuilder builder;
  for (const uint64_t id : {3, 4, 900}) {
    builder.NoteId(id);
    builder.Add(EntryIn(Sized(std::to_string(id))));
  }
  const std::string encoded = WithoutDuplicates(builder.Finish("writer"), /*highest_id=*/3);
  ByteReader reader(encoded);
  const Chunk rest = Chunk::Of(ReadRecord(reader)).value();
  EXPECT_EQ(rest.data, Sized("4") + Sized("900"));
  EXPECT_EQ(rest.messages, 2);
  EXPECT_TRUE(rest.IsSound());
}

TEST(ChunkTest, ABatchHasAChunkOfItsOwn) {
  const std::string plain = Sized("a");
  const std::string batch = Batch(0, 2, 10, plain + plain);
  ChunkBuilder builder;
  builder.Add(EntryIn(plain));
  EXPECT_TRUE(builder.HasRoomFor(EntryIn(plain)));
  EXPECT_FALSE(builder.HasRoomFor(EntryIn(batch)));
  builder.Clear();
  builder.Add(EntryIn(batch));
  EXPECT_FALSE(builder.HasRoomFor(EntryIn(plain)));
  EXPECT_EQ(builder.Finish().messages, 2);
}

TEST(ChunkTest, ABatchThatIsNotWhatItSaysIsNotUnpacked) {
  const std::string two = Sized("a") + Sized("b");
  EXPECT_EQ(UnpackBatch(EntryIn(Batch(0, 2, 10, two))), two);
  for (const std::string& batch :
       {Batch(0, 1, 10, two), Batch(0, 3, 10, two), Batch(0, 2, 11, two), Batch(1, 2, 10, two),
        Batch(2, 2, 10, two), Batch(3, 2, 10, two), Batch(4, 2, 10, two), Batch(7, 2, 10, two),
        Batch(1, 2, UINT32_MAX, two)})
    EXPECT_EQ(UnpackBatch(EntryIn(batch)), std::nullopt);
}

TEST(ConversionTest, AMessageSurvivesTheWayThereAndBack) {
  fields::Table headers;
  headers.Set("count", fields::FieldValue::Integer(7))
      .Set("x-trace", fields::FieldValue::String("t"));
  const Properties sent{.content_type = "text/plain",
                        .headers = headers.view(),
                        .delivery_mode = 2,
                        .priority = 3,
                        .correlation_id = "c",
                        .reply_to = "r/1 +",
                        .message_id = "m",
                        .timestamp = 1700};
  std::string sections;
  AppendAsAmqp10({.exchange = "e", .routing_key = "k", .properties = sent.Encode(), .body = "body"},
                 sections);

  EXPECT_NE(sections.find("/queues/r%2F1%20%2B"), std::string::npos);

  ConversionScratch scratch;
  const Record record = FromAmqp10(sections, "other", scratch);
  EXPECT_EQ(record.exchange, "e");
  EXPECT_EQ(record.routing_key, "k");
  EXPECT_EQ(record.body, "body");
  Properties got = Properties::Parse(record.properties).value();
  EXPECT_EQ(got.FindHeader("count").value().AsInteger(), 7);
  EXPECT_EQ(got.FindHeader("x-trace").value().payload(), "t");
  got.headers = sent.headers;
  EXPECT_EQ(got, sent);
}

TEST(ConversionTest, BytesThatAreNoMessageBecomeTheBody) {
  std::string nested;
  for (int i = 0; i < 100'000; ++i) nested.append("\x00\x53\x77"sv);
  for (const std::string_view bytes :
       {"plain text"sv, "\x00\x53\x75\xb0\xff\xff\xff\xff"sv, std::string_view(nested)}) {
    ConversionScratch scratch;
    const Record record = FromAmqp10(bytes, "stream", scratch);
    EXPECT_EQ(record.body, bytes);
    EXPECT_EQ(record.routing_key, "stream");
  }
}

}  // namespace
}  // namespace quorate::message
