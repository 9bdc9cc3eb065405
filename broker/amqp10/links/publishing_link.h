#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fifo.h"
#include "broker/amqp10/links/incoming_link.h"

namespace quorate::amqp10 {

// A link to an exchange, to a queue, or to wherever each message says. `accepted` is a confirm.
class PublishingLink final : public IncomingLink {
 public:
  using IncomingLink::IncomingLink;

  void Tick() override;
  void Describe(proto::SessionReport::Link& report) const override;

 private:
  struct Unconfirmed {
    uint32_t id = 0;
    bool is_settled = false;
    bool is_unroutable = false;
  };

  void Open() override;
  // Checks the address, and answers with that terminus.
  void OpenAt(const Target& target);
  bool AdmitsMessage() override;
  void Take(const Message& message) override;
  // These two return false if they have turned the message away.
  bool Aim(const Message& message, message::Record& record);
  bool CheckClaims(const message::amqp10::Sections& sections);
  // Rejects it, or detaches if its sender awaits no outcome.
  void Reject(const Message& message, Fault fault);
  void Settle(uint32_t first, uint32_t last, std::string_view outcome);

  void OnFailed(const Error& error, bool prompted) override;
  void OnReturned(const message::Record& record) override;
  void OnConfirmed(uint64_t last, uint64_t count, bool refused) override;

  // Absent for the anonymous terminus.
  std::optional<Address> address_;
  // That of its last message, as given and as read.
  std::string last_to_;
  std::optional<Address> last_address_;
  // Set while a message is being routed, whose fault need not be the link's.
  Refusal* routing_refusal_ = nullptr;
  std::string properties_;
  Fifo<Unconfirmed> unconfirmed_;
};

}  // namespace quorate::amqp10
