#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/amqp/field_table.h"
#include "broker/routing/router.h"

namespace quorate::routing {

// Matches a message's headers against all or any of each binding's arguments.
class HeadersRouter final : public Router {
 public:
  std::optional<std::string> FindFault(const Binding& binding) const override;
  void Add(const Binding& binding) override;
  void Remove(const Binding& binding) override;
  void Match(Message& message, Matches& matches) override;

 private:
  struct Rule {
    bool Accepts(amqp::TableView headers) const;

    bool needs_all = true;
    // They view the binding's arguments.
    std::vector<amqp::TableEntry> conditions;
  };

  absl::btree_map<const Binding*, Rule> rules_;
};

}  // namespace quorate::routing
