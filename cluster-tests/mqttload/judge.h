#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "../amqpload/bodies.h"
#include "../amqpload/report.h"
#include "options.h"

namespace mqttload {

using amqpload::Json;
using amqpload::MessageId;
using amqpload::Nanos;

// Makes payloads, and counts what is wrong with those that arrive.
class Judge {
 public:
  uint64_t lost = 0, corrupt = 0, misrouted = 0, unconfirmed = 0, duplicated = 0, reordered = 0;

  explicit Judge(const Options& options) : bodies_(options.size), payload_(options.size, 0) {}

  const amqpload::Bodies& bodies() const { return bodies_; }

  // Valid until the next call.
  std::string_view payload_of(MessageId id) {
    bodies_.fill(id, 0, payload_.size(), payload_.data());
    return payload_;
  }

  std::optional<MessageId> identify(std::string_view payload) {
    const std::optional<MessageId> id = bodies_.check(payload);
    corrupt += !id;
    return id;
  }

  // Moves `next` past `sequence`, unless that is not among the `sent` or is behind it. What is
  // skipped counts as lost, and if it comes later, as duplicated too.
  bool advance(uint64_t& next, uint64_t sequence, uint64_t sent) {
    if (sequence >= sent || sequence < next) {
      ++(sequence < next ? duplicated : corrupt);
      return false;
    }
    lost += sequence - next;
    next = sequence + 1;
    return true;
  }

  bool is_content() const {
    return !(lost || corrupt || misrouted || unconfirmed || duplicated || reordered);
  }

  void describe(Json& json) const {
    json.add("lost", lost).add("corrupt", corrupt).add("misrouted", misrouted);
    json.add("unconfirmed", unconfirmed).add("duplicated", duplicated).add("reordered", reordered);
  }

 private:
  amqpload::Bodies bodies_;
  std::string payload_;
};

// Reads a counter as the measured interval begins and ends.
class Meter {
 public:
  explicit Meter(const Options& options)
      : from_(amqpload::read_clock() + amqpload::to_nanos(options.warmup)),
        duration_(amqpload::to_nanos(options.seconds)) {}

  bool is_over(uint64_t count) {
    if (last_) return true;
    const Nanos now = amqpload::read_clock();
    if (!first_ && now >= from_) {
      first_ = count;
      from_ = now;
    } else if (first_ && now >= from_ + duration_) {
      last_ = count;
      duration_ = now - from_;
    }
    return last_.has_value();
  }

  void describe(Json& json) const {
    const uint64_t messages = last_ ? *last_ - *first_ : 0;
    json.add("rate", static_cast<double>(messages) / amqpload::to_seconds(duration_));
    json.add("messages", messages).add("measured_from", amqpload::to_seconds(from_));
    json.add("measured_until", amqpload::to_seconds(from_ + duration_));
  }

 private:
  Nanos from_, duration_;
  std::optional<uint64_t> first_, last_;
};

}  // namespace mqttload
