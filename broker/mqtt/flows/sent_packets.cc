#include "broker/mqtt/flows/sent_packets.h"

#include <algorithm>

namespace quorate::mqtt {

void SentPackets::Inherit(const proto::SessionNotes& notes) {
  for (const proto::OpenPacket& packet : notes.sent()) {
    const auto id = static_cast<uint16_t>(packet.id());
    entries_[id] = {
        .noted = message::Receipt{packet.series(), packet.number()},
        .stage = packet.is_received() ? Stage::kAwaitingPubcomp : Stage::kAwaitingPubrec};
    inherited_.push_back(id);
  }
  // The standard has them sent again in their first order.
  std::ranges::sort(inherited_, {}, [this](uint16_t id) {
    return entries_[id].noted.value_or(message::Receipt()).number;
  });
  for (const uint16_t id : inherited_) {
    if (entries_[id].stage == Stage::kAwaitingPubcomp) host_.Acknowledge(Kind::kPubrel, id);
  }
}

SentPackets::Past SentPackets::Recognize(uint64_t tag, const message::Receipt& receipt) {
  Past past = Past::kNothing;
  std::erase_if(inherited_, [&](uint16_t id) {
    Entry& entry = entries_.at(id);
    const message::Receipt noted = entry.noted.value_or(message::Receipt());
    if (noted.series == receipt.series && noted.number == receipt.number) {
      entry.tag = tag;
      past = entry.stage == Stage::kAwaitingPubrec ? Past::kPublished : Past::kReleased;
      if (entry.stage == Stage::kCompleted) completed_.push_back(id);
      return true;
    }
    // Messages come in order, so one with the same id also shows that this one will not.
    if (noted.number >= receipt.floor && id != IdOf(receipt)) return false;
    OnMessageGone(id, entry);
    return true;
  });
  return past;
}

uint16_t SentPackets::Open(const Parcel& parcel) {
  const uint16_t id = parcel.receipt ? IdOf(*parcel.receipt) : FindFreeId();
  if (id == 0) return 0;
  const auto [place, is_new] = entries_.try_emplace(id, Entry{.tag = parcel.tag});
  if (!is_new) return place->second.tag == parcel.tag ? id : 0;
  Entry& entry = place->second;
  if (parcel.qos == 2) entry.stage = Stage::kAwaitingPubrec;
  if (parcel.qos == 2 && parcel.receipt) {
    entry.noted = parcel.receipt;
    Note(id, entry, /*is_received=*/false);
  }
  return id;
}

uint16_t SentPackets::FindFreeId() {
  const uint16_t first = queue_.id || host_.agreed().is_lasting() ? kLastingIds + 1 : 1;
  if (entries_.size() >= size_t{UINT16_MAX} - first) return 0;
  do {
    last_id_ = std::max(static_cast<uint16_t>(last_id_ + 1), first);
  } while (entries_.contains(last_id_));
  return last_id_;
}

bool SentPackets::Send(uint16_t id) {
  Entry& entry = entries_.at(id);
  if (entry.stage == Stage::kNotingPublish || sent_ >= host_.agreed().receive_maximum) return false;
  entry.is_sent = true;
  ++sent_;
  return true;
}

// An id that is not in use, or whose PUBLISH has not gone, may be from the client's last
// connection.
void SentPackets::Handle(Kind kind, const Acknowledgement& acknowledgement) {
  const auto [id, reason] = acknowledgement;
  const auto found = entries_.find(id);
  if (found == entries_.end()) {
    if (kind == Kind::kPubrec && !IsFailure(reason))
      host_.Acknowledge(Kind::kPubrel, id, Reason::kUnknownPacketId);
    return;
  }
  Entry& entry = found->second;
  const bool answers_publish =
      entry.is_sent &&
      entry.stage == (kind == Kind::kPuback ? Stage::kAwaitingPuback : Stage::kAwaitingPubrec);
  if (kind == Kind::kPubcomp) {
    if (entry.stage == Stage::kAwaitingPubcomp)
      Complete(id, entry, session::Outcome::kAcknowledged);
  } else if (answers_publish && IsFailure(reason)) {
    Complete(id, entry, session::Outcome::kRejected);
  } else if (answers_publish) {
    kind == Kind::kPuback ? Complete(id, entry, session::Outcome::kAcknowledged)
                          : OnReceived(id, entry);
  } else if (kind == Kind::kPubrec && entry.stage == Stage::kAwaitingPubcomp) {
    host_.Acknowledge(Kind::kPubrel, id);
  }
}

void SentPackets::Note(uint16_t id, Entry& entry, bool is_received) {
  entry.stage = is_received ? Stage::kNotingRelease : Stage::kNotingPublish;
  const message::Receipt noted = entry.noted.value_or(message::Receipt());
  proto::RegistryCommand::Amend amend;
  proto::OpenPacket& packet = *amend.mutable_put_sent();
  packet.set_id(id);
  packet.set_series(noted.series);
  packet.set_number(noted.number);
  packet.set_is_received(is_received);
  host_.registration().Amend(
      std::move(amend),
      [this, id, is_received](Host::Status status, const proto::RegistryReply& /*reply*/) {
        if (!host_.Passes(status)) return;
        entries_.at(id).stage = is_received ? Stage::kAwaitingPubcomp : Stage::kAwaitingPubrec;
        if (is_received) host_.Acknowledge(Kind::kPubrel, id);
      });
}

void SentPackets::OnReceived(uint16_t id, Entry& entry) {
  if (entry.noted) return Note(id, entry, /*is_received=*/true);
  entry.stage = Stage::kAwaitingPubcomp;
  host_.Acknowledge(Kind::kPubrel, id);
}

void SentPackets::Complete(uint16_t id, Entry& entry, session::Outcome outcome) {
  if (std::exchange(entry.is_sent, false)) --sent_;
  entry.stage = Stage::kCompleted;
  if (entry.is_message_gone) return Forget(id);
  if (entry.tag == 0) return;
  host_.channel().Settle(entry.tag, /*multiple=*/false, outcome);
  entry.stage = Stage::kRetiring;
  if (entry.noted) return retiring_.push_back(id);
  entries_.erase(id);
}

// It has been acknowledged, or has expired or been dropped. If the client still had the id, it
// would take the next message with that for a duplicate.
void SentPackets::OnMessageGone(uint16_t id, Entry& entry) {
  entry.is_message_gone = true;
  if (entry.stage == Stage::kAwaitingPubrec) OnReceived(id, entry);
  if (entry.stage == Stage::kCompleted) Forget(id);
}

void SentPackets::Forget(uint16_t id) {
  entries_.erase(id);
  proto::RegistryCommand::Amend amend;
  amend.set_forget_sent(id);
  host_.registration().Amend(std::move(amend), nullptr);
}

void SentPackets::Advance() {
  for (const uint16_t id : std::exchange(completed_, {}))
    Complete(id, entries_.at(id), session::Outcome::kAcknowledged);
  if (retiring_.empty()) return;
  host_.registration().AwaitQueue(queue_, [this, ids = std::exchange(retiring_, {})] {
    for (const uint16_t id : ids) Forget(id);
    host_.RequestTurn();
  });
}

}  // namespace quorate::mqtt
