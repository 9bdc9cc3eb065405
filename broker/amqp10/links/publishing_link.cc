#include "broker/amqp10/links/publishing_link.h"

#include <utility>

#include "broker/fields/strings.h"
#include "broker/message/conversion.h"
#include "broker/routing/envelope.h"

namespace quorate::amqp10 {

namespace {

using message::amqp10::Property;

// With more, the keys would not all fit the header that they are routed by.
constexpr size_t kMostCopyBytes = 32 << 10;

}  // namespace

void PublishingLink::Open() {
  std::optional<Target> target = Parse<Target>(request().target);
  if (!target) return Fail({Fault::kInvalidField, "a sender needs a target"});
  if (target->dynamic) {
    if (target->address || !target->capabilities.Lists("temporary-queue")) {
      return Fail({Fault::kNotImplemented,
                   "a dynamic target needs the capability temporary-queue, and no address"});
    }
    return DeclareOwnQueue([this, terminus = *target]() mutable {
      address_ = Address{.key = own_queue()};
      const std::string address = message::AddressOfQueue(own_queue());
      std::string kept;
      MakeDynamic(terminus, address, kept);
      OpenAt(terminus);
    });
  }
  if (!target->address) return OpenAt(*target);
  address_ = Address::ParseAnyForm(*target->address);
  if (!address_)
    return Fail({Fault::kInvalidField, Text("bad target address '", *target->address, "'")});
  if (!address_->declares_queue) return OpenAt(*target);
  EnsureQueue(address_->key, [this, terminus = *target] { OpenAt(terminus); });
}

void PublishingLink::OpenAt(const Target& target) {
  if (address_) {
    const catalog::Topology& topology = host().clients().topology();
    const std::string& vhost = session().vhost();
    const auto resource = catalog::Resource::OfExchange(vhost, address_->exchange);
    if (address_->is_queue() && !routing::ReplyAddressIn(address_->key) &&
        topology.FindQueue(vhost, address_->key) == nullptr) {
      return Fail(Fault::Of(catalog::NotFound(catalog::Resource::OfQueue(vhost, address_->key))));
    }
    if (!work_.Permits(session().rights().CheckWrite(resource))) return;
    const catalog::Exchange* exchange = topology.FindExchange(vhost, address_->exchange);
    if (exchange == nullptr) return Fail(Fault::Of(catalog::NotFound(resource)));
    if (exchange->internal)
      return Fail({Fault::kUnauthorized, Text("cannot publish to internal ", resource.ToText())});
  }
  if (settle_mode() != kSettled) work_.StartConfirming();
  const std::string encoded = Encode(target);
  Attach answer = UsualAnswer();
  answer.target = Value::Of(encoded);
  Accept(answer, target.address.value_or(""));
}

void PublishingLink::Tick() {
  if (unconfirmed_.empty()) unconfirmed_.clear();
  work_.Shrink();
  if (!attached() || !address_ || !address_->is_queue() || routing::ReplyAddressIn(address_->key) ||
      !host().clients().serving())
    return;
  if (host().clients().topology().FindQueue(session().vhost(), address_->key) == nullptr) {
    Fail({Fault::kDeleted,
          Text(catalog::Resource::OfQueue(session().vhost(), address_->key).ToText(),
               " has been deleted")});
  }
}

bool PublishingLink::AdmitsMessage() {
  if (!host().HoldsPublish()) return true;
  host().Stall(*this);
  return false;
}

void PublishingLink::Take(const Message& message) {
  if (!CheckClaims(message.sections)) return;
  session::Publication publication{
      .record = message::RecordOfAmqp10(message.bytes, message.sections, properties_)};
  if (!Aim(message, publication.record)) return;
  Refusal refusal;
  routing_refusal_ = &refusal;
  work_.Route(publication);
  routing_refusal_ = nullptr;
  host().slice().CountRouting(publication.routing_steps);
  if (refusal) {
    const bool is_of_link = refusal->kind == Error::Kind::kAccessRefused ||
                            (refusal->kind == Error::Kind::kNotFound && address_);
    return is_of_link ? work_.Fail(*refusal) : Reject(message, Fault::Of(*refusal));
  }
  // A reply whose caller has gone is accepted all the same.
  publication.mandatory = !message.is_settled && publication.callers.empty();
  if (work_.confirming()) unconfirmed_.push_back({message.id, message.is_settled});
  work_.Publish(publication);
}

bool PublishingLink::CheckClaims(const message::amqp10::Sections& sections) {
  const session::Principal& principal = session().rights().principal();
  const std::string_view user =
      sections.properties.Items<2>()[static_cast<size_t>(Property::kUserId)].payload;
  if (!user.empty() && user != principal.name() && !principal.MayImpersonate()) {
    Fail({Fault::kUnauthorized, Text("user_id property set to '", fields::FitShortString(user),
                                     "' but authenticated user was '", principal.name(), "'")});
    return false;
  }
  const Value copies = sections.annotations.Find("x-cc");
  bool are_keys = copies.is_null() || ((copies.is_list() || copies.is_array()) &&
                                       copies.payload.size() <= kMostCopyBytes);
  copies.ForEachItem([&](const Value& key) {
    are_keys = are_keys && key.AsText() && key.payload.size() <= fields::kMaxShortString;
  });
  if (!are_keys)
    Fail(
        {Fault::kInvalidField, Text("the annotation x-cc must be a list of routing keys, of up to ",
                                    kMostCopyBytes, " bytes")});
  return are_keys;
}

bool PublishingLink::Aim(const Message& message, message::Record& record) {
  if (!address_) {
    const std::string_view to = message.sections.property(Property::kTo).AsText().value_or("");
    if (to != last_to_ || !last_address_) last_address_ = Address::Parse(to);
    if (!last_address_) {
      Reject(message, {Fault::kPreconditionFailed,
                       to.empty() ? "anonymous terminus requires 'to' address to be set"
                                  : Text("bad 'to' address '", fields::FitShortString(to), "'")});
      return false;
    }
    last_to_ = to;
  }
  const Address& address = address_ ? *address_ : last_address_.value();
  record.exchange = address.exchange;
  record.routing_key = address.is_keyed_by_subject
                           ? message.sections.property(Property::kSubject).AsText().value_or("")
                           : address.key;
  if (record.routing_key.size() <= fields::kMaxShortString) return true;
  Reject(message, {Fault::kPreconditionFailed, Text("a subject that is the routing key can have ",
                                                    fields::kMaxShortString, " bytes at most")});
  return false;
}

void PublishingLink::Reject(const Message& message, Fault fault) {
  if (message.is_settled) return Fail(std::move(fault));
  const std::string error = host().ErrorOf(fault);
  Settle(message.id, message.id, Encode(Rejected{Value::Of(error)}));
}

void PublishingLink::Settle(uint32_t first, uint32_t last, std::string_view outcome) {
  host().Send(owner_.channel(), Disposition{Role::kReceiver, first,
                                            last != first ? std::optional(last) : std::nullopt,
                                            /*settled=*/true, Value::Of(outcome)});
}

void PublishingLink::OnFailed(const Error& error, bool prompted) {
  if (routing_refusal_ == nullptr) return Link::OnFailed(error, prompted);
  *routing_refusal_ = error;
}

void PublishingLink::OnReturned(const message::Record& /*record*/) {
  unconfirmed_.back().is_unroutable = true;
}

void PublishingLink::OnConfirmed(uint64_t /*last*/, uint64_t count, bool refused) {
  for (size_t begin = 0, end = 1; begin < count; begin = end++) {
    const Unconfirmed& first = unconfirmed_[begin];
    if (first.is_settled) continue;
    const auto continues = [&](const Unconfirmed& next) {
      return !next.is_settled && next.is_unroutable == first.is_unroutable &&
             next.id - first.id == end - begin;
    };
    while (end < count && continues(unconfirmed_[end])) ++end;
    std::string outcome = first.is_unroutable ? Encode(Released()) : Encode(Accepted());
    if (refused) {
      const std::string error = host().ErrorOf(Fault{
          Fault::kLimitExceeded, "a queue is at its length limit, or has ended with its node"});
      outcome = Encode(Rejected{Value::Of(error)});
    }
    Settle(first.id, unconfirmed_[end - 1].id, outcome);
  }
  unconfirmed_.pop_front(count);
}

void PublishingLink::Describe(proto::SessionReport::Link& report) const {
  IncomingLink::Describe(report);
  report.set_unsettled(unconfirmed_.size());
}

}  // namespace quorate::amqp10
