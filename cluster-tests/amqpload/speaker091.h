#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bodies.h"
#include "connection.h"
#include "topology.h"

namespace amqpload {

// A publisher's or a consumer's connection over AMQP 0-9-1.
class Speaker091 {
 public:
  Speaker091(const Url& url, const Options& options, const Bodies& bodies)
      : o_(options), bodies_(bodies), connection_(url, options.timeout) {}

  Socket& socket() { return connection_; }

  // Message s will match bindings[s mod n].
  void start_publishing(const std::vector<uint32_t>& bindings) {
    constexpr uint16_t kBasicClass = 60, kHasDeliveryMode = 0x1000;
    Writer header = Writer().u16(kBasicClass).u16(0).u64(o_.size);
    header.u16(kHasDeliveryMode).u8(o_.durable() ? 2 : 1);
    for (const uint32_t binding : bindings) {
      Writer request = method(kBasicPublish).u16(0).short_string(o_.exchange_name());
      request.short_string(routing_key(o_, binding)).u8(0);
      routes_.push_back(request.frame() + header.frame(kHeaderFrame));
    }
    if (o_.window) connection_.call(method(kConfirmSelect).u8(0));
  }

  void subscribe(const std::vector<uint32_t>& queues) {
    constexpr uint8_t kNoAck = 2, kNoWait = 8;
    if (o_.ack_every) connection_.call(method(kBasicQos).u32(0).u16(o_.prefetch).u8(0));
    // On a filled queue deliveries start at once, so there the request is held until the clock
    // starts.
    const bool held = o_.mode == Mode::kConsume;
    for (const uint32_t queue : queues) {
      Writer request = method(kBasicConsume).u16(0).short_string(o_.queue_name(queue));
      request.short_string(std::to_string(subscriptions_++));
      request.u8((o_.ack_every ? 0 : kNoAck) | (held ? kNoWait : 0)).empty_table();
      if (held)
        connection_.send(request);
      else
        connection_.call(request);
    }
  }

  bool may_send() const { return true; }
  void keep_alive(Nanos) {}  // Heartbeats are turned off.

  void send(MessageId id) {
    Buffer& out = connection_.out();
    const size_t chunk = (connection_.frame_max() - kFrameOverhead) / 8 * 8;
    out.append(routes_[id.sequence % routes_.size()]);
    for (size_t offset = 0; offset < o_.size; offset += chunk) {
      const size_t size = std::min(chunk, o_.size - offset);
      char* frame = out.reserve(size + kFrameOverhead);
      store_big_endian(frame, uint64_t{kBodyFrame} << 48 | uint64_t{1} << 32 | size, kFrameHead);
      bodies_.fill(id, offset, size, frame + kFrameHead);
      frame[kFrameHead + size] = kFrameEnd;
      out.commit(size + kFrameOverhead);
    }
    ++sent_;
  }

  // Reports what has been received, to on_confirm(first, end, nack) and on_body(subscription,
  // body).
  void dispatch(const auto& on_confirm, const auto& on_body) {
    while (const auto frame = connection_.next_frame()) {
      Reader reader(frame->payload);
      if (frame->type == kMethodFrame) {
        on_method(reader, on_confirm);
      } else if (frame->type == kHeaderFrame && arriving_) {
        reader.u32();
        body_size_ = reader.u64();
        if (body_size_ == 0) deliver({}, on_body);
      } else if (frame->type == kBodyFrame && arriving_) {
        const bool whole = partial_body_.empty() && frame->payload.size() >= body_size_;
        const std::string_view body =
            whole ? frame->payload : std::string_view(partial_body_ += frame->payload);
        if (body.size() >= body_size_) deliver(body, on_body);
      } else if (frame->type == kHeaderFrame || frame->type == kBodyFrame) {
        fail("content frame outside a delivery");
      }
    }
  }

  void close() {
    if (unacked_) acknowledge();
    connection_.close();
  }

 private:
  void on_method(Reader reader, const auto& on_confirm) {
    const uint32_t id = reader.u32();
    if (id == kBasicDeliver && !arriving_) {
      arriving_ = parse_number<uint32_t>(reader.short_string());
      if (*arriving_ >= subscriptions_) fail("delivery for an unknown consumer tag");
      delivery_tag_ = reader.u64();
    } else if (id == kBasicAck || id == kBasicNack) {
      const uint64_t tag = reader.u64();
      const bool multiple = reader.u8() & 1;
      on_confirm(multiple ? 0 : tag - 1, multiple && tag == 0 ? sent_ : tag, id == kBasicNack);
    } else {
      fail_on_method(id, reader);
    }
  }

  void deliver(std::string_view body, const auto& on_body) {
    on_body(*arriving_, body);
    arriving_.reset();
    partial_body_.clear();
    ack_tag_ = delivery_tag_;
    if (o_.ack_every && ++unacked_ == o_.ack_every) acknowledge();
  }

  void acknowledge() {
    store_big_endian(&ack_frame_[kFrameHead + 4], ack_tag_, 8);
    connection_.out().append(ack_frame_);
    unacked_ = 0;
  }

  const Options& o_;
  const Bodies& bodies_;
  Connection connection_;

  std::vector<std::string> routes_;  // basic.publish and the content header
  uint64_t sent_ = 0;

  uint32_t subscriptions_ = 0;
  std::optional<uint32_t> arriving_;  // the consumer tag, from basic.deliver to the end of its body
  uint64_t delivery_tag_ = 0, body_size_ = 0, unacked_ = 0, ack_tag_ = 0;
  std::string partial_body_;
  std::string ack_frame_ = method(kBasicAck).u64(0).u8(o_.ack_every > 1).frame();
};

}  // namespace amqpload
