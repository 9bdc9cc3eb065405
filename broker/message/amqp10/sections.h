#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "broker/message/amqp10/types.h"

namespace quorate::message::amqp10 {

// Of all the sections beside the body, which each delivery may have to go through.
inline constexpr size_t kMostMetadataBytes = size_t{1} << 20;
inline constexpr uint32_t kMostSections = 32768;
// They are copied one by one for each delivery.
inline constexpr uint32_t kMostAnnotations = 1024;

// The fields of the properties section, in their order.
enum class Property : uint8_t {
  kMessageId,
  kUserId,
  kTo,
  kSubject,
  kReplyTo,
  kCorrelationId,
  kContentType,
  kContentEncoding,
  kAbsoluteExpiryTime,
  kCreationTime,
  kGroupId,
  kGroupSequence,
  kReplyToGroupId,
};
inline constexpr size_t kPropertyCount = 13;

// A message taken apart. It views the message, and a section that is absent is null.
struct Sections {
  // Nothing unless `message` is a run of up to kMostSections sections. It does not look inside
  // them.
  static std::optional<Sections> Split(std::string_view message);

  // Why a client could not be given it, if so. The values in its body are the clients' business.
  std::optional<std::string> FindFault() const;
  // The same, whatever its size.
  std::optional<std::string> FindMalformation() const;
  Value property(Property field) const {
    return properties.Items<kPropertyCount>()[static_cast<size_t>(field)];
  }
  // The bytes of its data sections, which `joined` holds if there are several. Any other body stays
  // in its sections.
  std::string_view Payload(std::string& joined) const;

  Value header;
  Value annotations;
  Value properties;
  Value application_properties;
  Value footer;
  // From the properties to the end: the bare message, which no broker may change, and the footer.
  std::string_view bare;
  // The sections of the body.
  std::string_view body;
  size_t metadata_bytes = 0;
  bool has_only_data = true;
  bool is_in_order = true;
};

}  // namespace quorate::message::amqp10
