#pragma once

#include <set>
#include <string>
#include <utility>

#include "broker/links/carriers/carrier.h"

namespace quorate::links {

// Brings an exchange what is published to one upstream, as far as its bindings want it. As RabbitMQ
// does, it keeps a queue there, behind an exchange of its own that has a copy of those bindings.
class FederatedExchange final : public Carrier {
 public:
  FederatedExchange(const Surroundings& surroundings, const LinkId& id,
                    const proto::LinkDefinition& definition, UpstreamSettings settings);

  void OnTouched() override { has_changed_ = true; }

 private:
  // Each is a key and arguments.
  using Bindings = std::set<std::pair<std::string, std::string>>;

  void Steer() override;
  void PlanStop(bool is_removed, const proto::LinkDefinition* successor) override;

  void PrepareSource(Errand& errand) override;
  bool Amend(Cargo& cargo) override;

  Bindings WantedBindings() const;
  std::string ExchangeNamed(char suffix) const;
  // Gives that exchange the bindings, and then deletes the other.
  void SwitchTo(Errand& errand, char suffix);
  void Declare(Errand& errand, const std::string& exchange);

  const UpstreamSettings settings_;
  const std::string queue_;
  char suffix_ = 'A';
  // What its exchange has, or will once the errands under way are done.
  Bindings bound_;
  bool has_changed_ = false;
  // The connection on which it is changing bindings, or zero.
  uint64_t binding_on_ = 0;
  Instant checked_at_;
  // The upstream is a RabbitMQ without the federation plugin.
  bool needs_fanout_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::links
