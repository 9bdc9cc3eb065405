#include "storage/segment_writer.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "storage/segments.h"

namespace quorate::storage {
namespace {

// Keeps an index small when messages are tiny.
constexpr size_t kSegmentMessages = 4096;

}  // namespace

// A shared record counts in full, or one unacknowledged message could keep thousands on disk.
void SegmentWriter::Add(const LaneMessages& lane) {
  const size_t most_bytes = IsSharedLane(lane.lane) ? kSharedSegmentBytes : kSegmentBytes;
  for (std::span<const StoredMessage> rest = lane.messages; !rest.empty();) {
    size_t count = 1;
    size_t bytes = rest.front().meta.record_size;
    for (; count < std::min(rest.size(), kSegmentMessages); ++count) {
      bytes += rest[count].meta.record_size;
      if (bytes > most_bytes) break;
    }
    const SegmentId id = PutSegment(group_, lane.lane, rest.first(count), batch_);
    if (IsSharedLane(lane.lane)) counts_[id].is_new = true;
    rest = rest.subspan(count);
  }
  for (const StoredMessage& message : lane.messages) {
    if (Count* count = message.shared ? FindCount(message.shared) : nullptr) ++count->references;
  }
}

void SegmentWriter::Delete(const SegmentId& id, std::string_view index) {
  EraseSegment(id, batch_);
  const absl::StatusOr<std::vector<StoredMessage>> messages = ParseIndex(id, index);
  if (!messages.ok()) return status_.Update(messages.status());
  for (const StoredMessage& message : *messages) {
    Count* count = message.shared ? FindCount(message.shared) : nullptr;
    if (count != nullptr && count->references-- == 0) status_.Update(Damaged(id));
  }
}

void SegmentWriter::DeleteUnreferenced() {
  const std::string prefix = Key(Table::kReferences, group_);
  view_.Scan(Space::kState, prefix, PrefixEnd(prefix),
             [&](std::string_view key, std::string_view references) {
               if (ByteReader(references).Varint() == 0) Load(SegmentId::Parse(key), references);
               return true;
             });
}

absl::Status SegmentWriter::Finish() {
  for (const auto& [id, count] : std::exchange(counts_, {})) {
    if (count.references == 0 && !count.is_new) {
      EraseSegment(id, batch_);
    } else {
      std::string references;
      PutVarint(references, count.references);
      Put(Space::kState, id.KeyIn(Table::kReferences), std::move(references), batch_);
    }
  }
  return status_;
}

SegmentWriter::Count* SegmentWriter::FindCount(SharedId shared) {
  const auto find = [&]() -> Count* {
    const auto found = counts_.lower_bound({group_, shared.lane(), shared.id()});
    const bool holds = found != counts_.end() && found->first.lane == shared.lane() &&
                       found->first.first <= shared.id();
    return holds ? &found->second : nullptr;
  };
  if (Count* count = find()) return count;
  ScanLane(view_, Table::kReferences, group_, shared.lane(), {shared.id(), kUnbounded},
           [&](const SegmentId& id, std::string_view references) {
             Load(id, references);
             return false;
           });
  Count* count = find();
  if (count == nullptr) status_.Update(Damaged({group_, shared.lane(), shared.id(), shared.id()}));
  return count;
}

void SegmentWriter::Load(const SegmentId& id, std::string_view references) {
  ByteReader reader(references);
  counts_.try_emplace(id, Count{.references = reader.Varint()});
  if (!reader.ok() || !reader.empty()) status_.Update(Damaged(id));
}

}  // namespace quorate::storage
