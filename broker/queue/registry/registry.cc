#include "broker/queue/registry/registry.h"

#include <algorithm>

#include "base/coding.h"
#include "broker/message/mqtt_envelope.h"
#include "broker/message/record.h"

namespace quorate::queue {

using proto::ShardReply;

// A client that is known always gets in with what it had. So does one that leaves nothing behind,
// since the nodes' connections bound those.
bool Registry::HasRoomFor(const Command& claim) const {
  constexpr size_t kSmallWill = 1024;
  const Command::Claim& wanted = claim.claim();
  const ClientSession* known = sessions_.Find(wanted.client());
  const size_t will = wanted.will().record().size();
  const size_t had = known != nullptr && known->will ? known->will->record().size() : 0;
  size_t growth = will - std::min(will, std::max(had, kSmallWill));
  if (wanted.expiry_ms() > 0 && (known == nullptr || known->expiry_ms == 0))
    growth += wanted.client().size();
  return sessions_.Fits(wanted.user(), growth, claim.most_bytes());
}

std::optional<Holder> Registry::HolderOf(std::string_view client) const {
  const ClientSession* session = sessions_.Find(client);
  return session != nullptr && session->is_held() ? std::optional(session->holder) : std::nullopt;
}

void Registry::Claim(const Command::Claim& claim, Holder holder, const Clock& clock,
                     proto::RegistryReply& reply) {
  const ClientSession* session = sessions_.Find(claim.client());
  const bool has_ended =
      claim.starts_clean() || (session != nullptr && session->end() <= clock.served);
  if (session != nullptr && (has_ended || session->will_time() <= clock.served))
    SendWill(*session, clock);

  reply.set_number(++last_number_);
  reply.set_is_resumed(session != nullptr && !has_ended);
  if (session == nullptr) session = &sessions_.Add(claim.client(), last_number_);
  sessions_.Change(*session, [&](ClientSession& changed) {
    changed.holder = holder;
    sessions_.SetUser(changed, claim.user());
    changed.expiry_ms = claim.expiry_ms();
    // Its shared subscriptions stay until the connection has left each, with its queue.
    changed.must_discard = changed.must_discard || has_ended;
    changed.will = claim.has_will() ? std::make_unique<proto::Will>(claim.will()) : nullptr;
  });
  session->Describe(*reply.mutable_notes());
}

void Registry::Release(Holder holder, const Clock& clock) {
  const ClientSession* session = sessions_.Find(holder);
  if (session == nullptr) return;
  sessions_.Change(*session, [&](ClientSession& changed) {
    changed.holder = {};
    changed.left_at = clock.served;
  });
}

Registry::Status Registry::Amend(const Command& command, Holder holder,
                                 proto::RegistryReply& reply) {
  const Command::Amend& amend = command.amend();
  const ClientSession* found = sessions_.Find(holder);
  if (found == nullptr) return ShardReply::OUTDATED;
  const bool joins =
      amend.has_join() && !(found->extras && found->extras->shares.contains(amend.join().filter()));
  if (joins && !sessions_.Fits(*found->user, amend.join().filter().size(), command.most_bytes()))
    return ShardReply::FULL;

  sessions_.Change(*found, [&](ClientSession& session) {
    if (amend.has_expiry_ms()) session.expiry_ms = amend.expiry_ms();
    if (amend.drops_will()) session.will.reset();
    if (amend.starts_over()) session.must_discard = false;
    if (amend.has_queues()) session.queues = amend.queues();
    if (amend.has_join()) sessions_.Join(session, amend.join());
    if (!amend.leave().empty()) reply.set_is_still_shared(sessions_.Leave(session, amend.leave()));
    if (amend.has_put_sent()) session.ChangeExtras().sent[amend.put_sent().id()] = amend.put_sent();
    if (!session.extras) return;
    session.extras->sent.erase(amend.forget_sent());
    session.extras->received.erase(amend.forget_received());
    if (!amend.starts_over()) return;
    session.extras->sent.clear();
    session.extras->received.clear();
  });
  return ShardReply::OK;
}

Registry::Status Registry::Admit(const Command& command, Holder holder, const Clock& clock,
                                 proto::RegistryReply& reply) {
  // A session may always have so many, so that others cannot keep it from publishing.
  constexpr size_t kFewPackets = 32;
  const Command::Admit& admit = command.admit();
  const proto::OpenPacket& packet = admit.packet();
  // What a displaced connection retains may be older than its will, or than its successor's.
  const ClientSession* session = sessions_.Find(holder);
  if (session == nullptr) return ShardReply::OUTDATED;
  if (admit.has_packet() && session->extras) {
    const auto& received = session->extras->received;
    if (const auto open = received.find(packet.id()); open != received.end()) {
      reply.mutable_packet()->set_series(open->second.first);
      reply.mutable_packet()->set_number(open->second.second);
      return ShardReply::OK;
    }
    if (received.size() >= kFewPackets && !sessions_.Fits(*session->user, 1, command.most_bytes()))
      return ShardReply::FULL;
  }
  if (!admit.topic().empty()) {
    if (!retained_.Fits(admit.topic(), admit.record(), admit.most_retained_bytes()))
      return ShardReply::FULL;
    reply.set_number(++last_number_);
    retained_.Put(admit.topic(), admit.record(), last_number_, clock.now);
  }
  if (!admit.has_packet()) return ShardReply::OK;
  sessions_.Change(*session, [&](ClientSession& changed) {
    changed.ChangeExtras().received[packet.id()] = {packet.series(), packet.number()};
  });
  return ShardReply::OK;
}

WallTime Registry::Advance(const Clock& clock, uint64_t& budget) {
  constexpr uint64_t kSessionCost = 16;
  constexpr uint64_t kBytesPerStep = 256;
  auto [due, session] = sessions_.NextDue();
  for (; due <= clock.served && budget > 0; std::tie(due, session) = sessions_.NextDue()) {
    budget -= std::min(budget, kSessionCost + (session->Cost() / kBytesPerStep));
    SendWill(*session, clock);
    if (session->end() <= clock.served) sessions_.Remove(*session);
  }
  return std::min(due == kNever ? kNever : due + (clock.now - clock.served),
                  retained_.Expire(clock.now, budget));
}

void Registry::Clear() {
  sessions_.Clear();
  retained_.Clear();
}

void Registry::SendWill(const ClientSession& session, const Clock& clock) {
  std::unique_ptr<proto::Will> will;
  sessions_.Change(session, [&](ClientSession& changed) { will = std::move(changed.will); });
  if (will == nullptr) return;
  ByteReader reader(will->record());
  message::Record record = message::ReadRecord(reader);
  if (!reader.ok() || record.format != message::Format::kAmqp091) return;

  auto envelope = message::MqttEnvelope::Read(record.mqtt);
  envelope.version = ++last_number_;
  if (record.ttl) envelope.time = clock.wall;
  std::string stamped;
  envelope.AppendTo(stamped);
  record.mqtt = stamped;
  std::string& encoded = wills_.emplace_back();
  message::AppendRecord(record, encoded);

  const std::string& topic = will->retained_as();
  if (topic.empty()) return;
  // Without room for it, no message is better than the one that it was to replace.
  const bool stays =
      !record.body.empty() && retained_.Fits(topic, encoded, will->most_retained_bytes());
  retained_.Put(topic, stays ? std::string_view(encoded) : "", last_number_, clock.now);
}

}  // namespace quorate::queue
