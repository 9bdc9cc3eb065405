#include "broker/amqp10/links/incoming_link.h"

#include <utility>

namespace quorate::amqp10 {

IncomingLink::IncomingLink(LinkHost& owner, std::string_view attach)
    : Link(owner, attach), delivery_count_(request().initial_delivery_count.value_or(0)) {}

void IncomingLink::Accept(Attach answer, std::string_view address) {
  address_ = address;
  answer.max_message_size = host().clients().options().max_message_size;
  Answer(answer);
  if (attached()) SendCredit();
}

void IncomingLink::SendCredit() {
  credit_ = kSenderCredit;
  owner_.outbox().SendFlow(
      {.handle = request().handle, .delivery_count = delivery_count_, .link_credit = credit_});
}

void IncomingLink::OnFlow(const Flow& flow) {
  if (flow.echo && attached()) SendCredit();
}

void IncomingLink::OnTransfer(const Transfer& transfer, std::string_view payload) {
  if (has_failed()) return;
  if (transfer.message_format.value_or(0) != 0 || transfer.resume || !transfer.state.is_null()) {
    return Fail({Fault::kNotImplemented,
                 "a transfer has another message-format than 0, a state, or is resumed"});
  }
  const Piece piece{transfer.delivery_id, transfer.settled, transfer.more, transfer.aborted};
  if (parked_.empty() && MayTake()) return TakePiece(piece, payload);
  parked_.push_back({piece, std::string(payload)});
  CountParked(sizeof(Parked) + payload.size(), 0);
}

void IncomingLink::Step() {
  while (!parked_.empty() && !work_.waiting()) {
    if (host().slice().over()) return OnWoken();
    if (!host().MayHandleRequests()) return host().Defer(*this);
    if (!MayTake()) return;
    const Parked next = std::move(parked_.front());
    parked_.pop_front();
    CountParked(0, sizeof(Parked) + next.payload.size());
    TakePiece(next.piece, next.payload);
    host().slice().CountFrame();
  }
  if (parked_.empty()) parked_.clear();
}

void IncomingLink::CountParked(size_t added, size_t removed) {
  parked_bytes_ = parked_bytes_ + added - removed;
  owner_.CountParked(added, removed);
  work_.producer().Reserve(parked_bytes_ + joined_.size());
}

void IncomingLink::TakePiece(const Piece& piece, std::string_view payload) {
  if (unfinished_ ? piece.id && piece.id != unfinished_->id : !piece.id) {
    return Fail(
        {Fault::kInvalidField,
         "the first frame of a delivery must have its delivery-id, and later ones no other"});
  }
  const size_t limit = host().clients().options().max_message_size;
  if (joined_.size() + payload.size() > limit) {
    return Fail({Fault::kMessageTooLarge,
                 Text("message size exceeds maximum message size of ", limit, " bytes")});
  }
  Piece whole = unfinished_.value_or(piece);
  whole.is_settled = whole.is_settled || piece.is_settled;
  if (piece.more && !piece.is_aborted) {
    unfinished_ = whole;
    work_.producer().Reserve(parked_bytes_ + joined_.append(payload).size());
    return;
  }
  ++delivery_count_;
  if (--credit_ <= kSenderCredit / 2) SendCredit();
  // A message in one frame is not copied.
  if (!piece.is_aborted)
    Finish(whole, unfinished_ ? std::string_view(joined_.append(payload)) : payload);
  if (!std::exchange(unfinished_, std::nullopt)) return;
  std::string().swap(joined_);
  work_.producer().Reserve(parked_bytes_);
}

void IncomingLink::Finish(const Piece& whole, std::string_view bytes) {
  if (settle_mode() == (whole.is_settled ? kUnsettled : kSettled)) {
    return Fail(
        {Fault::kInvalidField, "a transfer's settled flag contradicts the link's snd-settle-mode"});
  }
  auto sections = message::amqp10::Sections::Split(bytes);
  if (sections && takes_sections_in_any_order()) sections->is_in_order = true;
  const std::optional<std::string> fault =
      sections ? sections->FindFault()
               : Text("it is no run of up to ", message::amqp10::kMostSections, " sections");
  if (!sections || fault)
    return Fail({Fault::kDecodeError, "a message is malformed: " + fault.value_or("")});
  host().slice().CountRouting(sections->metadata_bytes);
  Take({whole.id.value_or(0), whole.is_settled, bytes, *sections});
}

void IncomingLink::Release(bool /*was_detached*/) {
  parked_.clear();
  std::string().swap(joined_);
  CountParked(0, parked_bytes_);
}

void IncomingLink::Describe(proto::SessionReport::Link& report) const {
  Link::Describe(report);
  report.set_address(address_);
  report.set_max_message_size(host().clients().options().max_message_size);
  report.set_delivery_count(delivery_count_);
  report.set_credit(credit_);
}

}  // namespace quorate::amqp10
