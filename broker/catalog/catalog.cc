#include "broker/catalog/catalog.h"

#include <xxhash.h>

#include <algorithm>
#include <string>
#include <utility>

#include "base/coding.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/roster/roster.h"
#include "broker/catalog/topology/precondition.h"
#include "broker/catalog/topology/topology_observer.h"

namespace quorate::catalog {
namespace {

constexpr char kAnswerKey = 'a';
constexpr char kLastChangeKey = 'c';
constexpr char kRosterKey = 'r';

std::string AnswerKey(SenderId sender) {
  std::string key(1, kAnswerKey);
  PutFixed(key, sender.incarnation.value());
  PutFixed(key, sender.loop);
  return key;
}

// The shard in which the command would put a queue, if any.
GroupId DestinationOf(const proto::TopologyCommand& command) {
  return GroupId(std::max({command.declare_queue().address().shard(),
                           command.declare_exchange().delayed_queue().shard(),
                           command.move_queue().to().shard()}));
}

}  // namespace

StateRecord Catalog::RosterRecord(const proto::Roster& roster) {
  return {std::string(1, kRosterKey), roster.SerializeAsString()};
}

absl::Status Catalog::Load(std::span<const StateRecord> records) {
  proto::Roster roster;
  Index last_change;
  absl::btree_map<SenderId, proto::CatalogAnswer> answers;
  for (const StateRecord& record : records) {
    if (!record.value) continue;
    ByteReader key(record.key);
    const auto kind = static_cast<char>(key.Fixed<uint8_t>());
    bool is_sound = kind == Topology::kKeyPrefix;
    if (kind == kRosterKey) {
      is_sound = roster.ParseFromString(*record.value);
    } else if (kind == kLastChangeKey) {
      ByteReader value(*record.value);
      last_change = Index(value.Varint());
      is_sound = value.ok();
    } else if (kind == kAnswerKey) {
      const SenderId sender{Incarnation(key.Fixed<uint64_t>()), key.Fixed<uint32_t>()};
      is_sound = key.ok() && answers[sender].ParseFromString(*record.value);
    }
    if (!is_sound) return absl::DataLossError("a record of the catalog is damaged");
  }
  if (roster.placements().empty()) return absl::DataLossError("the catalog has no roster");
  if (absl::Status loaded = topology_.Load(records); !loaded.ok()) return loaded;
  topology_.set_version(roster.version());
  roster_ = std::move(roster);
  last_change_ = last_change;
  answers_ = std::move(answers);
  changed_answers_.clear();
  return absl::OkStatus();
}

absl::Status Catalog::Apply(Index index, std::string_view entry) {
  proto::CatalogEntry parsed;
  if (!parsed.ParseFromArray(entry.data(), static_cast<int>(entry.size()))) parsed.Clear();
  switch (parsed.kind_case()) {
    case proto::CatalogEntry::kBatch:
      if (roster_.version() < kPreconditionVersion) {
        for (auto& command : *parsed.mutable_batch()->mutable_commands()) {
          command.clear_precondition();
        }
      }
      ApplyBatch(index, parsed.batch());
      return absl::OkStatus();
    case proto::CatalogEntry::kRoster:
      ApplyRoster(index, std::move(*parsed.mutable_roster()));
      return absl::OkStatus();
    case proto::CatalogEntry::kPolicyAssignments:
      if (topology_.Assign(parsed.policy_assignments())) last_change_ = index;
      return absl::OkStatus();
    case proto::CatalogEntry::kVerify:
      ApplyVerify(index, parsed.verify());
      return absl::OkStatus();
    default:
      return absl::InvalidArgumentError("the entry is malformed");
  }
}

void Catalog::ApplyBatch(Index index, const proto::CatalogEntry::Batch& batch) {
  const SenderId sender{Incarnation(batch.origin().incarnation()), batch.origin().loop()};
  const proto::CatalogAnswer* last = Answer(sender);
  if (FindMember(roster_, sender.incarnation) == nullptr ||
      batch.origin().sequence() != (last != nullptr ? last->sequence() : 0) + 1) {
    return;
  }
  proto::CatalogAnswer answer;
  answer.set_sequence(batch.origin().sequence());
  size_t removals_left = kRemovalsPerEntry;
  TopologyObserver* observer =
      observer_ != nullptr && observer_->Follows(sender) ? observer_ : nullptr;
  for (const proto::TopologyCommand& command : batch.commands()) {
    proto::TopologyResult& result = *answer.add_results();
    if (IsRetired(roster_, DestinationOf(command))) {
      result = Refused(PreconditionFailed("its shard has been rebuilt meanwhile"));
      result.set_outdated(true);
      continue;
    }
    result = topology_.Apply(command, removals_left, observer);
    if (result.changed()) last_change_ = index;
  }
  answer.set_index(last_change_.value());
  answers_[sender] = std::move(answer);
  if (tracks_changes_) changed_answers_.insert(sender);
}

void Catalog::ApplyRoster(Index index, proto::Roster roster) {
  if (roster.revision() != roster_.revision() + 1 || roster.placements().empty()) return;
  const uint64_t topology_before = topology_.Hash();
  for (const proto::Member& member : roster_.members()) {
    const Incarnation incarnation(member.incarnation());
    if (!incarnation || !HasEnded(roster, incarnation)) continue;
    topology_.RemoveLocalQueues(incarnation);
    auto answer = answers_.lower_bound({incarnation, 0});
    while (answer != answers_.end() && answer->first.incarnation == incarnation) {
      if (tracks_changes_) changed_answers_.insert(answer->first);
      answer = answers_.erase(answer);
    }
  }
  for (const proto::Placement& placement : roster.placements()) {
    const GroupId lost(placement.predecessor());
    if (lost && FindPlacement(roster_, lost) != nullptr)
      topology_.RenameShard(lost, GroupId(placement.group()));
  }
  if (roster_.version() < kDefinitionsVersion && roster.version() >= kDefinitionsVersion) {
    std::vector<std::string> names;
    for (const proto::Member& member : roster.members()) {
      const std::string& name = member.profile().name();
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    topology_.InheritImports(names);
  }
  topology_.set_version(roster.version());
  if (topology_.Hash() != topology_before) last_change_ = index;
  roster_ = std::move(roster);
}

void Catalog::ApplyVerify(Index index, const proto::ShardCommand::Verify& leaders) {
  if (!diverged_at_ && leaders.index() == verified_.index() && leaders.hash() != verified_.hash()) {
    diverged_at_ = Index(leaders.index());
  }
  verified_.set_index(index.value());
  verified_.set_hash(Hash());
}

std::vector<StateRecord> Catalog::TakeChanges() {
  std::vector<StateRecord> changes = topology_.TakeChanges();
  changes.push_back(RosterRecord(roster_));
  std::string last_change;
  PutVarint(last_change, last_change_.value());
  changes.push_back({std::string(1, kLastChangeKey), std::move(last_change)});
  for (const SenderId sender : std::exchange(changed_answers_, {})) {
    changes.push_back({AnswerKey(sender), std::nullopt});
    if (const proto::CatalogAnswer* answer = Answer(sender)) {
      changes.back().value = answer->SerializeAsString();
    }
  }
  return changes;
}

void Catalog::StopTrackingChanges() {
  tracks_changes_ = false;
  topology_.StopTrackingChanges();
}

const proto::CatalogAnswer* Catalog::Answer(SenderId sender) const {
  const auto found = answers_.find(sender);
  return found == answers_.end() ? nullptr : &found->second;
}

uint64_t Catalog::Hash() const {
  std::string state = roster_.SerializeAsString();
  PutFixed(state, last_change_.value());
  for (const auto& [sender, answer] : answers_) {
    state += AnswerKey(sender);
    PutFixed(state, answer.sequence());
  }
  return XXH3_64bits_withSeed(state.data(), state.size(), topology_.Hash());
}

}  // namespace quorate::catalog
