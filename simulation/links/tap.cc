#include "simulation/links/tap.h"

#include "broker/message/properties.h"

namespace quorate::simulation {

void Tap::Advance() {
  if (client_ != nullptr) client_->Tick();
  if (client_ != nullptr && client_->ended()) client_.reset();
  if (client_ == nullptr && !std::exchange(is_dialing_, true)) {
    dialer_.Dial({}, lifetime_.Guard([this](absl::StatusOr<net::Dialed> dialed) {
      is_dialing_ = false;
      if (!dialed.ok()) return;
      client_ =
          std::make_unique<links::Client>(loop_, budget_, links::Address{.vhost = plan_.vhost},
                                          "tap", std::move(dialed->socket), [] {});
    }));
  }
  if (client_ == nullptr || !client_->open() || channel_ != 0) return;
  channel_ = client_->OpenChannel(*this);
  last_tag_ = 0;
  unconfirmed_.clear();
  plan_.on_delivery ? client_->Send(channel_, amqp091::BasicConsume{.queue = plan_.queue})
                    : client_->Send(channel_, amqp091::ConfirmSelect{});
}

void Tap::Publish(std::string body) {
  if (channel_ == 0 || !client_->MayPublish()) return;
  client_->Publish(
      channel_,
      {.routing_key = plan_.queue, .properties = std::string(message::kNoProperties), .body = body},
      /*mandatory=*/false);
  unconfirmed_[++last_tag_] = std::move(body);
}

void Tap::OnCargo(links::Cargo cargo) {
  plan_.on_delivery(cargo);
  client_->Send(channel_, amqp091::BasicAck{.delivery_tag = cargo.tag});
  client_->Release(cargo.cost);
}

void Tap::OnConfirmed(uint64_t tag, bool multiple, bool refused) {
  for (auto sent = unconfirmed_.lower_bound(multiple ? 0 : tag);
       sent != unconfirmed_.end() && sent->first <= tag; sent = unconfirmed_.erase(sent)) {
    if (!refused) plan_.on_confirm(sent->second);
  }
}

}  // namespace quorate::simulation
