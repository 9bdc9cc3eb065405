#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "broker/fields/field_table.h"
#include "broker/message/record.h"

namespace quorate::message {

struct Death {
  std::string_view queue;
  OutboxReason reason = OutboxReason::kRejected;
  WallTime time;
  // How the message had been published.
  std::string_view exchange;
  std::span<const std::string_view> routing_keys;
  std::optional<std::string_view> expiration;
};

// The headers that tell where a message has died: x-death, x-first-death-* and x-last-death-*.
// Reuse one to spare allocations.
class DeathHistory {
 public:
  // Adds `death` to `headers`. Unless `continues`, any history in them came from a publisher, and
  // is replaced. Both arguments must outlast the questions below.
  void Record(fields::TableView headers, bool continues, const Death& death);

  fields::TableView headers() const { return fields::TableView(headers_); }

  bool HasDiedIn(std::string_view queue) const;
  // Whether it would return to `queue` with no consumer having rejected it since it was last there.
  bool WouldCycle(std::string_view queue) const;

 private:
  struct Visit {
    std::string_view queue;
    bool rejected = false;
  };

  void EncodeDeaths(fields::ArrayView earlier, const Death& death);

  std::string headers_;
  // The items of x-death.
  std::string deaths_;
  // The latest first.
  std::vector<Visit> visits_;
};

// Where a dead letter last died, and how it had been published.
struct Origin {
  std::string_view queue;
  std::string_view exchange;
  std::string_view routing_key;
};

// Nothing unless the broker itself made it a dead letter: a publisher may write any x-death header.
// The result views the record's properties.
std::optional<Origin> OriginOf(const Record& record);
// What that header says, whoever wrote it.
std::optional<Origin> ClaimedOriginOf(const Record& record);

}  // namespace quorate::message
