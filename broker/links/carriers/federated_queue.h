#pragma once

#include "broker/links/carriers/carrier.h"
#include "broker/links/carriers/demand.h"

namespace quorate::links {

// Fetches messages from a queue upstream, while a queue here has consumers that run short.
class FederatedQueue final : public Carrier {
 public:
  FederatedQueue(const Surroundings& surroundings, Demand& demand, const LinkId& id,
                 const proto::LinkDefinition& definition, const UpstreamSettings& settings);

 private:
  void Steer() override;

  void PrepareSource(Errand& errand) override;
  bool Amend(Cargo& cargo) override;

  Demand& demand_;
  const bool trusts_user_id_;
  uint64_t round_ = 0;
  Appetite appetite_;
};

}  // namespace quorate::links
