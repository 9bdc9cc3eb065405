#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/fields/field_table.h"

namespace quorate::message {

// The encoding of a message that has none.
inline constexpr std::string_view kNoProperties("\0\0", 2);
// It counts the headers that a delivery had no room for.
inline constexpr std::string_view kOmittedHeader = "x-omitted-headers";

// The properties of a message, as views of their encoding. To change some, assign to the fields and
// call Encode().
struct Properties {
  // Reads the property flags and the values behind them, which must fill `bytes`, and validates the
  // headers. The result views `bytes`.
  static absl::StatusOr<Properties> Parse(std::string_view bytes);

  std::string Encode() const;

  // The first header of that name.
  std::optional<fields::FieldView> FindHeader(std::string_view name) const {
    return headers ? headers->Find(name) : std::nullopt;
  }

  bool operator==(const Properties&) const = default;

  std::optional<std::string_view> content_type;
  std::optional<std::string_view> content_encoding;
  std::optional<fields::TableView> headers;
  std::optional<uint8_t> delivery_mode;
  std::optional<uint8_t> priority;
  std::optional<std::string_view> correlation_id;
  std::optional<std::string_view> reply_to;
  std::optional<std::string_view> expiration;
  std::optional<std::string_view> message_id;
  std::optional<uint64_t> timestamp;
  std::optional<std::string_view> type;
  std::optional<std::string_view> user_id;
  std::optional<std::string_view> app_id;
  std::optional<std::string_view> cluster_id;
};

// With the header x-delivery-count. Properties that cannot be read stay as they are.
std::string WithDeliveryCount(std::string_view encoded, uint32_t count);

}  // namespace quorate::message
