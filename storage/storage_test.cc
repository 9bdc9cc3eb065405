#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "base/log.h"
#include "storage/checkpoint.h"
#include "storage/group_log.h"
#include "storage/memory_disk.h"
#include "storage/node_records.h"
#include "storage/segments.h"

namespace quorate::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Its key ends in 0xff, the hard case for the end of a prefix.
constexpr GroupId kGroup{255};
constexpr GroupId kNextGroup{256};
constexpr LaneId kLane{QueueId(7), 0};
constexpr LaneId kNextLane{QueueId(7), 1};
constexpr size_t kAll = SIZE_MAX;
constexpr LaneId kSharedLane{QueueId(), 9};
// Two fill a segment of shared records.
constexpr uint32_t kLarge = kSharedSegmentBytes / 2;

class StorageTest : public ::testing::Test {
 protected:
  // The disk, once the changes so far have been written.
  const MemoryImage& Written() {
    image_.Apply(std::exchange(batch_, {}));
    return image_;
  }

  void AppendLog(const std::vector<uint64_t>& terms, GroupId group = kGroup) {
    log_.clear();
    for (const uint64_t term : terms) {
      const size_t index = log_.size() + 1;
      log_.push_back({Term(term), Index(index), raft::EntryKind::kCommand,
                      WallTime(Duration(index)), SharedBytes(std::string(index * 10, 'e'))});
    }
    PutEntries(group, log_, batch_);
  }

  static StoredMessage Message(uint64_t id, uint32_t size = 10) {
    return {{id, size / 2, size}, SharedBytes(std::string(size, static_cast<char>(id)))};
  }

  void AddSegment(const std::vector<uint64_t>& ids, LaneId lane = kLane, GroupId group = kGroup) {
    LaneMessages added{lane};
    for (const uint64_t id : ids) added.messages.push_back(Message(id));
    Apply({.added = {added}}, group);
  }

  void Apply(const SegmentChanges& changes, GroupId group = kGroup) {
    ASSERT_EQ(ApplySegmentChanges(Written(), group, changes, batch_), absl::OkStatus());
  }

  // Messages with these ids, which refer to the shared records with the same.
  static LaneMessages References(LaneId lane, const std::vector<uint64_t>& ids) {
    LaneMessages references{lane};
    for (const uint64_t id : ids) {
      references.messages.push_back({Message(id, kLarge).meta, {}, {kSharedLane.lane, id}});
    }
    return references;
  }

  static LaneMessages Shared(const std::vector<uint64_t>& ids) {
    LaneMessages records{kSharedLane};
    for (const uint64_t id : ids) records.messages.push_back(Message(id, kLarge));
    return records;
  }

  std::vector<uint64_t> StoredIds(LaneId lane = kLane, GroupId group = kGroup) {
    std::vector<uint64_t> ids;
    const auto messages = ReadMessages(Written(), group, lane, {0, kAll}, kAll);
    for (const StoredMessage& message : messages.value()) ids.push_back(message.meta.id);
    return ids;
  }

  MemoryImage image_;
  DiskBatch batch_;
  std::vector<raft::Entry> log_;
};

TEST(MemoryImageTest, AgreesWithAMapAndCopiesStayUnchanged) {
  using Map = std::map<std::string, std::string>;
  std::mt19937 random(1);
  std::vector<std::pair<MemoryImage, Map>> history(1);
  for (int step = 0; step < 500; ++step) {
    auto [image, model] = history.back();
    DiskBatch::Change change{Space::kLog, Text(random() % 100)};
    if (random() % 3 == 0) {
      model.erase(change.key);
    } else {
      change.value = {SharedBytes(model[change.key] = Text(step))};
    }
    image.Apply({{change}});
    history.emplace_back(image, model);
  }
  for (const auto& [image, model] : history) {
    std::vector<Map::value_type> scanned;
    image.Scan(Space::kLog, "2", "7", [&](std::string_view key, std::string_view value) {
      scanned.emplace_back(key, value);
      return true;
    });
    ASSERT_EQ(scanned, std::vector(model.lower_bound("2"), model.lower_bound("7")));
    ASSERT_EQ(image.Get(Space::kLog, "50").has_value(), model.contains("50"));
  }
}

TEST_F(StorageTest, NodeRecordIsFoundByItsName) {
  PutNodeRecord("identity", "me", batch_);
  EXPECT_EQ(GetNodeRecord(Written(), "identity"), "me");
  EXPECT_EQ(GetNodeRecord(Written(), "ident"), std::nullopt);
}

