#pragma once

#include <optional>
#include <string>

#include "broker/links/carriers/carrier.h"

namespace quorate::links {

class Shovel final : public Carrier {
 public:
  Shovel(const Surroundings& surroundings, const LinkId& id,
         const proto::LinkDefinition& definition, ShovelSettings settings);

 private:
  void Steer() override;
  void PlanStop(bool is_removed, const proto::LinkDefinition* successor) override;
  void DescribeWork(proto::LinkStatus& status) const override;

  void PrepareSource(Errand& errand) override;
  void PrepareDestination(Errand& errand) override;
  uint64_t OnArrival(const Cargo& cargo) override;
  bool IsDue(const Cargo& /*cargo*/, uint64_t mark) override {
    return mark <= count_.value_or(Flow::kUnlimited);
  }
  bool Amend(Cargo& cargo) override;

  // For one that moves what its queue has. Returns false while that is not known.
  bool CountQueue();
  void AmendAmqp091(Cargo& cargo);
  void AmendAmqp10(Cargo& cargo);
  fields::Table TrailEntry() const;

  const ShovelSettings settings_;
  // A shovel from an exchange has a durable one of its own, so that nothing is missed while it is
  // away.
  const std::string queue_;
  std::optional<uint64_t> count_;
  std::optional<Instant> first_counted_at_;
};

}  // namespace quorate::links
