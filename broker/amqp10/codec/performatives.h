#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "broker/amqp10/codec/composite.h"

namespace quorate::amqp10 {

// The bodies of frames and their parts, as far as their fields matter here.

// The values of `snd_settle_mode`, and the second of `rcv_settle_mode`.
inline constexpr uint8_t kUnsettled = 0;
inline constexpr uint8_t kSettled = 1;
inline constexpr uint8_t kMixed = 2;
inline constexpr uint8_t kSettlesSecond = 1;

struct Open {
  static constexpr Descriptor kType{0x10, "amqp:open:list"};
  std::string_view container_id;
  std::optional<std::string_view> hostname;
  std::optional<uint32_t> max_frame_size;
  std::optional<uint16_t> channel_max;
  std::optional<uint32_t> idle_time_out;
  Value outgoing_locales;
  Value incoming_locales;
  Value offered_capabilities;
  Value desired_capabilities;
  Value properties;
};

struct Begin {
  static constexpr Descriptor kType{0x11, "amqp:begin:list"};
  std::optional<uint16_t> remote_channel;
  uint32_t next_outgoing_id = 0;
  uint32_t incoming_window = 0;
  uint32_t outgoing_window = 0;
  std::optional<uint32_t> handle_max;
};

struct Attach {
  static constexpr Descriptor kType{0x12, "amqp:attach:list"};
  std::string_view name;
  uint32_t handle = 0;
  Role role = Role::kSender;
  std::optional<uint8_t> snd_settle_mode;
  std::optional<uint8_t> rcv_settle_mode;
  Value source;
  Value target;
  Value unsettled;
  bool incomplete_unsettled = false;
  std::optional<uint32_t> initial_delivery_count;
  std::optional<uint64_t> max_message_size;
  Value offered_capabilities;
  Value desired_capabilities;
  Value properties;
};

struct Flow {
  static constexpr Descriptor kType{0x13, "amqp:flow:list"};
  std::optional<uint32_t> next_incoming_id;
  uint32_t incoming_window = 0;
  uint32_t next_outgoing_id = 0;
  uint32_t outgoing_window = 0;
  std::optional<uint32_t> handle;
  std::optional<uint32_t> delivery_count;
  std::optional<uint32_t> link_credit;
  std::optional<uint32_t> available;
  bool drain = false;
  bool echo = false;
};

struct Transfer {
  static constexpr Descriptor kType{0x14, "amqp:transfer:list"};
  uint32_t handle = 0;
  std::optional<uint32_t> delivery_id;
  std::optional<Binary> delivery_tag;
  std::optional<uint32_t> message_format;
  bool settled = false;
  bool more = false;
  std::optional<uint8_t> rcv_settle_mode;
  Value state;
  bool resume = false;
  bool aborted = false;
};

struct Disposition {
  static constexpr Descriptor kType{0x15, "amqp:disposition:list"};
  Role role = Role::kSender;
  uint32_t first = 0;
  std::optional<uint32_t> last;
  bool settled = false;
  Value state;
};

struct Detach {
  static constexpr Descriptor kType{0x16, "amqp:detach:list"};
  uint32_t handle = 0;
  bool closed = false;
  Value error;
};

struct End {
  static constexpr Descriptor kType{0x17, "amqp:end:list"};
  Value error;
};

struct Close {
  static constexpr Descriptor kType{0x18, "amqp:close:list"};
  Value error;
};

// The type that the specification calls error.
struct Condition {
  static constexpr Descriptor kType{0x1d, "amqp:error:list"};
  Symbol name;
  std::optional<std::string_view> description;
};

struct Accepted {
  static constexpr Descriptor kType{0x24, "amqp:accepted:list"};
};

struct Rejected {
  static constexpr Descriptor kType{0x25, "amqp:rejected:list"};
  Value error;
};

struct Released {
  static constexpr Descriptor kType{0x26, "amqp:released:list"};
};

struct Modified {
  static constexpr Descriptor kType{0x27, "amqp:modified:list"};
  bool delivery_failed = false;
  bool undeliverable_here = false;
  Value message_annotations;
};

struct Source {
  static constexpr Descriptor kType{0x28, "amqp:source:list"};
  std::optional<std::string_view> address;
  std::optional<uint32_t> durable;
  std::optional<Symbol> expiry_policy;
  std::optional<uint32_t> timeout;
  bool dynamic = false;
  Value dynamic_node_properties;
  std::optional<Symbol> distribution_mode;
  Value filter;
  Value default_outcome;
  Value outcomes;
  Value capabilities;
};

struct Target {
  static constexpr Descriptor kType{0x29, "amqp:target:list"};
  std::optional<std::string_view> address;
  std::optional<uint32_t> durable;
  std::optional<Symbol> expiry_policy;
  std::optional<uint32_t> timeout;
  bool dynamic = false;
  Value dynamic_node_properties;
  Value capabilities;
};

struct DeleteOnClose {
  static constexpr Descriptor kType{0x2b, "amqp:delete-on-close:list"};
};

// The target of a link for transactions.
struct Coordinator {
  static constexpr Descriptor kType{0x30, "amqp:coordinator:list"};
};

struct SaslMechanisms {
  static constexpr Descriptor kType{0x40, "amqp:sasl-mechanisms:list"};
  Value mechanisms;
};

struct SaslInit {
  static constexpr Descriptor kType{0x41, "amqp:sasl-init:list"};
  Symbol mechanism;
  std::optional<Binary> initial_response;
};

struct SaslChallenge {
  static constexpr Descriptor kType{0x42, "amqp:sasl-challenge:list"};
  Binary challenge;
};

struct SaslResponse {
  static constexpr Descriptor kType{0x43, "amqp:sasl-response:list"};
  Binary response;
};

// Zero is success.
struct SaslOutcome {
  static constexpr Descriptor kType{0x44, "amqp:sasl-outcome:list"};
  uint8_t code = 0;
};

// A property of the link from which Quorate's shovels receive. What they hold when their connection
// is lost has not failed.
inline constexpr std::string_view kShovelProperty = "quorate:shovel";

}  // namespace quorate::amqp10
