#include "broker/queue/registry/session_table.h"

#include <algorithm>

#include "base/work.h"
#include "broker/queue/registry/retained_table.h"

namespace quorate::queue {

namespace {

size_t ShareCost(std::string_view filter) { return (3 * filter.size()) + 192; }

std::pair<WallTime, uint64_t> TimerOf(const ClientSession& session) {
  return {std::min(session.end(), session.will_time()), session.number};
}

}  // namespace

ClientSession::Extras& ClientSession::ChangeExtras() {
  if (!extras) extras = std::make_unique<Extras>();
  return *extras;
}

size_t ClientSession::Cost() const {
  constexpr size_t kPacketCost = 64;
  size_t cost = 416 + name.size() + user->size();
  if (will) cost += 128 + will->record().size() + will->retained_as().size();
  if (extras)
    cost += extras->share_bytes + (kPacketCost * (extras->sent.size() + extras->received.size()));
  return cost;
}

void ClientSession::Describe(proto::SessionNotes& notes) const {
  notes.set_queues(queues);
  notes.set_must_discard(must_discard);
  if (!extras) return;
  for (const auto& [filter, share] : extras->shares) *notes.add_shares() = share;
  for (const auto& [id, packet] : extras->sent) *notes.add_sent() = packet;
}

bool SessionTable::Fits(const std::string& user, size_t growth, uint64_t limit) const {
  const auto own = bytes_by_user_.find(user);
  const bool has_little = own == bytes_by_user_.end() || own->second + growth <= limit / 16;
  return growth == 0 ||
         HasRoomToGrow(bytes_, shard_bytes_, growth, has_little ? limit : limit / 4 * 3);
}

const ClientSession* SessionTable::Find(std::string_view client) const {
  const auto found = by_client_.find(client);
  return found == by_client_.end() ? nullptr : *found;
}

const ClientSession* SessionTable::Find(Holder holder) const {
  const auto found = by_holder_.find(holder);
  return found == by_holder_.end() ? nullptr : *found;
}

std::pair<WallTime, const ClientSession*> SessionTable::NextDue() const {
  if (timers_.empty()) return {kNever, nullptr};
  return {timers_.begin()->first, by_number_.at(timers_.begin()->second).get()};
}

const ClientSession& SessionTable::Add(std::string_view client, uint64_t number) {
  ClientSession& session = *(by_number_[number] = std::make_unique<ClientSession>());
  session.name = client;
  session.number = number;
  by_client_.insert(&session);
  List(session);
  return session;
}

void SessionTable::Change(const ClientSession& session,
                          absl::FunctionRef<void(ClientSession&)> change) {
  Unlist(session);
  change(*by_number_.at(session.number));
  List(session);
}

void SessionTable::Join(ClientSession& session, const proto::SharedSubscription& share) {
  ClientSession::Extras& extras = session.ChangeExtras();
  if (!extras.shares.insert_or_assign(share.filter(), share).second) return;
  extras.share_bytes += ShareCost(share.filter());
  ++sharers_[share.filter()];
}

bool SessionTable::Leave(ClientSession& session, const std::string& filter) {
  if (session.extras && session.extras->shares.erase(filter) > 0) {
    session.extras->share_bytes -= ShareCost(filter);
    if (--sharers_.at(filter) == 0) sharers_.erase(filter);
  }
  return sharers_.contains(filter);
}

void SessionTable::Remove(const ClientSession& session) {
  Unlist(session);
  const auto removed = by_number_.extract(session.number);
  while (session.extras && !session.extras->shares.empty())
    Leave(*removed.mapped(), std::string(session.extras->shares.begin()->first));
  by_client_.erase(&session);
}

void SessionTable::Clear() {
  while (!by_number_.empty()) Remove(*by_number_.begin()->second);
}

std::optional<std::string> SessionTable::Save(uint64_t number) const {
  const auto found = by_number_.find(number);
  if (found == by_number_.end()) return std::nullopt;
  const ClientSession& session = *found->second;
  proto::SavedSession saved;
  saved.set_client(session.name);
  saved.set_user(*session.user);
  saved.set_expiry_ms(session.expiry_ms);
  saved.set_holder(session.holder.sender);
  saved.set_consumer(session.holder.consumer);
  saved.set_left_at(ToMilliseconds(session.left_at));
  if (session.will) *saved.mutable_will() = *session.will;
  session.Describe(*saved.mutable_notes());
  if (!session.extras) return saved.SerializeAsString();
  for (const auto& [id, receipt] : session.extras->received) {
    proto::OpenPacket& packet = *saved.add_received();
    packet.set_id(id);
    packet.set_series(receipt.first);
    packet.set_number(receipt.second);
  }
  return saved.SerializeAsString();
}

bool SessionTable::Restore(uint64_t number, const proto::SavedSession& saved) {
  const Holder holder{saved.holder(), saved.consumer()};
  if (by_number_.contains(number) || Find(saved.client()) != nullptr || Find(holder) != nullptr)
    return false;
  Change(Add(saved.client(), number), [&](ClientSession& session) {
    session.expiry_ms = saved.expiry_ms();
    SetUser(session, saved.user());
    session.holder = holder;
    session.left_at = FromMilliseconds(std::min<int64_t>(saved.left_at(), kLongestMilliseconds));
    session.queues = saved.notes().queues();
    session.must_discard = saved.notes().must_discard();
    if (saved.has_will()) session.will = std::make_unique<proto::Will>(saved.will());
    for (const proto::SharedSubscription& share : saved.notes().shares()) Join(session, share);
    for (const proto::OpenPacket& packet : saved.notes().sent())
      session.ChangeExtras().sent[packet.id()] = packet;
    for (const proto::OpenPacket& packet : saved.received())
      session.ChangeExtras().received[packet.id()] = {packet.series(), packet.number()};
  });
  return true;
}

void SessionTable::List(const ClientSession& session) {
  tracker_.Touch({RecordKind::kSession, queue_.value(), 0, session.number});
  bytes_ += session.Cost();
  shard_bytes_ += session.Cost();
  bytes_by_user_[*session.user] += session.Cost();
  if (session.is_held()) {
    by_holder_.insert(&session);
  } else {
    timers_.insert(TimerOf(session));
  }
}

void SessionTable::Unlist(const ClientSession& session) {
  ChargeWork(std::chrono::nanoseconds(500));
  tracker_.Touch({RecordKind::kSession, queue_.value(), 0, session.number});
  bytes_ -= session.Cost();
  shard_bytes_ -= session.Cost();
  size_t& of_user = bytes_by_user_.at(*session.user);
  of_user -= session.Cost();
  if (of_user == 0) bytes_by_user_.erase(*session.user);
  session.is_held() ? by_holder_.erase(session.holder) : timers_.erase(TimerOf(session));
}

}  // namespace quorate::queue
