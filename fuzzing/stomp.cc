#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/bytes.h"
#include "base/log.h"
#include "broker/message/properties.h"
#include "broker/stomp/codec/frame.h"
#include "broker/stomp/codec/message_headers.h"
#include "broker/stomp/codec/queue_headers.h"
#include "broker/stomp/codec/scanner.h"
#include "fuzzing/lone_node.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {

// What a client of STOMP can send to a node.

namespace {

constexpr size_t kLargestStompFrame = 4096;

std::string StompFrame(std::string_view head, std::string_view body = "") {
  return std::string(head).append("\n\n").append(body).append(1, '\0');
}

// Each must be one that a client can read, and that a WebSocket is given whole. Returns whether
// none is an ERROR.
bool CheckStompOutput(std::string_view rest) {
  bool clean = true;
  for (size_t size = 0; !rest.empty(); rest.remove_prefix(size)) {
    CHECK(clean);
    size = stomp::SizeOfWrittenFrame(rest);
    if (rest.starts_with('\n')) continue;
    stomp::Scanner scanner;
    CHECK(scanner.Scan(rest, SIZE_MAX) && scanner.size() + 1 == size);
    clean = !rest.starts_with("ERROR");
  }
  return clean;
}

// A frame ends at the same place however it arrives, and its headers survive a delivery.
bool RunStompFrames(std::string_view input) {
  input.remove_prefix(stomp::Scanner::CountFiller(input));
  stomp::Scanner whole;
  stomp::Scanner bytewise;
  const bool is_whole = whole.Scan(input, kLargestStompFrame);
  size_t size = 0;
  while (size <= input.size() && !bytewise.Scan(input.substr(0, size), kLargestStompFrame) &&
         !bytewise.refusal())
    ++size;
  CHECK(whole.refusal() == bytewise.refusal());
  if (!is_whole) return false;
  CHECK(size == whole.size());

  const stomp::Frame frame(input.substr(0, whole.head_size()), whole.BodyIn(input),
                           stomp::Version::k12);
  stomp::HeaderReader headers(frame);
  const std::string properties = stomp::ReadProperties(headers, std::nullopt);
  CHECK(message::Properties::Parse(properties).ok());
  const stomp::Destination destination = stomp::Destination::Read(headers);
  CHECK(fields::TableView(stomp::ReadDeclaration(headers, destination).arguments).Validate().ok());
  CHECK(fields::TableView(stomp::ReadConsumerArguments(headers)).Validate().ok());
  for (const auto version : {stomp::Version::k10, stomp::Version::k11, stomp::Version::k12}) {
    std::string out;
    stomp::FrameWriter writer(out, "MESSAGE", version);
    stomp::WriteProperties(properties, writer);
    writer.End(frame.body());
    CheckStompOutput(out);
    if (version == stomp::Version::k12)
      CHECK(stomp::Frame(out, "", version).Find("type") == headers.Short("type"));
  }
  return !frame.refusal() && !headers.refusal();
}

std::vector<std::string> StompFrameSeeds() {
  using std::string_view_literals::operator""sv;
  return {StompFrame("SEND\r\ndestination:/exchange/a%2Fb/c\r\ntype:a\\cb\\n\npriority:3\n"
                     "persistent:true\nreply-to:q\nid:1\ncontent-length:3",
                     "a\0b"sv),
          StompFrame("\nSUBSCRIBE\ndestination:/topic/a.#\nid:1\ndurable:true\nx-expires:9\n"
                     "x-stream-offset:offset=3\nx-stream-filter:a,b\nx-queue-type:stream")};
}

// In each part, $ACK stands for the ack header of the latest delivery, which no fuzzer would guess.
bool RunStompConnection(std::string_view input) {
  constexpr std::string_view kAck = "\nack:";
  session::testing::Wire wire;
  LoneNode node;
  node.ConnectForStomp(wire);
  for (const std::string_view part : SplitParts(input)) {
    std::string_view ack = wire.written;
    ack.remove_prefix(std::min(ack.rfind(kAck) + kAck.size(), ack.size()));
    node.Feed(wire,
              absl::StrReplaceAll(ToAbsl(part), {{"$ACK", ToAbsl(ack.substr(0, ack.find('\n')))}}));
  }
  node.HangUp({&wire});
  return CheckStompOutput(wire.written) && wire.written.find("receipt-id:end") != std::string::npos;
}

std::vector<std::string> StompConnectionSeeds() {
  const std::string connect = StompFrame("CONNECT\naccept-version:1.1,1.2\nheart-beat:0,1000");
  const std::string disconnect = StompFrame("DISCONNECT\nreceipt:end");
  const std::string send = StompFrame("SEND\ndestination:/queue/q\nreceipt:1", "job");
  return {
      JoinParts({connect, send + send.substr(0, 9), send.substr(9),
                 StompFrame("SUBSCRIBE\ndestination:q\nid:1\nack:client\nprefetch-count:2"),
                 StompFrame("NACK\nid:$ACK\nreceipt:2"), StompFrame("BEGIN\ntransaction:a"),
                 StompFrame("ACK\nid:$ACK\ntransaction:a"),
                 StompFrame("SEND\ndestination:q\ntransaction:a\nreceipt:3", "next"),
                 StompFrame("COMMIT\ntransaction:a\nreceipt:4"), StompFrame("BEGIN\ntransaction:b"),
                 StompFrame("ACK\nid:$ACK\ntransaction:b"), StompFrame("UNSUBSCRIBE\nid:1"),
                 StompFrame("ABORT\ntransaction:b\nreceipt:5"), disconnect}),
      JoinParts({connect,
                 StompFrame("SUBSCRIBE\ndestination:/topic/#\nid:1\ndurable:true\n"
                            "auto-delete:false\nack:client-individual"),
                 StompFrame("SUBSCRIBE\ndestination:/exchange/amq.topic/a/b\nid:2"),
                 StompFrame("SEND\ndestination:/topic/a/b\nreply-to:/temp-queue/r", "news"),
                 StompFrame("ACK\nid:$ACK"), StompFrame("UNSUBSCRIBE\nid:1\ndurable:true"),
                 disconnect}),
      JoinParts({StompFrame("STOMP"),
                 StompFrame("SEND\ndestination: /queue/s\nx-queue-type:stream", "entry"),
                 StompFrame("SUBSCRIBE\ndestination:/amq/queue/s\nx-stream-offset:first"),
                 StompFrame("UNSUBSCRIBE\ndestination:/amq/queue/s"), disconnect})};
}

}  // namespace

const Target kStompFrames{"stomp_frames", RunStompFrames, StompFrameSeeds};
const Target kStompConnection{"stomp_connection", RunStompConnection, StompConnectionSeeds};

}  // namespace quorate::fuzzing
