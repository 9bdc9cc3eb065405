#include "storage/checkpoint.h"

#include <limits>
#include <string>
#include <utility>

#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/group_log.h"
#include "storage/keys.h"

namespace quorate::storage {
namespace {

constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

absl::Status LoadLog(const DiskView& view, GroupId group, LoadedGroup& loaded) {
  raft::StoredState& state = loaded.raft;
  const auto log = SurveyLog(view, group, state.base.index);
  if (!log.ok()) return log.status();
  Index last = state.base.index;
  for (const EntrySummary& entry : *log) {
    ++last;
    if (state.terms.empty() || state.terms.back().term != entry.term) {
      state.terms.push_back({last, entry.term});
    }
    loaded.entry_sizes.push_back(entry.size);
  }
  if (last < state.applied) {
    return absl::DataLossError(Text("the log of group ", group, " ends at entry ", last,
                                    ", before its checkpoint at ", state.applied));
  }
  if (last == state.applied) return absl::OkStatus();
  auto entries = ReadEntries(view, group, state.applied + 1, last, kNoLimit);
  if (!entries.ok()) return entries.status();
  state.entries = *std::move(entries);
  // Both passes read the same view, so they agree even on a damaged disk.
  CHECK(state.entries.back().index == last && state.entries.back().term == state.terms.back().term);
  return absl::OkStatus();
}

}  // namespace

void PutCheckpoint(GroupId group, const Checkpoint& checkpoint, DiskBatch& batch) {
  CHECK(checkpoint.log_base.index <= checkpoint.applied.index);
  proto::StoredCheckpoint stored;
  *stored.mutable_applied() = ToProto(checkpoint.applied);
  *stored.mutable_log_base() = ToProto(checkpoint.log_base);
  // A replica that waits for its first snapshot may know of no member.
  if (checkpoint.configuration != raft::Configuration()) {
    stored.set_configuration(
        std::string(raft::EncodeConfiguration(checkpoint.configuration).view()));
  }
  Put(Space::kState, Key(Table::kCheckpoint, group), stored.SerializeAsString(), batch);
}

void EraseCheckpoint(GroupId group, DiskBatch& batch) {
  Delete(Space::kState, Key(Table::kCheckpoint, group), batch);
}

absl::StatusOr<Checkpoint> ReadCheckpoint(const DiskView& view, GroupId group) {
  const std::optional<std::string> value = view.Get(Space::kState, Key(Table::kCheckpoint, group));
  if (!value) return absl::NotFoundError(Text("group ", group, " has no checkpoint"));
  const auto damaged = [group] {
    return absl::DataLossError(Text("the checkpoint of group ", group, " is damaged"));
  };
  proto::StoredCheckpoint stored;
  if (!stored.ParseFromString(*value)) return damaged();
  Checkpoint checkpoint{.applied = FromProto(stored.applied()),
                        .log_base = FromProto(stored.log_base())};
  if (checkpoint.log_base.index > checkpoint.applied.index) return damaged();
  if (stored.configuration().empty()) return checkpoint;
  auto configuration = raft::DecodeConfiguration(stored.configuration());
  if (!configuration.ok()) return damaged();
  checkpoint.configuration = *std::move(configuration);
  return checkpoint;
}

std::vector<GroupId> ListGroups(const DiskView& view) {
  std::vector<GroupId> groups;
  const std::string prefix = Key(Table::kCheckpoint);
  view.Scan(Space::kState, prefix, PrefixEnd(prefix), [&](std::string_view key, std::string_view) {
    groups.emplace_back(KeyReader(key).Fixed<uint64_t>());
    return true;
  });
  return groups;
}

void PutRecords(GroupId group, std::vector<StateRecord> records, DiskBatch& batch) {
  const std::string prefix = Key(Table::kStateRecord, group);
  for (StateRecord& record : records) {
    if (record.value) {
      Put(Space::kState, prefix + record.key, *std::move(record.value), batch);
    } else {
      Delete(Space::kState, prefix + record.key, batch);
    }
  }
}

void EraseRecords(const DiskView& view, GroupId group, DiskBatch& batch) {
  const std::string prefix = Key(Table::kStateRecord, group);
  view.Scan(Space::kState, prefix, PrefixEnd(prefix), [&](std::string_view key, std::string_view) {
    Delete(Space::kState, std::string(key), batch);
    return true;
  });
}

RecordPage ReadRecords(const DiskView& view, GroupId group, std::optional<std::string_view> after,
                       size_t about_bytes) {
  const std::string prefix = Key(Table::kStateRecord, group);
  std::string begin = prefix;
  if (after) begin.append(*after).push_back('\0');
  RecordPage page;
  size_t bytes = 0;
  view.Scan(Space::kState, begin, PrefixEnd(prefix),
            [&](std::string_view key, std::string_view value) {
              page.last = page.records.empty() || bytes < about_bytes;
              if (!page.last) return false;
              key.remove_prefix(prefix.size());
              page.records.push_back({std::string(key), std::string(value)});
              bytes += key.size() + value.size();
              return true;
            });
  return page;
}

absl::StatusOr<LoadedGroup> LoadGroup(const DiskView& view, GroupId group) {
  const auto hard_state = ReadHardState(view, group);
  if (!hard_state.ok()) return hard_state.status();
  const auto vote_floor = ReadVoteFloor(view, group);
  if (!vote_floor.ok()) return vote_floor.status();
  LoadedGroup loaded;
  loaded.raft.hard_state = *hard_state;
  loaded.raft.vote_floor = *vote_floor;

  auto checkpoint = ReadCheckpoint(view, group);
  if (absl::IsNotFound(checkpoint.status())) return loaded;
  if (!checkpoint.ok()) return checkpoint.status();
  loaded.has_checkpoint = true;
  loaded.applied_term = checkpoint->applied.term;
  loaded.raft.applied = checkpoint->applied.index;
  loaded.raft.base = checkpoint->log_base;
  loaded.raft.configuration = std::move(checkpoint->configuration);
  if (absl::Status log = LoadLog(view, group, loaded); !log.ok()) return log;
  loaded.records = ReadRecords(view, group, std::nullopt, kNoLimit).records;
  return loaded;
}

}  // namespace quorate::storage
