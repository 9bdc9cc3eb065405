#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "broker/amqp10/links/link.h"

namespace quorate::amqp10 {

// A link on which the broker sends. It counts deliveries against the client's credit, and answers
// drains and echoes, one at a time.
class OutgoingLink : public Link {
 public:
  using Link::Link;

  void OnFlow(const Flow& flow) final;
  void Describe(proto::SessionReport::Link& report) const override;

 protected:
  // The client has changed credit().
  virtual void OnCredit() = 0;
  // Must lead to Report(), after the deliveries that the credit has bought. If it `drains`, that is
  // all that it can buy now.
  virtual void Query(bool drains) = 0;

  uint32_t credit() const { return credit_; }
  void Report(uint64_t available);
  // Fills in the handle.
  void Send(Outbox::Message message);
  void Step() final;

 private:
  uint32_t delivery_count_ = 0;
  uint32_t credit_ = 0;
  // The client's latest flow, until it is acted on.
  std::optional<Flow> wish_;
  // While a query is unanswered, whether it drains.
  std::optional<bool> query_;
};

}  // namespace quorate::amqp10
