#include "broker/amqp10/links/outgoing_link.h"

#include <algorithm>
#include <utility>

namespace quorate::amqp10 {

void OutgoingLink::OnFlow(const Flow& flow) {
  const Flow earlier = wish_.value_or(Flow());
  Flow& wish = wish_.emplace(flow);
  wish.echo = wish.echo || earlier.echo;
  if (!wish.link_credit) {
    wish.link_credit = earlier.link_credit;
    wish.delivery_count = earlier.delivery_count;
  }
  if (attached()) Step();
}

void OutgoingLink::Step() {
  if (!wish_ || query_) return;
  const Flow wish = *wish_;
  wish_.reset();
  if (wish.link_credit) {
    // The client has counted from what it had seen.
    const uint32_t on_their_way = delivery_count_ - wish.delivery_count.value_or(0);
    credit_ = *wish.link_credit -
              std::min(*wish.link_credit, on_their_way > INT32_MAX ? 0 : on_their_way);
    OnCredit();
  }
  if (!wish.drain && !wish.echo) return;
  query_ = wish.drain;
  Query(wish.drain);
}

void OutgoingLink::Report(uint64_t available) {
  const bool drains = std::exchange(query_, std::nullopt) == true;
  if (drains) delivery_count_ += std::exchange(credit_, 0);
  owner_.outbox().AddFlow(
      {.handle = request().handle,
       .delivery_count = delivery_count_,
       .link_credit = credit_,
       .available = static_cast<uint32_t>(std::min<uint64_t>(available, UINT32_MAX)),
       .drain = drains});
  if (wish_) OnWoken();
}

void OutgoingLink::Send(Outbox::Message message) {
  ++delivery_count_;
  credit_ -= credit_ > 0 ? 1 : 0;
  message.handle = request().handle;
  owner_.outbox().Add(message);
}

void OutgoingLink::Describe(proto::SessionReport::Link& report) const {
  Link::Describe(report);
  report.set_max_message_size(request().max_message_size.value_or(0));
  report.set_delivery_count(delivery_count_);
  report.set_credit(credit_);
}

}  // namespace quorate::amqp10
