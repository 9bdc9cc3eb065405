// What a client of MQTT can send to a node.
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/message/properties.h"
#include "broker/mqtt/codec/crossing.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/mqtt/testing/client_packets.h"
#include "fuzzing/lone_node.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

using mqtt::Kind;
using mqtt::PropertyId;
using mqtt::Version;
using mqtt::testing::AcknowledgementPacket;
using mqtt::testing::Greeting;
using mqtt::testing::PublishPacket;
using mqtt::testing::SubscribePacket;

// A subscriber must get it as it was, and a valid packet even if it has passed through AMQP.
void CheckMqttCrossing(const mqtt::Message& sent) {
  if (!mqtt::FindTopicFault(sent.topic).empty()) return;
  mqtt::RecordParts parts;
  message::Record record = mqtt::RecordOf(sent, "", WallTime(), parts);
  CHECK(message::Properties::Parse(record.properties).ok());
  for (const bool is_exact : {true, false}) {
    if (!is_exact) record.mqtt = {};
    mqtt::RecordParts more;
    const message::MqttEnvelope envelope = mqtt::EnvelopeOf(record, Version::k5, more);
    CHECK(!is_exact || (envelope.topic == sent.topic && envelope.qos == sent.qos));
    const mqtt::OutgoingPublish outgoing{envelope.topic, envelope.properties, record.body};
    const std::string packet = PublishPacket(Version::k5, outgoing);
    mqtt::Publish received;
    CHECK(packet.size() == outgoing.Size(Version::k5) &&
          !received.Read(mqtt::Packet::Of(packet), Version::k5));
    CHECK(mqtt::FindTopicFault(received.message.topic).empty() &&
          received.message.payload == sent.payload);
  }
}

bool RunMqttPackets(std::string_view input) {
  if (mqtt::Packet::SizeOf(input) > input.size()) return false;
  const auto packet = mqtt::Packet::Of(input.substr(0, mqtt::Packet::SizeOf(input)));
  mqtt::Connect connect;
  bool is_valid = !connect.Read(packet);
  if (is_valid && connect.will) CheckMqttCrossing(*connect.will);
  for (const Version version : {Version::k31, Version::k311, Version::k5}) {
    mqtt::Publish publish;
    if (!publish.Read(packet, version)) {
      CheckMqttCrossing(publish.message);
      is_valid = true;
    }
    mqtt::Subscribe subscribe;
    is_valid |= !subscribe.Read(packet, version);
    for (const auto& entry : subscribe.entries) std::ignore = mqtt::FindFilterFault(entry.filter);
    is_valid |=
        !mqtt::Acknowledgement().Read(packet, version) || !mqtt::Disconnect().Read(packet, version);
  }
  return is_valid;
}

std::string MqttMessageProperties() {
  return mqtt::testing::Encode({{PropertyId::kPayloadFormat, 1},
                                {PropertyId::kMessageExpiry, 9},
                                {.id = PropertyId::kContentType, .text = "text/plain"},
                                {.id = PropertyId::kResponseTopic, .text = "re/v1.2"},
                                {.id = PropertyId::kCorrelationData, .text = "\xff"},
                                {.text = "unit", .value = "lux"}});
}

std::vector<std::string> MqttPacketSeeds() {
  const std::string properties = MqttMessageProperties();
  const mqtt::OutgoingPublish publish{"v1.2/*", properties, "on",
                                      /*id=*/7, /*qos=*/2,  /*retain=*/true};
  return {Greeting{.client_id = "meter", .will = publish}.Encode(),
          PublishPacket(Version::k5, publish), SubscribePacket(Version::k5, "$share/g/+/#", 9),
          AcknowledgementPacket(Kind::kPubrel, 7)};
}

// Returns whether it has a PINGRESP, and no DISCONNECT.
bool CheckMqttOutput(std::string_view rest) {
  bool has_answered = false;
  for (bool is_first = true; !rest.empty(); is_first = false) {
    const size_t size = mqtt::Packet::SizeOf(rest);
    CHECK(size <= rest.size());
    const Kind kind = mqtt::Packet::Of(rest.substr(0, size)).kind;
    rest.remove_prefix(size);
    CHECK((kind == Kind::kConnack) == is_first && (kind != Kind::kDisconnect || rest.empty()));
    has_answered = kind == Kind::kPingresp || (has_answered && kind != Kind::kDisconnect);
  }
  return has_answered;
}

// An empty part begins another connection, which may take the session over.
bool RunMqttConnection(std::string_view input) {
  std::array<session::testing::Wire, 3> wires;
  LoneNode node;
  size_t current = 0;
  for (session::testing::Wire& wire : wires) node.ConnectForMqtt(wire);
  for (const std::string_view part : SplitParts(input)) {
    if (part.empty()) current = (current + 1) % wires.size();
    node.Feed(wires.at(current), part);
    // A takeover first gives the other connection some time.
    if (current > 0 && wires.at(current).written.empty()) node.Elapse(Duration(300));
  }
  node.HangUp({wires.data(), &wires[1], &wires[2]});
  for (const session::testing::Wire& wire : wires) CheckMqttOutput(wire.written);
  return CheckMqttOutput(wires.at(current).written);
}

std::vector<std::string> MqttConnectionSeeds() {
  const std::string ping = mqtt::testing::PacketOf(Kind::kPingreq, 0, "");
  const std::string properties = MqttMessageProperties();
  const mqtt::OutgoingPublish exact{"a/v1.2", properties, "on",
                                    /*id=*/7, /*qos=*/2,  /*retain=*/true};
  const std::string lasting =
      Greeting{.client_id = "meter",
               .properties = mqtt::testing::Encode({{PropertyId::kSessionExpiry, 60},
                                                    {PropertyId::kReceiveMaximum, 2},
                                                    {PropertyId::kTopicAliasMaximum, 1}}),
               .will = exact}
          .Encode();
  const std::string publish = PublishPacket(Version::k5, exact);
  const std::string plain =
      PublishPacket(Version::k311, {.topic = "b", .payload = "x", .id = 1, .qos = 1});
  return {
      JoinParts({lasting, SubscribePacket(Version::k5, "a/+", 2), publish + publish.substr(0, 9),
                 publish.substr(9), AcknowledgementPacket(Kind::kPubrel, 7),
                 AcknowledgementPacket(Kind::kPubrec, 1), "", lasting,
                 AcknowledgementPacket(Kind::kPubcomp, 1),
                 SubscribePacket(Version::k5, "a/#", 0x0c),
                 SubscribePacket(Version::k5, "a/+", std::nullopt), ping}),
      JoinParts(
          {Greeting{.version = Version::k311, .client_id = "meter", .starts_clean = true}.Encode(),
           SubscribePacket(Version::k311, "$share/g/#", 1), SubscribePacket(Version::k311, "b", 0),
           plain, AcknowledgementPacket(Kind::kPuback, 1),
           SubscribePacket(Version::k311, "$share/g/#", std::nullopt), ping,
           mqtt::testing::PacketOf(Kind::kDisconnect, 0, "")})};
}

}  // namespace

const Target kMqttPackets{"mqtt_packets", RunMqttPackets, MqttPacketSeeds};
const Target kMqttConnection{"mqtt_connection", RunMqttConnection, MqttConnectionSeeds};

}  // namespace quorate::fuzzing
