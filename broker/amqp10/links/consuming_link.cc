#include "broker/amqp10/links/consuming_link.h"

#include <array>
#include <utility>

#include "base/client_log.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"

namespace quorate::amqp10 {

namespace {

constexpr std::string_view kVolatile = "rabbitmq:volatile-queue";
constexpr std::string_view kTemporary = "temporary-queue";
// More than an idle link should keep.
constexpr size_t kUsualHeadBytes = 4096;

std::string SymbolArray(std::span<const std::string_view> symbols) {
  std::string encoded;
  Writer(encoded).Texts(Code::kSymbol32, symbols);
  return encoded;
}

// Adds the link's property of that name to the arguments of its consumer, which checks it.
void Adopt(const Value& properties, std::string_view name, fields::Table& arguments) {
  const Value given = properties.Find(Text("rabbitmq:", name));
  if (given.is_null()) return;
  const std::optional<int64_t> number =
      given.AsUnsigned() ? static_cast<int64_t>(given.AsUnsigned().value_or(0)) : given.AsSigned();
  arguments.Set(Text("x-", name),
                number ? fields::FieldValue::Integer(*number) : fields::FieldValue());
}

}  // namespace

void ConsumingLink::Open() {
  const std::optional<Source> source = Parse<Source>(request().source);
  if (!source) return Fail({Fault::kInvalidField, "a receiver needs a source"});
  source_ = *source;
  if (source_.dynamic) return OpenDynamic();
  const std::optional<Address> address = Address::ParseAnyForm(source_.address.value_or(""));
  if (!address || (!address->is_queue() && (!address->is_older || address->exchange.empty()))) {
    return Fail(
        {Fault::kInvalidField, Text("bad source address '", source_.address.value_or(""), "'")});
  }
  if (!address->is_queue()) return OpenBound(*address);
  if (address->key == routing::kReplyQueue)
    return Fail(
        Fault::Of(catalog::NotFound(catalog::Resource::OfQueue(session().vhost(), address->key))));
  if (!address->declares_queue) return Subscribe(address->key);
  EnsureQueue(address->key, [this, queue = address->key] { Subscribe(queue); });
}

void ConsumingLink::OpenDynamic() {
  const bool ends_with_link = source_.expiry_policy.value_or(Symbol()).text == "link-detach";
  if (!source_.address && source_.capabilities.Lists(kVolatile) && settle_mode() == kSettled &&
      ends_with_link) {
    return Subscribe(std::string(routing::kReplyQueue));
  }
  if (!source_.address && source_.capabilities.Lists(kTemporary))
    return DeclareOwnQueue([this] { Subscribe(own_queue()); });
  Fail({Fault::kNotImplemented,
        Text("a dynamic source has no address, and needs the capability ", kTemporary, ", or ",
             kVolatile, " with the mode settled and the expiry policy link-detach")});
}

void ConsumingLink::OpenBound(const Address& address) {
  if (host().clients().topology().FindExchange(session().vhost(), address.exchange) == nullptr) {
    return Fail(Fault::Of(
        catalog::NotFound(catalog::Resource::OfExchange(session().vhost(), address.exchange))));
  }
  DeclareOwnQueue([this, address] {
    proto::BindingDefinition binding;
    binding.set_source(address.exchange);
    binding.set_destination(own_queue());
    binding.set_routing_key(address.key);
    session().Bind(std::move(binding), work_.Await([this](const catalog::AdminResult& result) {
      if (work_.Permits(result.error) && !has_failed()) Subscribe(own_queue());
    }));
  });
}

bool ConsumingLink::ReadFilters(const std::string& queue) {
  // Their clients do not look at the answer, and would take and remove what they have not asked
  // for.
  if (FilterSet::HasJmsSelector(source_.filter))
    Fail({Fault::kNotImplemented, "JMS selectors are not supported"});
  const catalog::Queue* found = host().clients().topology().FindQueue(session().vhost(), queue);
  if (found != nullptr && found->is_stream()) {
    filters_ = FilterSet(source_.filter);
    bytes_.Add(filters_.bytes());
    if (!filters_.fault().empty())
      LogOfClient(LogLevel::kWarning, "connection ", host().info().name(), ": ", filters_.fault());
  } else if (found != nullptr && source_.distribution_mode.value_or(Symbol()).text == "copy") {
    Fail({Fault::kNotImplemented, "only a stream can be browsed, with the distribution-mode copy"});
  }
  return !has_failed();
}

void ConsumingLink::Subscribe(const std::string& queue) {
  if (!ReadFilters(queue)) return;
  queue_ = queue;
  fields::Table arguments = filters_.arguments();
  Adopt(request().properties, "priority", arguments);
  Adopt(request().properties, "consumer-timeout", arguments);
  work_.consumers().Subscribe(
      {.queue = queue,
       .tag = std::string(fields::FitShortString(request().name)),
       .no_ack = settle_mode() == kSettled,
       .arguments = arguments.bytes(),
       .is_link = request().properties.Find(kShovelProperty).AsBool() == true,
       .has_credit = true,
       .takes_amqp10 = true},
      *this, [this](std::string_view tag) { OnSubscribed(tag); });
}

void ConsumingLink::OnSubscribed(std::string_view tag) {
  constexpr std::array kOutcomes{Accepted::kType.name, Rejected::kType.name, Released::kType.name,
                                 Modified::kType.name};
  tag_ = tag;
  const catalog::Queue* queue = host().clients().topology().FindQueue(session().vhost(), queue_);
  const std::string address =
      message::AddressOfQueue(is_for_replies() ? work_.consumers().reply_to() : queue_);
  const std::string outcomes = SymbolArray(kOutcomes);
  const std::string default_outcome = Encode(Modified{.delivery_failed = true});
  const std::string capabilities =
      source_.dynamic ? SymbolArray(std::array{is_for_replies() ? kVolatile : kTemporary}) : "";
  std::string kept;
  Source source = source_;
  if (source.dynamic) MakeDynamic(source, address, kept);
  source.distribution_mode = Symbol{queue != nullptr && queue->is_stream() ? "copy" : "move"};
  source.filter = Value::Of(filters_.in_effect());
  source.default_outcome = Value::Of(default_outcome);
  if (source.outcomes.is_null()) source.outcomes = Value::Of(outcomes);
  source.capabilities = Value::Of(capabilities);

  const std::string encoded = Encode(source);
  Attach answer = UsualAnswer();
  answer.snd_settle_mode = settle_mode() == kSettled ? kSettled : kUnsettled;
  answer.source = Value::Of(encoded);
  Answer(answer);
}

void ConsumingLink::OnCredit() {
  if (session::Consumer* running = consumer()) running->SetCredit(credit());
}

void ConsumingLink::Query(bool drains) {
  if (is_for_replies()) return Report(0);
  if (session::Consumer* running = consumer())
    running->QueryCredit(drains, [this](uint64_t available) { Report(available); });
}

void ConsumingLink::OnDelivery(const session::Delivery& delivery) {
  if (is_for_replies() && (credit() == 0 || !attached())) return;
  message::Record record = delivery.record;
  record.properties = delivery.properties;
  head_.clear();
  const std::string_view rest = message::BeginAmqp10(
      record, {!delivery.redelivered && !record.dead_lettered, delivery.failures}, head_);
  Send({.tag = delivery.tag,
        .holder = settle_mode() == kSettled ? nullptr : &holder_,
        .head = head_,
        .rest = rest,
        .shared = delivery.shared_body});
  if (head_.capacity() > kUsualHeadBytes) std::string().swap(head_);
}

bool ConsumingLink::Wants(const message::Record& record) {
  return filters_.Passes(record, host().clients().loop().WallNow());
}

std::optional<std::string> ConsumingLink::FindMisfit(const message::Record& record) const {
  const uint64_t limit = request().max_message_size.value_or(0);
  if (limit == 0 || limit > 2 * session::Options::kLargestMessageSize) return std::nullopt;
  std::string head;
  const size_t rest = message::BeginAmqp10(record, {}, head).size();
  if (head.size() + rest <= limit) return std::nullopt;
  return Text("its ", head.size() + rest, " bytes are more than the link's max-message-size of ",
              limit);
}

// Only a message that does not fit fails an attached consumer so.
void ConsumingLink::OnFailed(const Error& error, bool prompted) {
  if (prompted || error.kind != Error::Kind::kPreconditionFailed)
    return Link::OnFailed(error, prompted);
  Fail({Fault::kMessageTooLarge, error.text});
}

void ConsumingLink::OnCancelled(std::string_view /*consumer_tag*/) {
  Fail({Fault::kDeleted,
        Text(catalog::Resource::OfQueue(session().vhost(), queue_).ToText(), " has been deleted")});
}

void ConsumingLink::OnTimedOut(std::string_view reason) {
  Fail({Fault::kLimitExceeded, std::string(reason)});
}

void ConsumingLink::Settle(IdRange tags, session::Outcome outcome, std::string_view annotations) {
  work_.consumers().SettleRange(tags, outcome, annotations);
}

// What is left when its session or connection ends counts as failed, since the client may have
// crashed on it.
void ConsumingLink::Release(bool was_detached) {
  holding_.Reset();
  owner_.outbox().unsettled().Forget(work_.consumers().CountUnsettled());
  if (was_detached) work_.consumers().ReturnAll();
}

void ConsumingLink::Describe(proto::SessionReport::Link& report) const {
  OutgoingLink::Describe(report);
  report.set_address(std::string(source_.address.value_or("")));
  report.set_queue(queue_);
  report.set_unsettled(work_.consumers().CountUnsettled());
  report.set_filters(message::TableOfMap(Value::Of(filters_.in_effect())));
}

}  // namespace quorate::amqp10