TEST_F(StorageTest, ReadsTheEntriesThatFitButAtLeastOne) {
  AppendLog({1, 1, 2, 2});
  const auto read = [&](uint64_t first, uint64_t last, size_t bytes) {
    return ReadEntries(Written(), kGroup, Index(first), Index(last), bytes).value();
  };
  EXPECT_EQ(read(1, 4, kAll), log_);
  EXPECT_THAT(read(2, 3, kAll), ElementsAre(log_[1], log_[2]));
  EXPECT_THAT(read(1, 4, 59), ElementsAre(log_[0], log_[1]));
  EXPECT_THAT(read(3, 4, 1), ElementsAre(log_[2]));
}

TEST_F(StorageTest, TellsACompactedEntryFromAHole) {
  AppendLog({1, 1, 1, 1});
  DeleteEntries(kGroup, Index(3), Index(3), batch_);
  EXPECT_TRUE(absl::IsNotFound(ReadEntries(Written(), kGroup, Index(3), Index(4), kAll).status()));
  EXPECT_TRUE(absl::IsDataLoss(ReadEntries(Written(), kGroup, Index(1), Index(4), kAll).status()));
  PutCheckpoint(kGroup, {}, batch_);
  EXPECT_TRUE(absl::IsDataLoss(LoadGroup(Written(), kGroup).status()));
}

TEST_F(StorageTest, LoadsAGroupWithOnlyTheEntriesAfterItsCheckpoint) {
  AppendLog({9, 9}, kNextGroup);
  AppendLog({1, 1, 2, 2, 3});
  const Checkpoint checkpoint{
      {Term(2), Index(4)}, {{MemberId(5)}, {MemberId(6)}, 7}, {Term(1), Index(1)}};
  DeleteEntries(kGroup, Index(1), Index(1), batch_);
  PutCheckpoint(kGroup, checkpoint, batch_);
  PutHardState(kGroup, {Term(3), MemberId(5)}, batch_);
  PutVoteFloor(kGroup, {Term(1), Index(8)}, batch_);
  PutRecords(kGroup, {{"b", "2"}, {"a", "1"}, {"c", "3"}, {"c", std::nullopt}}, batch_);

  const LoadedGroup loaded = LoadGroup(Written(), kGroup).value();
  EXPECT_TRUE(loaded.has_checkpoint);
  EXPECT_EQ(loaded.raft.hard_state, (raft::HardState{Term(3), MemberId(5)}));
  EXPECT_EQ(loaded.raft.vote_floor, (raft::Position{Term(1), Index(8)}));
  EXPECT_EQ(
      (Checkpoint{
          {loaded.applied_term, loaded.raft.applied}, loaded.raft.configuration, loaded.raft.base}),
      checkpoint);
  EXPECT_THAT(loaded.raft.terms,
              ElementsAre(raft::TermRun{Index(2), Term(1)}, raft::TermRun{Index(3), Term(2)},
                          raft::TermRun{Index(5), Term(3)}));
  EXPECT_THAT(loaded.raft.entries, ElementsAre(log_[4]));
  EXPECT_THAT(loaded.entry_sizes, ElementsAre(20, 30, 40, 50));
  EXPECT_THAT(loaded.records, ElementsAre(StateRecord{"a", "1"}, StateRecord{"b", "2"}));
}

TEST_F(StorageTest, LogThatEndsBeforeItsCheckpointIsDamage) {
  AppendLog({1});
  PutCheckpoint(kGroup, {.applied = {Term(1), Index(2)}}, batch_);
  EXPECT_TRUE(absl::IsDataLoss(LoadGroup(Written(), kGroup).status()));
}

TEST_F(StorageTest, ErasingAGroupKeepsItsVoteAndItsNeighbour) {
  for (const GroupId group : {kGroup, kNextGroup}) {
    AppendLog({1, 1}, group);
    PutCheckpoint(group, {}, batch_);
    PutHardState(group, {Term(4), MemberId(5)}, batch_);
    PutRecords(group, {{"a", "1"}}, batch_);
    AddSegment({1}, kLane, group);
  }
  const MemoryImage before = Written();
  EXPECT_THAT(ListGroups(before), ElementsAre(kGroup, kNextGroup));
  EraseLog(before, kGroup, batch_);
  EraseRecords(before, kGroup, batch_);
  EraseSegments(before, kGroup, batch_);
  EraseCheckpoint(kGroup, batch_);

  EXPECT_THAT(ListGroups(Written()), ElementsAre(kNextGroup));
  EXPECT_THAT(SurveyLog(Written(), kGroup, Index()).value(), IsEmpty());
  EXPECT_THAT(ReadRecords(Written(), kGroup, std::nullopt, kAll).records, IsEmpty());
  EXPECT_THAT(StoredIds(), IsEmpty());
  const LoadedGroup erased = LoadGroup(Written(), kGroup).value();
  EXPECT_FALSE(erased.has_checkpoint);
  EXPECT_EQ(erased.raft.hard_state.vote, MemberId(5));
  const LoadedGroup neighbour = LoadGroup(Written(), kNextGroup).value();
  EXPECT_EQ(neighbour.raft.entries, log_);
  EXPECT_EQ(neighbour.records.size(), 1);
  EXPECT_THAT(StoredIds(kLane, kNextGroup), ElementsAre(1));
}

