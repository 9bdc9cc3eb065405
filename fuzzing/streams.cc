// What a client of the stream protocol can send to a node, and so to readers of AMQP 0-9-1.

#include "base/log.h"
#include "broker/amqp091/testing/rig.h"
#include "broker/message/conversion.h"
#include "broker/message/entry_batch.h"
#include "broker/message/properties.h"
#include "broker/stream/codec/deliver.h"
#include "fuzzing/lone_node.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

using session::testing::Wire;
using stream::Key;

// Returns whether the client was told of no error.
bool CheckStreamOutput(std::string_view rest) {
  bool clean = true;
  for (size_t size = 0; !rest.empty(); rest.remove_prefix(size)) {
    size = stream::SizeOfFrame(rest);
    CHECK(size <= rest.size());
    stream::FrameReader frame(rest.substr(0, size));
    if (frame.key() == Key::kDeliver) {
      frame.Bytes(frame.version() == 2 ? 9 : 1);
      stream::ReadDeliveredChunk(frame);
      CHECK(frame.ok());
    }
    if (frame.key() == Key::kPublishError || (frame.key() == Key::kClose && !frame.is_response()))
      clean = false;
  }
  return clean;
}

void CheckAmqpOutput(std::string_view rest) {
  while (!rest.empty()) {
    const auto [status, size, frame] = amqp091::ParseFrame(rest, amqp091::testing::kFrameMax);
    CHECK(status == amqp091::ParsedFrame::Status::kOk);
    constexpr size_t kBeforeProperties = 12;
    if (frame.type == amqp091::FrameType::kHeader)
      CHECK(message::Properties::Parse(frame.payload.substr(kBeforeProperties)).ok());
    if (frame.type == amqp091::FrameType::kMethod)
      CHECK(amqp091::IdOf(frame.payload) != amqp091::ConnectionClose::kId);
    rest.remove_prefix(size);
  }
}

// Each part is a frame without its size. Then a client of AMQP 0-9-1 reads the stream "s".
bool RunStreamConnection(std::string_view input) {
  Wire writer;
  Wire reader;
  LoneNode node;
  node.ConnectForStreams(writer);
  for (const std::string_view part : SplitParts(input)) {
    std::string frame;
    PutFixed(frame, static_cast<uint32_t>(part.size()));
    node.Feed(writer, frame.append(part));
  }

  node.Connect(reader);
  node.Feed(reader, amqp091::testing::Greeting(/*heartbeat=*/0));
  fields::Table start;
  start.Set("x-stream-offset", fields::FieldValue::String("first"));
  node.Feed(reader, amqp091::testing::Frames(
                        1, amqp091::BasicConsume{.queue = "s", .arguments = start.view()}));
  CheckAmqpOutput(reader.written);
  const bool clean = CheckStreamOutput(writer.written);

  node.HangUp({&writer, &reader});
  return clean;
}

std::string SampleSections() {
  const std::string headers = SampleTable();
  const message::Properties properties{.content_type = "text/plain",
                                       .headers = fields::TableView(headers),
                                       .priority = 3,
                                       .expiration = "90",
                                       .message_id = "m"};
  std::string sections;
  message::AppendAsAmqp10(
      {.exchange = "e", .routing_key = "k", .properties = properties.Encode(), .body = "body"},
      sections);
  return sections;
}

std::string PlainEntry(std::string_view sections) {
  std::string entry;
  PutFixed(entry, static_cast<uint32_t>(sections.size()));
  return entry.append(sections);
}

std::string BatchEntry(uint8_t codec, size_t plain_size, std::string_view packed) {
  std::string entry(1, static_cast<char>(0x80 | codec << 4));
  PutFixed(entry, uint16_t{1});
  PutFixed(entry, static_cast<uint32_t>(plain_size));
  return entry + PlainEntry(packed);
}

class StreamStory {
 public:
  StreamStory() {
    constexpr std::string_view kCredentials("\0guest\0guest", 12);
    Ask(Key::kPeerProperties).Put(stream::Pairs{{"product", "fuzz"}});
    Ask(Key::kSaslHandshake);
    Ask(Key::kSaslAuthenticate).Put("PLAIN").PutCount(kCredentials.size()).PutRaw(kCredentials);
    Tell(Key::kTune).Put(stream::kOfferedFrameSize).Put(uint32_t{60});
    Ask(Key::kOpen).Put("/");
    Ask(Key::kCreate).Put("s").Put(stream::Pairs{{"max-age", "1h"}, {"max-length-bytes", "900"}});
    Ask(Key::kDeclarePublisher).Put(uint8_t{1}).Put("writer").Put("s");
  }

  stream::FrameWriter Tell(Key key, uint16_t version = 1, bool is_response = false) {
    return {frames_.emplace_back(), key, is_response, version};
  }

  stream::FrameWriter Ask(Key key) {
    stream::FrameWriter frame = Tell(key);
    frame.Put(uint32_t{1});
    return frame;
  }

  void Subscribe(std::string_view name, const stream::Pairs& properties) {
    Ask(Key::kSubscribe)
        .Put(uint8_t{2})
        .Put(name)
        .Put(static_cast<uint16_t>(stream::OffsetKind::kTime))
        .Put(uint64_t{1})
        .Put(uint16_t{1})
        .Put(properties);
  }

  std::string Finish() {
    for (std::string& frame : frames_) frame.erase(0, sizeof(uint32_t));
    return JoinParts(frames_);
  }

 private:
  std::vector<std::string> frames_;
};

