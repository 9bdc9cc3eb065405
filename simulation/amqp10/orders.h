#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/message/amqp10/sections.h"
#include "simulation/amqp10/amqp10_client.h"

namespace quorate::simulation {

// What has become of each message that was sent, by its number.
struct Order {
  // Its bare message.
  std::string bytes;
  // Orders that one link has sent keep their order.
  uint64_t link = 0;
  bool is_accepted = false;
  bool was_delivered = false;
  bool was_taken = false;
};
using Orders = std::vector<Order>;

// Sends orders, some in several frames, and begins others that it aborts.
class OrderSender final : public Amqp10Client {
 public:
  OrderSender(World& world, net::Dialer& dialer, Orders& orders)
      : Amqp10Client(world, dialer, amqp10::Role::kSender), orders_(orders) {}

  void Stop() { is_stopped_ = true; }
  bool is_done() const { return has_had_outcome_ && unsettled_.empty(); }

 private:
  void OnAttached() override { link_ = world_.Random(); }
  void OnStep() override;
  void OnFlow(const amqp10::Flow& /*flow*/) override {}
  void OnDisposition(const amqp10::Disposition& disposition) override;
  void OnClosed() override { unsettled_.clear(); }

  Orders& orders_;
  uint64_t link_ = 0;
  uint32_t next_id_ = UINT32_MAX - 5;
  // The numbers of orders, by delivery id.
  std::map<uint32_t, uint64_t> unsettled_;
  bool is_stopped_ = false;
  bool has_had_outcome_ = false;
};

// Takes orders for changing credit, gives some back with an annotation, and now and then detaches.
class OrderReceiver final : public Amqp10Client {
 public:
  OrderReceiver(World& world, net::Dialer& dialer, Orders& orders)
      : Amqp10Client(world, dialer, amqp10::Role::kReceiver), orders_(orders) {}

  // From now on it accepts everything, and keeps draining.
  void Hurry() { is_hurried_ = true; }
  // Whether a drain has since found the queue empty.
  bool has_drained() const { return has_drained_; }

 private:
  void OnAttached() override;
  void OnStep() override;
  void OnFlow(const amqp10::Flow& flow) override;
  void OnTransfer(const amqp10::Transfer& transfer, std::string_view payload) override;
  void Check(uint64_t number, const message::amqp10::Sections& sections);
  void Settle(uint32_t id, uint64_t number);

  Orders& orders_;
  bool is_hurried_ = false;
  bool has_drained_ = false;

  // Of the present link.
  struct LinkState {
    uint32_t delivery_count = 0;
    // The delivery count that no credit has let it pass, and that which the last flow allowed.
    uint32_t highest_limit = 0;
    uint32_t limit = 0;
    bool awaits_flow = false;
    std::optional<uint32_t> unfinished_id;
    std::string unfinished;
    // The numbers of orders, by delivery id.
    std::map<uint32_t, uint64_t> held;
    // How often it has said that each order had failed.
    std::map<uint64_t, uint32_t> failures;
    // The latest first delivery from each sending link.
    std::map<uint64_t, uint64_t> latest;
  };
  LinkState link_;
};

}  // namespace quorate::simulation
