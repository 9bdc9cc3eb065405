#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "connection10.h"
#include "receivers10.h"
#include "sender10.h"

namespace amqpload {

// A publisher's or a consumer's connection over AMQP 1.0, with the interface of Speaker091.
class Speaker10 {
 public:
  Speaker10(const Url& url, const Options& options, const Bodies& bodies)
      : o_(options), bodies_(bodies), connection_(url, options.timeout) {}

  Socket& socket() { return connection_; }

  void start_publishing(const std::vector<uint32_t>& bindings) {
    sender_.emplace(connection_, o_, bodies_, bindings);
  }
  void subscribe(const std::vector<uint32_t>& queues) {
    receivers_.emplace(connection_, o_, queues);
  }

  bool may_send() const { return sender_->may_send(); }
  void keep_alive(Nanos now) { connection_.keep_alive(now); }
  void send(MessageId id) { sender_->send(id); }

  void dispatch(const auto& on_confirm, const auto& on_body) {
    while (auto frame = connection_.next_frame()) {
      if (frame->descriptor == v1::kTransfer && receivers_) {
        receivers_->on_transfer(frame->fields, frame->payload, on_body);
      } else if (frame->descriptor == v1::kDisposition && sender_) {
        sender_->on_disposition(frame->fields, on_confirm);
      } else if (frame->descriptor == v1::kFlow) {
        connection_.on_flow(frame->fields);
        if (sender_) sender_->on_flow(frame->fields);
      } else {
        v1::fail_on(*frame);
      }
    }
  }

  void close() {
    if (receivers_) receivers_->acknowledge();
    if (sender_) sender_->finish();
    connection_.close();
  }

 private:
  const Options& o_;
  const Bodies& bodies_;
  v1::Connection connection_;
  std::optional<v1::Sender> sender_;
  std::optional<v1::Receivers> receivers_;
};

}  // namespace amqpload