std::vector<std::string> StreamConnectionSeeds() {
  const std::string entry = PlainEntry(SampleSections());
  StreamStory reading;
  reading.Ask(Key::kCommandVersions)
      .PutCount(1)
      .Put(static_cast<uint16_t>(Key::kDeliver))
      .Put(uint16_t{1})
      .Put(uint16_t{2});
  reading.Tell(Key::kPublish)
      .Put(uint8_t{1})
      .PutCount(2)
      .Put(uint64_t{1})
      .PutRaw(entry)
      .Put(uint64_t{2})
      .PutRaw(BatchEntry(0, entry.size(), entry));
  reading.Tell(Key::kPublish, 2)
      .Put(uint8_t{1})
      .PutCount(1)
      .Put(uint64_t{3})
      .Put("red")
      .PutRaw(entry);
  reading.Subscribe("s", {{"filter.0", "red"}, {"match-unfiltered", "true"}});
  reading.Tell(Key::kCredit).Put(uint8_t{2}).Put(uint16_t{5});
  reading.Tell(Key::kStoreOffset).Put("reader").Put("s").Put(uint64_t{1});
  reading.Ask(Key::kQueryOffset).Put("reader").Put("s");
  reading.Ask(Key::kQuerySequence).Put("writer").Put("s");
  reading.Ask(Key::kStreamStats).Put("s");
  reading.Ask(Key::kUnsubscribe).Put(uint8_t{2});
  reading.Ask(Key::kDeletePublisher).Put(uint8_t{1});
  reading.Ask(Key::kClose).Put(stream::Code::kOk).Put("done");

  StreamStory partitions;
  partitions.Ask(Key::kCreateSuperStream)
      .Put("p")
      .PutCount(2)
      .Put("p-0")
      .Put("p-1")
      .PutCount(2)
      .Put("0")
      .Put("1")
      .PutCount(0);
  partitions.Ask(Key::kMetadata).PutCount(2).Put("s").Put("p-0");
  partitions.Ask(Key::kPartitions).Put("p");
  partitions.Ask(Key::kRoute).Put("1").Put("p");
  partitions.Subscribe("p-1",
                       {{"single-active-consumer", "true"}, {"name", "g"}, {"super-stream", "p"}});
  partitions.Tell(Key::kConsumerUpdate, 1, /*is_response=*/true)
      .Put(uint32_t{1})
      .Put(stream::Code::kOk)
      .Put(static_cast<uint16_t>(stream::OffsetKind::kFirst));
  partitions.Tell(Key::kHeartbeat);
  partitions.Ask(Key::kDeleteSuperStream).Put("p");
  partitions.Ask(Key::kDelete).Put("s");
  return {reading.Finish(), partitions.Finish()};
}

// Returns whether it was a message of AMQP 1.0.
bool Convert(std::string_view sections) {
  message::ConversionScratch scratch;
  const message::Record record = message::FromAmqp10(sections, "s", scratch);
  CHECK(message::Properties::Parse(record.properties).ok());
  CHECK(record.exchange.size() <= UINT8_MAX && record.routing_key.size() <= UINT8_MAX);
  std::string again;
  message::AppendAsAmqp10(record, again);
  return record.body.size() < sections.size();
}

bool RunStreamEntries(std::string_view input) {
  ByteReader reader(input);
  const message::Entry entry = message::Entry::Read(reader);
  if (!reader.ok()) return false;
  if (!entry.is_batch()) return Convert(entry.payload);
  const std::optional<std::string> messages = message::UnpackBatch(entry);
  if (!messages) return false;
  for (ByteReader rest(*messages); !rest.empty();) {
    Convert(rest.Bytes(rest.Fixed<uint32_t>()));
    CHECK(rest.ok());
  }
  return true;
}

std::vector<std::string> StreamEntrySeeds() {
  using std::string_view_literals::operator""sv;
  const std::string entry = PlainEntry(SampleSections());
  // Each of the packed ones holds a message whose body is "body".
  constexpr size_t kPlainSize = 13;
  return {
      entry,
      BatchEntry(0, entry.size(), entry),
      BatchEntry(
          1, kPlainSize,
          "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x63\x60\x60\xe0\x64\x08\x2e\x5d\xc0\x92\x94\x9f\x52\x09\x00\x61\x05\xe8\x80\x0d\x00\x00\x00"sv),
      BatchEntry(
          2, kPlainSize,
          "\xff\x06\x00\x00\x73\x4e\x61\x50\x70\x59\x00\x13\x00\x00\x78\xd5\xcb\x97\x0d\x30\x00\x00\x00\x09\x00\x53\x75\xa0\x04\x62\x6f\x64\x79"sv),
      BatchEntry(
          3, kPlainSize,
          "\x04\x22\x4d\x18\x60\x40\x82\x0d\x00\x00\x80\x00\x00\x00\x09\x00\x53\x75\xa0\x04\x62\x6f\x64\x79\x00\x00\x00\x00"sv),
      BatchEntry(
          4, kPlainSize,
          "\x28\xb5\x2f\xfd\x20\x0d\x69\x00\x00\x00\x00\x00\x09\x00\x53\x75\xa0\x04\x62\x6f\x64\x79"sv)};
}

}  // namespace

const Target kStreamConnection{"stream_connection", RunStreamConnection, StreamConnectionSeeds};
const Target kStreamEntries{"stream_entries", RunStreamEntries, StreamEntrySeeds};

}  // namespace quorate::fuzzing
