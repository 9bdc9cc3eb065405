#pragma once

#include <string>
#include <string_view>

#include "base/fifo.h"
#include "broker/amqp10/links/incoming_link.h"
#include "broker/amqp10/links/management.h"
#include "broker/amqp10/links/outgoing_link.h"

namespace quorate::amqp10 {

// The two links at /management, which have one name.

class ManagementResponses final : public OutgoingLink {
 public:
  using OutgoingLink::OutgoingLink;

  // Keeps it until there is credit, unless too many wait already.
  void Respond(std::string message);
  void Describe(proto::SessionReport::Link& report) const override;

 private:
  void Open() override;
  void OnCredit() override;
  void Query(bool /*drains*/) override { Report(waiting_.size()); }

  Fifo<std::string> waiting_;
  uint64_t last_tag_ = 0;
};

// Takes one request at a time, whatever alarm there is.
class ManagementRequests final : public IncomingLink {
 public:
  using IncomingLink::IncomingLink;

 private:
  void Open() override;
  bool AdmitsMessage() override { return !is_busy_; }
  bool is_idle() const override { return !is_busy_ && IncomingLink::is_idle(); }
  // RabbitMQ's Python client puts the body first.
  bool takes_sections_in_any_order() const override { return true; }
  void Take(const Message& message) override;
  // `id` is the encoding of the request's.
  void Conclude(const std::string& id, const ManagementResponse& response);

  bool is_busy_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::amqp10
