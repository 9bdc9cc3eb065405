#include "broker/queue/streams/groups.h"

#include "broker/queue/consumers/sender.h"

namespace quorate::queue {

namespace {

using Role = GroupMember::Role;

void GiveRole(Consumer& consumer, Role role) {
  consumer.member->role = role;
  consumer.sender->Touch(consumer);
  if (role == Role::kWaiting) return;
  proto::ShardEvent::Turn& turn = *consumer.sender->NewEvent().mutable_turn();
  turn.set_consumer(consumer.id.value());
  turn.set_is_active(role == Role::kActive);
}

}  // namespace

void ConsumerGroups::Join(Consumer& consumer) {
  if (consumer.member && Restore(consumer)) changed_.insert(consumer.member->group.name());
}

bool ConsumerGroups::Restore(Consumer& consumer) {
  if (!consumer.member) return true;
  Group& group = groups_[consumer.member->group.name()];
  if (!group.members.emplace(consumer.arrival, &consumer).second) return false;
  return consumer.member->role == Role::kWaiting ||
         std::exchange(group.holder, &consumer) == nullptr;
}

void ConsumerGroups::Leave(Consumer& consumer) {
  if (!consumer.member) return;
  const auto found = groups_.find(consumer.member->group.name());
  Group& group = found->second;
  group.members.erase(consumer.arrival);
  if (group.holder == &consumer) group.holder = nullptr;
  changed_.insert(found->first);
  if (group.members.empty()) {
    changed_.erase(found->first);
    groups_.erase(found);
  }
  consumer.member.reset();
}

void ConsumerGroups::StepDown(Consumer& consumer) {
  if (!consumer.member || consumer.member->role != Role::kSteppingDown) return;
  GiveRole(consumer, Role::kWaiting);
  groups_.at(consumer.member->group.name()).holder = nullptr;
  changed_.insert(consumer.member->group.name());
}

void ConsumerGroups::AnnounceTurns() {
  if (changed_.empty()) return;
  for (const std::string& name : std::exchange(changed_, {})) {
    Group& group = groups_.at(name);
    const size_t place =
        group.members.begin()->second->member->group.partition() % group.members.size();
    Consumer* due = std::next(group.members.begin(), static_cast<ptrdiff_t>(place))->second;
    if (group.holder == nullptr) {
      group.holder = due;
      GiveRole(*due, Role::kActive);
    } else if (group.holder != due && group.holder->member->role == Role::kActive) {
      GiveRole(*group.holder, Role::kSteppingDown);
    }
  }
}

}  // namespace quorate::queue
