#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "broker/fields/field_table.h"
#include "broker/routing/router.h"

namespace quorate::routing {

// Sends each message to one destination, chosen by a hash. A binding's key is its weight.
//
// It uses rendezvous hashing: every destination draws a number from its name and the message's key,
// and the best draw wins. So the choice does not depend on the order of binding, a change moves
// only the keys of the destination that came or went, and a large weight costs no memory.
class HashRouter final : public Router {
 public:
  // Exchange arguments that name what to hash instead of the routing key.
  static constexpr std::string_view kHeaderArgument = "hash-header";
  static constexpr std::string_view kPropertyArgument = "hash-property";

  explicit HashRouter(fields::TableView arguments);

  static bool CanHashProperty(std::string_view name);

  std::optional<std::string> FindFault(const Binding& binding) const override;
  void Add(const Binding& binding) override;
  void Remove(const Binding& binding) override;
  void Match(ParsedEnvelope& message, Matches& matches) override;

 private:
  enum class Source { kRoutingKey, kHeader, kMessageId, kCorrelationId, kTimestamp };

  struct Candidate {
    uint64_t seed = 0;
    double weight = 1;
  };

  static std::optional<Source> SourceOfProperty(std::string_view name);
  uint64_t HashOf(ParsedEnvelope& message) const;

  Source source_ = Source::kRoutingKey;
  std::string header_;
  absl::btree_map<const Binding*, Candidate> candidates_;
};

}  // namespace quorate::routing
