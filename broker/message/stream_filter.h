#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "broker/message/record.h"

namespace quorate::message {

// The header in which a publisher of AMQP 0-9-1 gives a message its filter value.
inline constexpr std::string_view kFilterValueHeader = "x-stream-filter-value";

// Spares a stream's reader the records that have none of the filter values which it wants. It lets
// a whole chunk through for one of its messages, so readers check again.
class StreamFilter {
 public:
  // Until the first of these, it passes everything.
  void Want(std::string_view value);
  void WantUnfiltered(bool wants) { wants_unfiltered_ = wants; }

  bool Passes(const Record& record) const { return hashes_.empty() || Matches(record); }
  size_t size() const { return hashes_.size(); }

 private:
  bool Matches(const Record& record) const;

  // In order.
  std::vector<uint32_t> hashes_;
  bool wants_unfiltered_ = false;
};

}  // namespace quorate::message
