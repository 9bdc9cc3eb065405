#include "broker/message/properties.h"

#include "broker/fields/codec.h"

namespace quorate::message {
namespace {

// The two lowest flags name no property.
constexpr uint16_t kUnusedFlags = 3;

// Calls `visit` with each property and its flag, in the order of the encoding.
template <typename Self, typename Visit>
void ForEachProperty(Self& self, Visit visit) {
  const auto visit_all = [&](auto&... properties) {
    int bit = 16;
    (visit(properties, 1 << --bit), ...);
  };
  visit_all(self.content_type, self.content_encoding, self.headers, self.delivery_mode,
            self.priority, self.correlation_id, self.reply_to, self.expiration, self.message_id,
            self.timestamp, self.type, self.user_id, self.app_id, self.cluster_id);
}

}  // namespace

absl::StatusOr<Properties> Properties::Parse(std::string_view bytes) {
  absl::StatusOr<Properties> parsed(absl::in_place);
  ByteReader reader(bytes);
  const auto flags = reader.Fixed<uint16_t>();
  ForEachProperty(*parsed, [&](auto& property, int flag) {
    if ((flags & flag) != 0) fields::ReadField(reader, property.emplace());
  });
  if (!reader.ok() || !reader.empty() || (flags & kUnusedFlags) != 0) {
    absl::Status cause = parsed->headers.value_or(fields::TableView()).Validate();
    parsed = cause.ok() ? absl::InvalidArgumentError("the properties do not match their flags")
                        : std::move(cause);
  }
  return parsed;
}

std::string Properties::Encode() const {
  uint16_t flags = 0;
  ForEachProperty(*this, [&](const auto& property, int flag) {
    if (property) flags |= flag;
  });
  std::string out;
  PutFixed(out, flags);
  ForEachProperty(*this, [&](const auto& property, int /*flag*/) {
    if (property) fields::PutField(out, *property);
  });
  return out;
}

std::string WithDeliveryCount(std::string_view encoded, uint32_t count) {
  absl::StatusOr<Properties> properties = Properties::Parse(encoded);
  if (!properties.ok()) return std::string(encoded);
  fields::Table headers(properties->headers.value_or(fields::TableView()));
  properties->headers = headers.Set("x-delivery-count", fields::FieldValue::Integer(count)).view();
  return properties->Encode();
}

}  // namespace quorate::message
