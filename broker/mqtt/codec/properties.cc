#include "broker/mqtt/codec/properties.h"

#include <algorithm>

#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::mqtt {

namespace {

enum class Shape : uint8_t {
  kUnknown,
  kFlag,
  kTwoBytes,
  kFourBytes,
  kVariable,
  kText,
  kBinary,
  kPair
};

Shape ShapeOf(PropertyId id) {
  using enum PropertyId;
  switch (id) {
    case kPayloadFormat:
    case kRequestProblemInformation:
    case kRequestResponseInformation:
      return Shape::kFlag;
    case kReceiveMaximum:
    case kTopicAliasMaximum:
    case kTopicAlias:
      return Shape::kTwoBytes;
    case kMessageExpiry:
    case kSessionExpiry:
    case kWillDelay:
    case kMaximumPacketSize:
      return Shape::kFourBytes;
    case kSubscriptionIdentifier:
      return Shape::kVariable;
    case kContentType:
    case kResponseTopic:
    case kAssignedClientId:
    case kAuthenticationMethod:
    case kServerReference:
    case kReasonString:
      return Shape::kText;
    case kCorrelationData:
    case kAuthenticationData:
      return Shape::kBinary;
    case kUser:
      return Shape::kPair;
  }
  return Shape::kUnknown;
}

Verdict CheckValue(const Property& property) {
  using enum PropertyId;
  const PropertyId id = property.id;
  if (id == kTopicAlias && property.number == 0)
    return Fault{Reason::kInvalidTopicAlias, "a topic alias is 0"};
  const bool needs_positive =
      id == kSubscriptionIdentifier || id == kReceiveMaximum || id == kMaximumPacketSize;
  if ((needs_positive && property.number == 0) ||
      (ShapeOf(id) == Shape::kFlag && property.number > 1))
    return Fault{Reason::kProtocolError,
                 Text("property ", static_cast<int>(id), " cannot be ", property.number)};
  if (id == kResponseTopic && property.text.find_first_of("+#") != std::string_view::npos)
    return Fault{Reason::kProtocolError, "a response topic has a wildcard"};
  return std::nullopt;
}

}  // namespace

uint32_t ReadVariableInteger(ByteReader& reader) {
  constexpr size_t kMostBytes = 4;
  const size_t before = reader.rest().size();
  const uint64_t value = reader.Varint();
  if (before - reader.rest().size() > kMostBytes) reader.Fail();
  return reader.ok() ? static_cast<uint32_t>(value) : 0;
}

std::string_view ReadText(ByteReader& reader) {
  const std::string_view text = ReadBinary(reader);
  if (!fields::IsUtf8(text) || text.find('\0') != std::string_view::npos) reader.Fail();
  return text;
}

Property Property::Read(ByteReader& reader) {
  Property property{static_cast<PropertyId>(reader.Fixed<uint8_t>())};
  switch (ShapeOf(property.id)) {
    case Shape::kFlag:
      property.number = reader.Fixed<uint8_t>();
      break;
    case Shape::kTwoBytes:
      property.number = reader.Fixed<uint16_t>();
      break;
    case Shape::kFourBytes:
      property.number = reader.Fixed<uint32_t>();
      break;
    case Shape::kVariable:
      property.number = ReadVariableInteger(reader);
      break;
    case Shape::kText:
      property.text = ReadText(reader);
      break;
    case Shape::kBinary:
      property.text = ReadBinary(reader);
      break;
    case Shape::kPair:
      property.text = ReadText(reader);
      property.value = ReadText(reader);
      break;
    case Shape::kUnknown:
      reader.Fail();
  }
  return property;
}

void Property::AppendTo(std::string& out) const {
  out.push_back(static_cast<char>(id));
  switch (ShapeOf(id)) {
    case Shape::kFlag:
      return out.push_back(static_cast<char>(number));
    case Shape::kTwoBytes:
      return PutFixed(out, static_cast<uint16_t>(number));
    case Shape::kFourBytes:
      return PutFixed(out, number);
    case Shape::kVariable:
      return PutVarint(out, number);
    case Shape::kPair:
      PutBinary(out, text);
      return PutBinary(out, value);
    default:
      return PutBinary(out, text);
  }
}

Verdict Properties::Read(ByteReader& reader, std::initializer_list<PropertyId> allowed) {
  // Each is read again for every message, so a packet full of tiny ones would hold up its loop.
  constexpr size_t kMostProperties = 4096;
  encoded = reader.Bytes(ReadVariableInteger(reader));
  uint64_t seen = 0;
  size_t count = 0;
  for (ByteReader list(encoded); !list.empty();) {
    const Property property = Property::Read(list);
    const int id = static_cast<int>(property.id);
    if (!list.ok() ||
        (property.id != PropertyId::kUser && std::ranges::count(allowed, property.id) == 0))
      return Fault{Reason::kMalformedPacket,
                   Text("property ", id, " is malformed, or not for this packet")};
    if (++count > kMostProperties)
      return Fault{Reason::kQuotaExceeded,
                   Text("a packet has more than ", kMostProperties, " properties")};
    if (property.id != PropertyId::kUser && (seen >> id & 1U) != 0)
      return Fault{Reason::kProtocolError, Text("property ", id, " is given twice")};
    seen |= uint64_t{1} << id;
    if (Verdict fault = CheckValue(property)) return fault;

    const auto small = static_cast<uint16_t>(property.number);
    switch (property.id) {
      case PropertyId::kMessageExpiry:
        message_expiry = property.number;
        break;
      case PropertyId::kSessionExpiry:
        session_expiry = property.number;
        break;
      case PropertyId::kWillDelay:
        will_delay = property.number;
        break;
      case PropertyId::kSubscriptionIdentifier:
        subscription_identifier = property.number;
        break;
      case PropertyId::kMaximumPacketSize:
        maximum_packet_size = property.number;
        break;
      case PropertyId::kReceiveMaximum:
        receive_maximum = small;
        break;
      case PropertyId::kTopicAliasMaximum:
        topic_alias_maximum = small;
        break;
      case PropertyId::kTopicAlias:
        topic_alias = small;
        break;
      case PropertyId::kAuthenticationMethod:
      case PropertyId::kAuthenticationData:
        has_authentication = true;
        break;
      default:
        break;
    }
  }
  return std::nullopt;
}

void Properties::AppendForwarded(std::string& out) const {
  for (ByteReader list(encoded); !list.empty();) {
    const Property property = Property::Read(list);
    if (property.id != PropertyId::kMessageExpiry && property.id != PropertyId::kTopicAlias &&
        property.id != PropertyId::kWillDelay)
      property.AppendTo(out);
  }
}

}  // namespace quorate::mqtt
