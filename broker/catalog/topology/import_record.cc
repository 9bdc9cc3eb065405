#include "broker/catalog/topology/import_record.h"

#include <algorithm>
#include <utility>

#include "base/coding.h"
#include "broker/catalog/topology/topology_records.h"

namespace quorate::catalog {
namespace {

StateRecord HistoryRecord(const proto::ImportHistory& history) {
  return {std::string(kImportHistoryKey), history.SerializeAsString()};
}

StateRecord EntryRecord(uint64_t key, uint64_t digest) {
  proto::ImportedEntry entry;
  entry.set_key(key);
  entry.set_digest(digest);
  StateRecord record{std::string(kImportedEntryKeyPrefix), entry.SerializeAsString()};
  PutFixed(record.key, key);
  return record;
}

}  // namespace

bool ImportRecord::Has(const proto::ImportedEntry& entry) const {
  const auto found = entries_.find(entry.key());
  return entry.digest() == (found == entries_.end() ? 0 : found->second);
}

bool ImportRecord::IsUnderWay(uint64_t file) const {
  return history_.progress() != proto::ImportHistory::FINISHED && !history_.files().empty() &&
         *history_.files().rbegin() == file;
}

bool ImportRecord::Awaits(const proto::TopologyCommand::FileEntries& entries) const {
  return IsUnderWay(entries.file()) &&
         !std::ranges::all_of(entries.entries(), [this](const auto& entry) { return Has(entry); });
}

void ImportRecord::SetHistory(proto::ImportHistory history) {
  if (history_.revision() != 0) tracker_.Remove(HistoryRecord(history_));
  history_ = std::move(history);
  tracker_.Add(HistoryRecord(history_));
}

void ImportRecord::Finish() {
  proto::ImportHistory history = history_;
  history.set_revision(history.revision() + 1);
  history.set_progress(proto::ImportHistory::FINISHED);
  SetHistory(std::move(history));
}

void ImportRecord::Inherit(std::span<const std::string> nodes) {
  proto::ImportHistory history = history_;
  history.set_revision(history.revision() + 1);
  for (const std::string& name : nodes) {
    proto::ImportHistory::Node& node = *history.add_nodes();
    node.set_name(name);
    node.set_inherited(true);
  }
  SetHistory(std::move(history));
}

void ImportRecord::Put(const proto::ImportedEntry& entry) {
  if (const auto removed = entries_.extract(entry.key())) {
    tracker_.Remove(EntryRecord(entry.key(), removed.mapped()));
  }
  if (entry.digest() == 0) return;
  entries_[entry.key()] = entry.digest();
  tracker_.Add(EntryRecord(entry.key(), entry.digest()));
}

void ImportRecord::AppendRecords(std::vector<StateRecord>& records) const {
  if (history_.revision() != 0) records.push_back(HistoryRecord(history_));
  for (const auto& [key, digest] : entries_) records.push_back(EntryRecord(key, digest));
}

}  // namespace quorate::catalog
