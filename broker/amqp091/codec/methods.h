#pragma once

#include <boost/pfr/core.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "broker/amqp091/codec/frame.h"
#include "broker/fields/codec.h"
#include "broker/fields/field_table.h"

// The methods of AMQP 0-9-1 and of RabbitMQ's extensions. A struct's fields are the method's
// arguments in order, which is all that the functions at the end need to read and write it.

namespace quorate::amqp091 {

// The class in the high half, and the method in the low half.
using MethodId = uint32_t;

constexpr MethodId Id(uint16_t class_id, uint16_t method_id) {
  return (MethodId{class_id} << 16) | method_id;
}
constexpr uint16_t ClassOf(MethodId id) { return id >> 16; }

// A count, as far as a method's field can hold it.
constexpr uint32_t Saturate(uint64_t count) {
  return count < UINT32_MAX ? static_cast<uint32_t>(count) : UINT32_MAX;
}

struct ConnectionStart {
  static constexpr MethodId kId = Id(10, 10);
  uint8_t version_major = 0;
  uint8_t version_minor = 0;
  fields::TableView server_properties;
  fields::LongString mechanisms;
  fields::LongString locales;
};
struct ConnectionStartOk {
  static constexpr MethodId kId = Id(10, 11);
  fields::TableView client_properties;
  std::string_view mechanism;
  fields::LongString response;
  std::string_view locale;
};
struct ConnectionTune {
  static constexpr MethodId kId = Id(10, 30);
  uint16_t channel_max = 0;
  uint32_t frame_max = 0;
  uint16_t heartbeat = 0;
};
struct ConnectionTuneOk {
  static constexpr MethodId kId = Id(10, 31);
  uint16_t channel_max = 0;
  uint32_t frame_max = 0;
  uint16_t heartbeat = 0;
};
struct ConnectionOpen {
  static constexpr MethodId kId = Id(10, 40);
  std::string_view virtual_host;
  std::string_view reserved;
  bool insist = false;
};
struct ConnectionOpenOk {
  static constexpr MethodId kId = Id(10, 41);
  std::string_view reserved;
};
struct ConnectionClose {
  static constexpr MethodId kId = Id(10, 50);
  uint16_t reply_code = 0;
  std::string_view reply_text;
  MethodId cause = 0;
};
struct ConnectionCloseOk {
  static constexpr MethodId kId = Id(10, 51);
};
struct ConnectionBlocked {
  static constexpr MethodId kId = Id(10, 60);
  std::string_view reason;
};
struct ConnectionUnblocked {
  static constexpr MethodId kId = Id(10, 61);
};
struct ConnectionUpdateSecret {
  static constexpr MethodId kId = Id(10, 70);
  fields::LongString secret;
  std::string_view reason;
};
struct ConnectionUpdateSecretOk {
  static constexpr MethodId kId = Id(10, 71);
};

struct ChannelOpen {
  static constexpr MethodId kId = Id(20, 10);
  std::string_view reserved;
};
struct ChannelOpenOk {
  static constexpr MethodId kId = Id(20, 11);
  fields::LongString reserved;
};
struct ChannelFlow {
  static constexpr MethodId kId = Id(20, 20);
  bool active = false;
};
struct ChannelFlowOk {
  static constexpr MethodId kId = Id(20, 21);
  bool active = false;
};
struct ChannelClose {
  static constexpr MethodId kId = Id(20, 40);
  uint16_t reply_code = 0;
  std::string_view reply_text;
  MethodId cause = 0;
};
struct ChannelCloseOk {
  static constexpr MethodId kId = Id(20, 41);
};

// From 0-8. Some clients still ask, and RabbitMQ still answers.
struct AccessRequest {
  static constexpr MethodId kId = Id(30, 10);
  std::string_view realm;
  uint8_t rights = 0;
};
struct AccessRequestOk {
  static constexpr MethodId kId = Id(30, 11);
  uint16_t ticket = 0;
};

struct ExchangeDeclare {
  static constexpr MethodId kId = Id(40, 10);
  uint16_t reserved = 0;
  std::string_view exchange;
  std::string_view type;
  bool passive = false;
  bool durable = false;
  bool auto_delete = false;
  bool internal = false;
  bool no_wait = false;
  fields::TableView arguments;
};
struct ExchangeDeclareOk {
  static constexpr MethodId kId = Id(40, 11);
};
struct ExchangeDelete {
  static constexpr MethodId kId = Id(40, 20);
  uint16_t reserved = 0;
  std::string_view exchange;
  bool if_unused = false;
  bool no_wait = false;
};
struct ExchangeDeleteOk {
  static constexpr MethodId kId = Id(40, 21);
};
struct ExchangeBind {
  static constexpr MethodId kId = Id(40, 30);
  uint16_t reserved = 0;
  std::string_view destination;
  std::string_view source;
  std::string_view routing_key;
  bool no_wait = false;
  fields::TableView arguments;
};
struct ExchangeBindOk {
  static constexpr MethodId kId = Id(40, 31);
};
struct ExchangeUnbind {
  static constexpr MethodId kId = Id(40, 40);
  uint16_t reserved = 0;
  std::string_view destination;
  std::string_view source;
  std::string_view routing_key;
  bool no_wait = false;
  fields::TableView arguments;
};
struct ExchangeUnbindOk {
  static constexpr MethodId kId = Id(40, 51);
};

struct QueueDeclare {
  static constexpr MethodId kId = Id(50, 10);
  uint16_t reserved = 0;
  std::string_view queue;
  bool passive = false;
  bool durable = false;
  bool exclusive = false;
  bool auto_delete = false;
  bool no_wait = false;
  fields::TableView arguments;
};
struct QueueDeclareOk {
  static constexpr MethodId kId = Id(50, 11);
  std::string_view queue;
  uint32_t messages = 0;
  uint32_t consumers = 0;
};
struct QueueBind {
  static constexpr MethodId kId = Id(50, 20);
  uint16_t reserved = 0;
  std::string_view queue;
  std::string_view exchange;
  std::string_view routing_key;
  bool no_wait = false;
  fields::TableView arguments;
};
struct QueueBindOk {
  static constexpr MethodId kId = Id(50, 21);
};
struct QueuePurge {
  static constexpr MethodId kId = Id(50, 30);
  uint16_t reserved = 0;
  std::string_view queue;
  bool no_wait = false;
};
struct QueuePurgeOk {
  static constexpr MethodId kId = Id(50, 31);
  uint32_t messages = 0;
};
struct QueueDelete {
  static constexpr MethodId kId = Id(50, 40);
  uint16_t reserved = 0;
  std::string_view queue;
  bool if_unused = false;
  bool if_empty = false;
  bool no_wait = false;
};
struct QueueDeleteOk {
  static constexpr MethodId kId = Id(50, 41);
  uint32_t messages = 0;
};
struct QueueUnbind {
  static constexpr MethodId kId = Id(50, 50);
  uint16_t reserved = 0;
  std::string_view queue;
  std::string_view exchange;
  std::string_view routing_key;
  fields::TableView arguments;
};
struct QueueUnbindOk {
  static constexpr MethodId kId = Id(50, 51);
};

struct BasicQos {
  static constexpr MethodId kId = Id(60, 10);
  uint32_t prefetch_size = 0;
  uint16_t prefetch_count = 0;
  bool global = false;
};
struct BasicQosOk {
  static constexpr MethodId kId = Id(60, 11);
};
struct BasicConsume {
  static constexpr MethodId kId = Id(60, 20);
  uint16_t reserved = 0;
  std::string_view queue;
  std::string_view consumer_tag;
  bool no_local = false;
  bool no_ack = false;
  bool exclusive = false;
  bool no_wait = false;
  fields::TableView arguments;
};
struct BasicConsumeOk {
  static constexpr MethodId kId = Id(60, 21);
  std::string_view consumer_tag;
};
struct BasicCancel {
  static constexpr MethodId kId = Id(60, 30);
  std::string_view consumer_tag;
  bool no_wait = false;
};
struct BasicCancelOk {
  static constexpr MethodId kId = Id(60, 31);
  std::string_view consumer_tag;
};
struct BasicPublish {
  static constexpr MethodId kId = Id(60, 40);
  uint16_t reserved = 0;
  std::string_view exchange;
  std::string_view routing_key;
  bool mandatory = false;
  bool immediate = false;
};
struct BasicReturn {
  static constexpr MethodId kId = Id(60, 50);
  uint16_t reply_code = 0;
  std::string_view reply_text;
  std::string_view exchange;
  std::string_view routing_key;
};
struct BasicDeliver {
  static constexpr MethodId kId = Id(60, 60);
  std::string_view consumer_tag;
  uint64_t delivery_tag = 0;
  bool redelivered = false;
  std::string_view exchange;
  std::string_view routing_key;
};
struct BasicGet {
  static constexpr MethodId kId = Id(60, 70);
  uint16_t reserved = 0;
  std::string_view queue;
  bool no_ack = false;
};
struct BasicGetOk {
  static constexpr MethodId kId = Id(60, 71);
  uint64_t delivery_tag = 0;
  bool redelivered = false;
  std::string_view exchange;
  std::string_view routing_key;
  uint32_t messages = 0;
};
struct BasicGetEmpty {
  static constexpr MethodId kId = Id(60, 72);
  std::string_view reserved;
};
struct BasicAck {
  static constexpr MethodId kId = Id(60, 80);
  uint64_t delivery_tag = 0;
  bool multiple = false;
};
struct BasicReject {
  static constexpr MethodId kId = Id(60, 90);
  uint64_t delivery_tag = 0;
  bool requeue = false;
};
struct BasicRecoverAsync {
  static constexpr MethodId kId = Id(60, 100);
  bool requeue = false;
};
struct BasicRecover {
  static constexpr MethodId kId = Id(60, 110);
  bool requeue = false;
};
struct BasicRecoverOk {
  static constexpr MethodId kId = Id(60, 111);
};
struct BasicNack {
  static constexpr MethodId kId = Id(60, 120);
  uint64_t delivery_tag = 0;
  bool multiple = false;
  bool requeue = false;
};

// Quorate's own, between brokers that name kReceiptsCapability. It comes before a basic.deliver or
// a basic.publish, and is about that message. See message::Receipt.
inline constexpr std::string_view kReceiptsCapability = "quorate.receipts";
struct BasicReceipt {
  static constexpr MethodId kId = Id(60, 1000);
  uint64_t series = 0;
  uint64_t number = 0;
  uint64_t floor = 0;
};

// Quorate's own, within a node. See session::Channel::Aim().
struct BasicAim {
  static constexpr MethodId kId = Id(60, 1010);
  std::string_view queue;
};

struct ConfirmSelect {
  static constexpr MethodId kId = Id(85, 10);
  bool no_wait = false;
};
struct ConfirmSelectOk {
  static constexpr MethodId kId = Id(85, 11);
};

struct TxSelect {
  static constexpr MethodId kId = Id(90, 10);
};
struct TxSelectOk {
  static constexpr MethodId kId = Id(90, 11);
};
struct TxCommit {
  static constexpr MethodId kId = Id(90, 20);
};
struct TxCommitOk {
  static constexpr MethodId kId = Id(90, 21);
};
struct TxRollback {
  static constexpr MethodId kId = Id(90, 30);
};
struct TxRollbackOk {
  static constexpr MethodId kId = Id(90, 31);
};

// Reads and writes any of the structs above. Neighbouring bools share a byte, lowest bit first.

// Zero if `payload` is too short to have one.
inline MethodId IdOf(std::string_view payload) { return ByteReader(payload).Fixed<MethodId>(); }

// Reads a method frame's payload, validating its tables. The result views `payload`, and is nothing
// if that is malformed or another method.
template <typename Method>
std::optional<Method> ParseMethod(std::string_view payload) {
  ByteReader reader(payload);
  if (reader.Fixed<MethodId>() != Method::kId) return std::nullopt;
  Method method;
  uint8_t bits = 0;
  int bits_used = 0;
  boost::pfr::for_each_field(method, [&]<typename Field>(Field& field) {
    if constexpr (std::is_same_v<Field, bool>) {
      if (bits_used == 0) bits = reader.Fixed<uint8_t>();
      field = ((bits >> bits_used++) & 1) != 0;
    } else {
      bits_used = 0;
      fields::ReadField(reader, field);
    }
  });
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return method;
}

// Whether all its short strings are UTF-8, as the specification requires.
template <typename Method>
bool HasUtf8Names(const Method& method) {
  bool valid = true;
  boost::pfr::for_each_field(method, [&]<typename Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, std::string_view>) valid = valid && fields::IsUtf8(field);
  });
  return valid;
}

// Appends a whole frame.
template <typename Method>
void AppendMethod(std::string& out, uint16_t channel, const Method& method) {
  const size_t start = BeginFrame(out, FrameType::kMethod, channel);
  PutFixed(out, Method::kId);
  int bits_used = 0;
  boost::pfr::for_each_field(method, [&]<typename Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, bool>) {
      if (bits_used == 0) out.push_back(0);
      out.back() = static_cast<char>(out.back() | (static_cast<int>(field) << bits_used++));
    } else {
      bits_used = 0;
      fields::PutField(out, field);
    }
  });
  EndFrame(out, start);
}

}  // namespace quorate::amqp091
