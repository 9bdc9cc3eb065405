#pragma once

#include <array>
#include <map>
#include <vector>

#include "base/state_record.h"
#include "broker/catalog/model/change_tracker.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// The last changes that users have made, in step with their records.
class AuditTrail {
 public:
  // Of the routine ones, and as many of the others.
  static constexpr size_t kKept = 500;
  static constexpr size_t kLargestAct = 2048;

  explicit AuditTrail(ChangeTracker& tracker) : tracker_(tracker) {}

  // Gives it the next number. If there are too many of its kind, the user with the most loses the
  // oldest, so that nobody can push out what others did.
  void Add(proto::Act act);
  // For a saved one.
  void Put(proto::Act act);

  // The newest first.
  std::vector<proto::Act> Acts() const;
  void AppendRecords(std::vector<StateRecord>& records) const;

 private:
  ChangeTracker& tracker_;
  std::array<std::map<uint64_t, proto::Act>, 2> by_kind_;
  uint64_t last_number_ = 0;
};

}  // namespace quorate::catalog
