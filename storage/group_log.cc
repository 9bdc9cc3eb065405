#include "storage/group_log.h"

#include <string>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "proto/storage.pb.h"
#include "storage/keys.h"

namespace quorate::storage {
namespace {

absl::Status Damaged(GroupId group, Index index) {
  return absl::DataLossError(
      Text("entry ", index, " of group ", group, "'s log is missing or damaged"));
}

Index IndexOf(std::string_view key) {
  ByteReader reader = KeyReader(key);
  reader.Fixed<uint64_t>();
  return Index(reader.Fixed<uint64_t>());
}

// Visits the outlines of consecutive entries from `first` until the log ends or `visit` says stop.
absl::Status ScanOutlines(const DiskView& view, GroupId group, Index first,
                          absl::FunctionRef<bool(Index, const proto::EntryOutline&)> visit) {
  Index next = first;
  bool intact = true;
  proto::EntryOutline outline;
  view.Scan(Space::kLog, Key(Table::kEntryOutline, group, first),
            PrefixEnd(Key(Table::kEntryOutline, group)),
            [&](std::string_view key, std::string_view value) {
              intact = IndexOf(key) == next &&
                       outline.ParseFromArray(value.data(), static_cast<int>(value.size())) &&
                       outline.kind() <= static_cast<uint32_t>(raft::EntryKind::kConfiguration) &&
                       raft::IsStamp(outline.stamp());
              if (!intact || !visit(next, outline)) return false;
              ++next;
              return true;
            });
  return intact ? absl::OkStatus() : Damaged(group, next);
}

template <typename Message>
absl::StatusOr<Message> ReadVoteValue(const DiskView& view, Table table, GroupId group) {
  Message message;
  if (!message.ParseFromString(view.Get(Space::kLog, Key(table, group)).value_or(""))) {
    return absl::DataLossError(Text("the votes of group ", group, " are damaged"));
  }
  return message;
}

}  // namespace

void PutEntries(GroupId group, std::span<const raft::Entry> entries, DiskBatch& batch) {
  // A restart takes a hole for damage.
  CHECK(entries.empty() || entries.back().index - entries.front().index == entries.size() - 1);
  proto::EntryOutline outline;
  for (const raft::Entry& entry : entries) {
    outline.set_term(entry.term.value());
    outline.set_kind(static_cast<uint32_t>(entry.kind));
    outline.set_stamp(entry.stamp.time_since_epoch().count());
    outline.set_size(entry.data.size());
    Put(Space::kLog, Key(Table::kEntryOutline, group, entry.index), outline.SerializeAsString(),
        batch);
    batch.changes.push_back(
        {Space::kLog, Key(Table::kEntryData, group, entry.index), std::vector{entry.data}});
  }
}

void DeleteEntries(GroupId group, Index first, Index last, DiskBatch& batch) {
  CHECK(first <= last || first == last + 1);
  // One deletion per key: range deletions slow every later read of the memtable.
  for (const Table table : {Table::kEntryOutline, Table::kEntryData}) {
    for (Index index = first; index <= last; ++index) {
      Delete(Space::kLog, Key(table, group, index), batch);
    }
  }
}

void EraseLog(const DiskView& view, GroupId group, DiskBatch& batch) {
  const std::string prefix = Key(Table::kEntryOutline, group);
  view.Scan(Space::kLog, prefix, PrefixEnd(prefix), [&](std::string_view key, std::string_view) {
    DeleteEntries(group, IndexOf(key), IndexOf(key), batch);
    return true;
  });
}

void PutHardState(GroupId group, const raft::HardState& state, DiskBatch& batch) {
  proto::StoredHardState stored;
  stored.set_term(state.term.value());
  stored.set_vote(state.vote.value());
  Put(Space::kLog, Key(Table::kHardState, group), stored.SerializeAsString(), batch);
}

void PutVoteFloor(GroupId group, raft::Position floor, DiskBatch& batch) {
  Put(Space::kLog, Key(Table::kVoteFloor, group), ToProto(floor).SerializeAsString(), batch);
}

absl::StatusOr<std::vector<raft::Entry>> ReadEntries(const DiskView& view, GroupId group,
                                                     Index first, Index last, size_t max_bytes) {
  CHECK(first <= last);
  if (!view.Get(Space::kLog, Key(Table::kEntryOutline, group, first))) {
    return absl::NotFoundError(Text("entry ", first, " of group ", group, " is not stored"));
  }
  std::vector<raft::Entry> entries;
  size_t bytes = 0;
  bool full = false;
  absl::Status scanned =
      ScanOutlines(view, group, first, [&](Index index, const proto::EntryOutline& outline) {
        bytes += outline.size();
        full = bytes > max_bytes && !entries.empty();
        if (full) return false;
        entries.push_back({Term(outline.term()), index,
                           static_cast<raft::EntryKind>(outline.kind()),
                           WallTime(Duration(outline.stamp()))});
        return index < last;
      });
  if (!scanned.ok()) return scanned;
  const Index end = first + entries.size();
  if (!full && end <= last) return Damaged(group, end);

  Index next = first;
  view.Scan(Space::kLog, Key(Table::kEntryData, group, first), Key(Table::kEntryData, group, end),
            [&](std::string_view key, std::string_view data) {
              if (IndexOf(key) != next) return false;
              entries[next - first].data = SharedBytes(std::string(data));
              return ++next < end;
            });
  if (next != end) return Damaged(group, next);
  CHECK(!entries.empty() && entries.back().index <= last);
  return entries;
}

absl::StatusOr<std::vector<EntrySummary>> SurveyLog(const DiskView& view, GroupId group,
                                                    Index base) {
  std::vector<EntrySummary> log;
  absl::Status scanned =
      ScanOutlines(view, group, base + 1, [&](Index, const proto::EntryOutline& outline) {
        log.push_back({Term(outline.term()), outline.size()});
        return true;
      });
  if (!scanned.ok()) return scanned;
  return log;
}

absl::StatusOr<raft::HardState> ReadHardState(const DiskView& view, GroupId group) {
  const auto stored = ReadVoteValue<proto::StoredHardState>(view, Table::kHardState, group);
  if (!stored.ok()) return stored.status();
  return raft::HardState{Term(stored->term()), MemberId(stored->vote())};
}

absl::StatusOr<raft::Position> ReadVoteFloor(const DiskView& view, GroupId group) {
  const auto stored = ReadVoteValue<proto::RaftPosition>(view, Table::kVoteFloor, group);
  if (!stored.ok()) return stored.status();
  return FromProto(*stored);
}

}  // namespace quorate::storage
