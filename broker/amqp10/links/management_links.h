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
  ManagementResponses(LinkHost& owner, std::string_view attach)
      : OutgoingLink(owner, attach), waiting_bytes_(host().management_bytes()) {}

  // Keeps it until there is credit.
  void Respond(std::string message);
  void Describe(proto::SessionReport::Link& report) const override;

 private:
  void Open() override;
  void OnCredit() override;
  void Query(bool /*drains*/) override { Report(waiting_.size()); }

  Fifo<std::string> waiting_;
  session::Share waiting_bytes_;
  uint64_t last_tag_ = 0;
};

// Takes one request at a time, whatever alarm there is.
class ManagementRequests final : public IncomingLink {
 public:
  ManagementRequests(LinkHost& owner, std::string_view attach)
      : IncomingLink(owner, attach), request_bytes_(host().management_bytes()) {}

 private:
  void Open() override;
  bool AdmitsMessage() override;
  // The connection's end may drop the response.
  bool is_busy() const override { return request_bytes_.amount() > 0 && host().open(); }
  // RabbitMQ's Python client puts the body first.
  bool takes_sections_in_any_order() const override { return true; }
  void Take(const Message& message) override;
  // `id` is the encoding of the request's.
  void Conclude(const std::string& id, const ManagementResponse& response);

  session::Share request_bytes_;
  Lifetime lifetime_;
};

}  // namespace quorate::amqp10
