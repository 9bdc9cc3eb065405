#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "broker/fields/field_table.h"
#include "broker/routing/router.h"

namespace quorate::routing {

// Matches a message's headers against all or any of each binding's arguments.
class HeadersRouter final : public Router {
 public:
  std::optional<std::string> FindFault(const Binding& binding) const override;
  void Add(const Binding& binding) override;
  void Remove(const Binding& binding) override;
  void Match(ParsedEnvelope& message, Matches& matches) override;

 private:
  using Headers = absl::flat_hash_map<std::string_view, fields::FieldView>;

  struct Rule {
    bool Accepts(const Headers& headers) const;

    bool needs_all = true;
    // They view the binding's arguments.
    std::vector<fields::TableEntry> conditions;
  };

  absl::btree_map<const Binding*, Rule> rules_;
  // Of the message being matched. Searching its table would cost its size for each condition.
  Headers headers_;
};

}  // namespace quorate::routing
