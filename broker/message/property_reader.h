#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "broker/message/properties.h"
#include "broker/message/record.h"

namespace quorate::message {

// Finds what the broker acts on among the properties of a message that has just been published.
// Reuse one to spare allocations. All that it gives lasts until the next Read().
class PropertyReader {
 public:
  // A reply-to property that stands for another.
  struct ReplyAlias {
    std::string_view alias;
    std::string_view address;
  };

  // Takes a record with only its exchange, routing key, properties and body, and fills in the rest.
  // Its properties become those that consumers will see: without BCC, and with the alias resolved.
  Refusal Read(Record& record, const ReplyAlias& reply);

  // The user that the message claims to come from.
  std::optional<std::string_view> user_id() const { return user_id_; }
  bool used_alias() const { return used_alias_; }
  // Those of its CC and BCC headers.
  std::span<const std::string_view> extra_keys() const { return extra_keys_; }

 private:
  void Rewrite(Properties& properties, Record& record);
  Refusal ReadHeaders(fields::TableView headers, Record& record);
  Refusal ReadExtraKeys(const fields::TableEntry& header, Record& record);

  std::optional<std::string_view> user_id_;
  bool used_alias_ = false;
  std::vector<std::string_view> extra_keys_;
  std::string hidden_keys_;
  std::string deduplication_id_;
  std::string changed_properties_;
};

}  // namespace quorate::message
