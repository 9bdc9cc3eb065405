#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/state_record.h"
#include "broker/catalog/model/change_tracker.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// What the cluster remembers of the definitions files that its nodes have started with, in step
// with its records. broker/management/definitions/startup.cc decides what goes in.
class ImportRecord {
 public:
  // The digest of each entry of the newest file that has been dealt with, by the entry's key.
  using Entries = absl::btree_map<uint64_t, uint64_t>;

  explicit ImportRecord(ChangeTracker& tracker) : tracker_(tracker) {}

  const proto::ImportHistory& history() const { return history_; }
  const Entries& entries() const { return entries_; }

  bool Has(const proto::ImportedEntry& entry) const;
  // Whether it is the newest file, and unfinished.
  bool IsUnderWay(uint64_t file) const;
  // Whether their file is under way, and any of them is still to be dealt with.
  bool Awaits(const proto::TopologyCommand::FileEntries& entries) const;

  // Its revision is not zero.
  void SetHistory(proto::ImportHistory history);
  void Finish();
  // These nodes have run a release that imported their files and kept no record of it.
  void Inherit(std::span<const std::string> nodes);
  void Put(const proto::ImportedEntry& entry);

  void AppendRecords(std::vector<StateRecord>& records) const;

 private:
  ChangeTracker& tracker_;
  proto::ImportHistory history_;
  Entries entries_;
};

}  // namespace quorate::catalog
