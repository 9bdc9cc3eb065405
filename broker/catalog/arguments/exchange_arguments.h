#pragma once

#include <memory>
#include <optional>
#include <string>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/model/refusal.h"
#include "broker/routing/router.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// What an exchange's type and arguments mean.
struct ExchangeSettings {
  Refusal refusal;
  // Has no bindings yet. Null only with a refusal.
  std::unique_ptr<routing::Router> router;
};

ExchangeSettings ReadExchangeSettings(const proto::ExchangeDefinition& definition);

// The one that its arguments name, or else its policy.
std::optional<std::string> AlternateOf(const Exchange& exchange);

// Whether `received` asks for the exchange that exists. Unknown arguments may differ.
Refusal CheckEquivalent(const proto::ExchangeDefinition& received, const Exchange& current);

}  // namespace quorate::catalog
