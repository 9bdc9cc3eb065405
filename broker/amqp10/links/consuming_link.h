#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "broker/amqp10/filters/filter_set.h"
#include "broker/amqp10/links/outgoing_link.h"
#include "broker/routing/envelope.h"
#include "broker/session/consumer.h"

namespace quorate::amqp10 {

// A link from a queue or a stream, or for direct replies.
class ConsumingLink final : public OutgoingLink,
                            private session::Consumer::Observer,
                            private Unsettled::Holder {
 public:
  using OutgoingLink::OutgoingLink;

  void Describe(proto::SessionReport::Link& report) const override;

 private:
  void Open() override;
  void OpenDynamic();
  // For an older address that names an exchange.
  void OpenBound(const Address& address);
  void Subscribe(const std::string& queue);
  // Fails the link if it returns false.
  bool ReadFilters(const std::string& queue);
  void OnSubscribed(std::string_view tag);
  bool is_for_replies() const { return queue_ == routing::kReplyQueue; }
  // Null unless it is running.
  session::Consumer* consumer() { return work_.consumers().Find(tag_); }

  void OnCredit() override;
  void Query(bool drains) override;
  void Release(bool was_detached) override;
  void OnFailed(const Error& error, bool prompted) override;

  void OnDelivery(const session::Delivery& delivery) override;
  void OnCancelled(std::string_view consumer_tag) override;
  void OnTimedOut(std::string_view reason) override;
  session::Outlet* outlet() override { return &owner_.outbox().outlet(); }
  bool Wants(const message::Record& record) override;
  std::optional<std::string> FindMisfit(const message::Record& record) const override;
  void Settle(IdRange tags, session::Outcome outcome, std::string_view annotations) override;

  // As the client has asked for it.
  Source source_;
  std::string queue_;
  std::string tag_;
  FilterSet filters_;
  // The start of the last delivery.
  std::string head_;
  // It ends as the link lets go of its deliveries.
  Lifetime holding_;
  const WeakRef<Unsettled::Holder> holder_ = holding_.Refer<Unsettled::Holder>(*this);
};

}  // namespace quorate::amqp10
