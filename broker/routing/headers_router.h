#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "broker/fields/field_table.h"
#include "broker/routing/router.h"

namespace quorate::routing {

// Matches a message's headers against all or any of each binding's arguments.
//
// A binding is filed under the conditions that could make it match: each of them for `any`, and one
// for `all`. So a message tries only the bindings that are filed under its own headers.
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

    const Binding* binding = nullptr;
    bool needs_all = true;
    // They view the binding's arguments.
    std::vector<fields::TableEntry> conditions;
    // Its keys in `filed_`.
    std::vector<size_t> keys;
    // The last message that tried it.
    uint64_t message = 0;
  };

  size_t CountFiled(size_t key) const;
  void Try(size_t key, ParsedEnvelope& message, Matches& matches);

  std::map<const Binding*, Rule> rules_;
  absl::flat_hash_map<size_t, absl::btree_set<Rule*>> filed_;
  uint64_t message_ = 0;
  // Of the message being matched. Searching its table would cost its size for each condition.
  Headers headers_;
};

}  // namespace quorate::routing
