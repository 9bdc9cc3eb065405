#include "broker/mqtt/codec/writing.h"

#include "broker/fields/strings.h"
#include "broker/mqtt/codec/topics.h"

namespace quorate::mqtt {

namespace {

size_t SizeOfVariable(size_t value) {
  size_t size = 1;
  for (; value >= 0x80; value >>= 7) ++size;
  return size;
}

size_t SizeOfProperties(Version version, std::string_view properties) {
  return version == Version::k5 ? SizeOfVariable(properties.size()) + properties.size() : 0;
}

void PutProperties(std::string& out, Version version, std::string_view properties) {
  if (version != Version::k5) return;
  PutVarint(out, properties.size());
  out.append(properties);
}

void PutHeader(std::string& out, Kind kind, int flags, size_t length) {
  out.push_back(static_cast<char>(static_cast<int>(kind) << 4 | flags));
  PutVarint(out, length);
}

uint8_t OlderCodeOf(Reason reason) {
  switch (reason) {
    case Reason::kSuccess:
      return 0;
    case Reason::kUnsupportedVersion:
      return 1;
    case Reason::kInvalidClientId:
      return 2;
    case Reason::kBadCredentials:
      return 4;
    case Reason::kNotAuthorized:
      return 5;
    default:
      return 3;
  }
}

size_t LengthOf(const OutgoingPublish& publish, Version version) {
  return 2 + publish.topic.size() + (publish.qos > 0 ? 2 : 0) +
         SizeOfProperties(version, publish.properties) + publish.payload.size();
}

}  // namespace

void AppendConnack(std::string& out, Version version, bool has_session, Reason reason,
                   std::string_view properties) {
  PutHeader(out, Kind::kConnack, 0, 2 + SizeOfProperties(version, properties));
  out.push_back(has_session && version != Version::k31 ? 1 : 0);
  PutFixed(out, version == Version::k5 ? static_cast<uint8_t>(reason) : OlderCodeOf(reason));
  PutProperties(out, version, properties);
}

void AppendAcknowledgement(std::string& out, Version version, Kind kind, uint16_t id,
                           Reason reason) {
  const bool has_reason = version == Version::k5 && reason != Reason::kSuccess;
  PutHeader(out, kind, kind == Kind::kPubrel ? 2 : 0, has_reason ? 3 : 2);
  PutFixed(out, id);
  if (has_reason) out.push_back(static_cast<char>(reason));
}

void AppendSubscribeAnswer(std::string& out, Version version, Kind kind, uint16_t id,
                           std::span<const Reason> reasons) {
  if (version != Version::k5 && kind == Kind::kUnsuback) reasons = {};
  PutHeader(out, kind, 0, 2 + SizeOfProperties(version, "") + reasons.size());
  PutFixed(out, id);
  PutProperties(out, version, "");
  for (const Reason reason : reasons)
    out.push_back(static_cast<char>(
        version != Version::k5 && IsFailure(reason) ? Reason::kUnspecified : reason));
}

void AppendPingResponse(std::string& out) { PutHeader(out, Kind::kPingresp, 0, 0); }

void AppendDisconnect(std::string& out, Reason reason, std::string_view properties) {
  PutHeader(out, Kind::kDisconnect, 0, 1 + SizeOfProperties(Version::k5, properties));
  out.push_back(static_cast<char>(reason));
  PutProperties(out, Version::k5, properties);
}

std::string Explain(std::string_view text, size_t largest_packet) {
  constexpr size_t kRestOfPacket = 16;
  text = fields::FitShortString(text);
  std::string property;
  if (IsPlainText(text) && text.size() + kRestOfPacket <= largest_packet)
    Property{.id = PropertyId::kReasonString, .text = text}.AppendTo(property);
  return property;
}

size_t OutgoingPublish::Size(Version version) const {
  const size_t length = LengthOf(*this, version);
  return 1 + SizeOfVariable(length) + length;
}

size_t OutgoingPublish::AppendTo(std::string& out, Version version) const {
  PutHeader(out, Kind::kPublish, (is_duplicate && qos > 0 ? 8 : 0) | qos << 1 | (retain ? 1 : 0),
            LengthOf(*this, version));
  PutBinary(out, topic);
  const size_t place = out.size();
  if (qos > 0) PutFixed(out, id);
  PutProperties(out, version, properties);
  out.append(payload);
  return place;
}

}  // namespace quorate::mqtt