TEST_F(StorageTest, PagesOfRecordsMissAndRepeatNothing) {
  const std::vector<StateRecord> records = {
      {"", "1"}, {"a", "2"}, {std::string("a\0", 2), "3"}, {"\xff", "4"}};
  PutRecords(kGroup, records, batch_);
  RecordPage page = ReadRecords(Written(), kGroup, std::nullopt, 1);
  for (const StateRecord& record : records) {
    ASSERT_THAT(page.records, ElementsAre(record));
    EXPECT_EQ(page.last, record == records.back());
    page = ReadRecords(Written(), kGroup, record.key, 1);
  }
  EXPECT_THAT(page.records, IsEmpty());
}

TEST_F(StorageTest, MessagesAreReadInWholeSegments) {
  LaneMessages added{kLane};
  for (const uint64_t id : {1, 2, 5, 6, 9}) added.messages.push_back(Message(id, 100'000));
  added.messages.push_back(Message(10, 3 * kSegmentBytes));
  added.messages[2].meta.deadline = WallTime(Duration(1234));
  Apply({.added = {added}});
  AddSegment({3}, kNextLane);
  const std::vector<StoredMessage>& all = added.messages;

  EXPECT_EQ(ReadMessages(Written(), kGroup, kLane, {0, kAll}, kAll).value(), all);
  EXPECT_THAT(ReadMessages(Written(), kGroup, kLane, {3, 100}, 1).value(),
              ElementsAre(all[2], all[3]));
  EXPECT_THAT(ReadMessages(Written(), kGroup, kLane, {2, 6}, kAll).value(),
              ElementsAre(all[1], all[2]));
  EXPECT_THAT(ReadIndex(Written(), kGroup, kLane, 2, 2).value(),
              ElementsAre(all[1].meta, all[2].meta, all[3].meta));
  EXPECT_THAT(ReadIndex(Written(), kGroup, kLane, 11, 2).value(), IsEmpty());
}

TEST_F(StorageTest, SegmentWithoutItsRecordsIsDamage) {
  AddSegment({1, 2});
  batch_.changes.back().value->pop_back();
  EXPECT_TRUE(absl::IsDataLoss(ReadMessages(Written(), kGroup, kLane, {0, kAll}, kAll).status()));
}

TEST_F(StorageTest, OverlappingSegmentsAreDamage) {
  AddSegment({1, 4});
  AddSegment({4, 9});
  EXPECT_TRUE(absl::IsDataLoss(ReadIndex(Written(), kGroup, kLane, 0, kAll).status()));
  EXPECT_TRUE(absl::IsDataLoss(ReadMessages(Written(), kGroup, kLane, {0, kAll}, kAll).status()));
}

TEST_F(StorageTest, OnlyWhollyDeadSegmentsAreDeleted) {
  for (uint64_t first = 1; first < 10; first += 2) AddSegment({first, first + 1});
  Apply({.dead = {{kLane, {2, 10}, {2, 10}}}});
  EXPECT_THAT(StoredIds(), ElementsAre(1, 2, 9, 10));
  Apply({.dead = {{kLane, {1, 2}, {0, 10}}}});
  EXPECT_THAT(StoredIds(), ElementsAre(9, 10));
  Apply({.dead = {{kLane, {10, 11}, {0, 11}}}});
  EXPECT_EQ(Written().Bytes(Space::kSegments) + Written().Bytes(Space::kState), 0);
}

TEST_F(StorageTest, DeletedQueueLosesEveryLane) {
  constexpr LaneId kOtherQueue{QueueId(8), 0};
  for (const LaneId lane : {kLane, kNextLane, kOtherQueue}) AddSegment({1}, lane);
  Apply({.deleted_queues = {kLane.queue}});
  EXPECT_THAT(StoredIds(kLane), IsEmpty());
  EXPECT_THAT(StoredIds(kNextLane), IsEmpty());
  EXPECT_THAT(StoredIds(kOtherQueue), ElementsAre(1));
}

TEST_F(StorageTest, SweepKeepsOnlySegmentsWithLiveMessagesBelowTheTail) {
  AddSegment({1, 2});
  AddSegment({3, 5});
  AddSegment({6, 7, 8});
  AddSegment({9});
  AddSegment({1}, kNextLane);
  ASSERT_EQ(SweepSegments(Written(), kGroup, {{kLane, {{2, 3}, {4, 5}, {7, 8}}, 8}}, batch_),
            absl::OkStatus());
  EXPECT_THAT(StoredIds(), ElementsAre(1, 2, 6, 7));
  EXPECT_THAT(StoredIds(kNextLane), IsEmpty());
}

TEST_F(StorageTest, SharedRecordsAreStoredOnceAndGoWithTheirLastReference) {
  Apply({.added = {Shared({1, 2, 3}), References(kLane, {1, 2, 3})}});
  Apply({.added = {References(kNextLane, {2})}});
  Apply({.added = {References(kNextLane, {3})}});
  EXPECT_LT(Written().Bytes(Space::kSegments), 4 * kLarge);
  const std::vector<StoredMessage> read = ReadMessages(image_, kGroup, kLane, {0, 9}, kAll).value();
  ASSERT_EQ(read.size(), 3);
  for (const StoredMessage& each : read)
    EXPECT_EQ(each.record, Message(each.meta.id, kLarge).record);
  EXPECT_EQ(ReadAsStored(image_, kGroup, kLane, {0, 9}, kAll).value(),
            References(kLane, {1, 2, 3}).messages);

  Apply({.dead = {{kLane, {1, 4}, {1, 4}}}});
  EXPECT_THAT(StoredIds(kSharedLane), ElementsAre(1, 2, 3));
  Apply({.dead = {{kNextLane, {2, 3}, {1, 3}}}});
  EXPECT_THAT(StoredIds(kSharedLane), ElementsAre(3));
  EXPECT_THAT(StoredIds(kNextLane), ElementsAre(3));
  Apply({.deleted_queues = {kLane.queue}});
  EXPECT_EQ(Written().Bytes(Space::kSegments) + Written().Bytes(Space::kState), 0);
}

TEST_F(StorageTest, OneMessageKeepsNoMoreSharedRecordsThanASegmentWouldHold) {
  std::vector<uint64_t> ids(100);
  std::iota(ids.begin(), ids.end(), 1);
  Apply({.added = {Shared(ids), References(kLane, ids)}});
  Apply({.dead = {{kLane, {2, 101}, {2, 101}}}});
  EXPECT_EQ(StoredIds(kSharedLane).size(), kSegmentBytes / kLarge);
}

TEST_F(StorageTest, SweepTakesTheSharedRecordsOfStraysAndThoseNeverReferredTo) {
  Apply({.added = {Shared({1, 2, 3, 4, 5}), References(kLane, {1, 3})}});
  ASSERT_EQ(SweepSegments(Written(), kGroup, {{kLane, {{1, 2}}, 2}}, batch_), absl::OkStatus());
  EXPECT_THAT(StoredIds(), ElementsAre(1));
  EXPECT_THAT(StoredIds(kSharedLane), ElementsAre(1, 2));
  EraseSegments(Written(), kGroup, batch_);
  EXPECT_EQ(Written().Bytes(Space::kSegments) + Written().Bytes(Space::kState), 0);
}

TEST_F(StorageTest, ReferenceToNoRecordIsDamage) {
  Apply({.added = {Shared({1, 3}), References(kLane, {2})}});
  EXPECT_TRUE(absl::IsDataLoss(ReadMessages(Written(), kGroup, kLane, {0, kAll}, kAll).status()));
  EXPECT_TRUE(absl::IsDataLoss(
      ApplySegmentChanges(Written(), kGroup, {.added = {References(kLane, {4})}}, batch_)));
}

TEST_F(StorageTest, ErasingLocalSegmentsSparesReplicatedOnes) {
  constexpr GroupId kLocal = LocalShardOf({Incarnation(3), 1});
  AddSegment({1});
  AddSegment({1}, kLane, kLocal);
  EraseLocalSegments(Written(), batch_);
  EXPECT_THAT(StoredIds(), ElementsAre(1));
  EXPECT_THAT(StoredIds(kLane, kLocal), IsEmpty());
}

}  // namespace
}  // namespace quorate::storage
