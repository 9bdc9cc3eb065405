#include "broker/mqtt/flows/subscriber.h"

#include <algorithm>

#include "base/client_log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/fields/strings.h"
#include "broker/message/mqtt_topics.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/routing/subscriptions.h"

namespace quorate::mqtt {

void Subscriber::Handle(Kind kind, const Subscribe& packet) {
  request_ = std::make_unique<Request>(
      Request{kind == Kind::kSubscribe ? Kind::kSuback : Kind::kUnsuback, packet.id});
  for (const Subscribe::Entry& entry : packet.entries) {
    request_->filters.emplace_back(entry.filter);
    if (kind == Kind::kSubscribe) request_->reasons.push_back(Admit(entry));
  }
  // A node that was frozen or cut off has yet to hear of a takeover, and the queues are the new
  // connection's too.
  if (host_.agreed().shares_state) host_.Amend({});
  if (kind != Kind::kSubscribe) return host_.Then([this] { Unsubscribe(); });
  // Many clients expect their SUBACK before the first message.
  outflow_.SetPaused(true);
  host_.Then([this] { DeclareQueues(); });
  host_.Then([this] { Bind(); });
}

Reason Subscriber::Admit(const Subscribe::Entry& entry) {
  SubscriptionOptions options = entry.options;
  const bool is_shared = IsShared(entry.filter);
  // A message that one member has not finished with goes to another.
  if (is_shared) options.qos = std::min<uint8_t>(options.qos, 1);
  if (host_.agreed().is_bridge && host_.version() != Version::k5) {
    options.no_local = !is_shared;
    options.retains_as_published = true;
  }
  if (const Verdict fault = Check(entry.filter, options)) return Refuse(entry.filter, *fault);
  const bool is_new = subscriptions_.Find(entry.filter) == nullptr;
  request_->wishes[std::string(entry.filter)] = {
      options, !is_shared && (entry.retain_handling == RetainHandling::kAlways ||
                              (entry.retain_handling == RetainHandling::kIfNew && is_new))};
  return static_cast<Reason>(options.qos);
}

Reason Subscriber::Refuse(std::string_view filter, const Fault& fault) {
  LogOfClient(LogLevel::kWarning, "connection ", host_.info().name(), ": cannot subscribe to '",
              fields::FitShortString(filter), "': ", fault.text);
  return fault.reason;
}

Verdict Subscriber::Check(std::string_view filter, const SubscriptionOptions& options) const {
  // Each has a queue and a consumer.
  constexpr size_t kMostShares = 100;
  if (const std::string_view fault = FindFilterFault(filter); !fault.empty())
    return Fault{Reason::kInvalidFilter, std::string(fault)};
  const std::string queue =
      IsShared(filter) ? Queues::NameForShare(filter) : queues_.NameFor(options.qos);
  if (queue.size() > fields::kMaxShortString)
    return Fault{Reason::kInvalidFilter, "the name of its queue would be longer than 255 bytes"};

  const session::Session& session = host_.session();
  const auto resource = catalog::Resource::OfQueue(session.vhost(), queue);
  Refusal refusal = session.rights().CheckBinding(BindingFor(WithoutGroup(filter), options, queue));
  if (!refusal) refusal = session.rights().CheckRead(resource);
  if (!refusal && subscriptions_.Find(filter) == nullptr) refusal = session.CheckRoomToGrow();
  if (refusal) return Fault::Of(*refusal);

  const auto count_shares = [](const auto& by_filter) {
    size_t count = 0;
    for (auto each = by_filter.lower_bound(std::string(routing::kSharePrefix));
         each != by_filter.end() && IsShared(each->first); ++each)
      ++count;
    return count;
  };
  const size_t asked = request_->wishes.size();
  const bool has_too_many =
      subscriptions_.all().size() + asked >= kMostSubscriptions ||
      (IsShared(filter) &&
       count_shares(subscriptions_.all()) + count_shares(request_->wishes) >= kMostShares);
  if ((has_too_many && subscriptions_.Find(filter) == nullptr) ||
      copier_.waiting() + asked >= kMostSubscriptions)
    return Fault{Reason::kQuotaExceeded,
                 Text("a session may have ", kMostSubscriptions, " subscriptions, and ",
                      kMostShares, " of them shared")};
  return std::nullopt;
}

void Subscriber::DeclareQueues() {
  uint32_t needed = 0;
  for (auto& [filter, wish] : request_->wishes) {
    if (!IsShared(filter)) {
      needed |= wish.options.qos > 0 ? 2U : 1U;
      continue;
    }
    queues_.DeclareShare(filter,
                         [this, &name = filter, &refused = wish.refusal](const Refusal& refusal) {
                           if (refusal) refused = Refuse(name, Fault::Of(*refusal));
                         });
  }
  for (const uint8_t qos : {0, 1}) {
    if ((needed & 1U << qos) == 0) continue;
    queues_.Declare(qos, [this, qos](const Refusal& refusal) {
      for (auto& [filter, wish] : request_->wishes) {
        if (refusal && !IsShared(filter) && (wish.options.qos > 0) == (qos > 0))
          wish.refusal = Refuse(filter, Fault::Of(*refusal));
      }
    });
  }
}

// The new bindings come before the old ones go, so that no message is missed between them.
void Subscriber::Bind() {
  std::vector<proto::BindingDefinition> obsolete = FindObsoleteBindings();
  const uint32_t had_queues = queues_.in_use();
  for (auto& [filter, wish] : request_->wishes) {
    if (IsFailure(wish.refusal)) continue;
    const SubscriptionOptions& options = wish.options;
    const bool is_new = subscriptions_.Find(filter) == nullptr;
    subscriptions_.Put(filter, options);
    if (wish.wants_retained) copier_.Add(filter);
    if (IsShared(filter)) {
      proto::RegistryCommand::Amend amend;
      amend.mutable_join()->set_filter(filter);
      amend.mutable_join()->set_qos(options.qos);
      amend.mutable_join()->set_identifier(options.identifier);
      amend.mutable_join()->set_retains_as_published(options.retains_as_published);
      host_.Amend(std::move(amend));
      queues_.ConsumeShare(filter);
      continue;
    }
    queues_.Consume(options.qos > 0 ? 1 : 0);
    host_.session().Bind(
        BindingFor(filter, options, queues_.NameFor(options.qos)),
        host_.channel().Await([this, is_new, &name = filter,
                               &refused = wish.refusal](const catalog::AdminResult& result) {
          if (!result.error) return;
          // The old subscription's binding must stay, and the next connection reads it anew.
          if (!is_new) return host_.Fail(Fault::Of(*result.error));
          refused = Refuse(name, Fault::Of(*result.error));
          subscriptions_.Remove(name);
        }));
  }
  if (queues_.in_use() != had_queues && host_.agreed().is_lasting()) {
    proto::RegistryCommand::Amend amend;
    amend.set_queues(queues_.in_use());
    host_.Amend(std::move(amend));
  }
  host_.Then([this, obsolete = std::move(obsolete)] {
    for (const proto::BindingDefinition& binding : obsolete)
      host_.session().Unbind(binding, host_.Expect());
  });
}

void Subscriber::Unsubscribe() {
  for (const std::string& filter : request_->filters) {
    request_->reasons.push_back(FindFilterFault(filter).empty() ? Reason::kNoSubscriptionExisted
                                                                : Reason::kInvalidFilter);
    if (!IsFailure(request_->reasons.back())) request_->wishes.try_emplace(filter);
  }
  for (const proto::BindingDefinition& binding : FindObsoleteBindings())
    host_.session().Unbind(binding, host_.Expect());
  for (size_t i = 0; i < request_->filters.size(); ++i) {
    const std::string& filter = request_->filters[i];
    if (subscriptions_.Find(filter) == nullptr) continue;
    request_->reasons[i] = Reason::kSuccess;
    subscriptions_.Remove(filter);
    if (IsShared(filter))
      host_.channel().consumers().Cancel(filter, [this, filter] { queues_.LeaveShare(filter); });
  }
}

std::vector<proto::BindingDefinition> Subscriber::FindObsoleteBindings() const {
  // A binding that RabbitMQ has made tells only its key.
  std::map<std::string, std::vector<const decltype(Request::wishes)::value_type*>, std::less<>>
      by_key;
  for (const auto& wish : request_->wishes) {
    const std::string key = message::KeyOfTopic(wish.first);
    const bool is_known = subscriptions_.Find(wish.first) != nullptr ||
                          subscriptions_.Find(message::FilterOfKey(key)) != nullptr;
    if (is_known && !IsShared(wish.first) && !IsFailure(wish.second.refusal))
      by_key[key].push_back(&wish);
  }
  std::vector<proto::BindingDefinition> obsolete;
  for (const uint8_t qos : {0, 1}) {
    const catalog::Queue* queue =
        by_key.empty() || (queues_.in_use() & 1U << qos) == 0 ? nullptr : queues_.Find(qos);
    if (queue == nullptr) continue;
    for (const catalog::Binding& binding : host_.clients().topology().BindingsTo(*queue)) {
      const auto wishes = by_key.find(binding.routing_key);
      if (wishes == by_key.end() || binding.source != message::kMqttExchange) continue;
      const auto [filter, options] = SubscriptionOf(binding, qos);
      const bool is_foreign = !fields::TableView(binding.arguments).Find(routing::kQosArgument);
      const auto replaces = [&, &had = filter, &had_options = options](const auto* wish) {
        const bool stays = request_->answer == Kind::kSuback && wish->second.options == had_options;
        return is_foreign || (wish->first == had && !stays);
      };
      if (std::ranges::none_of(wishes->second, replaces)) continue;
      proto::BindingDefinition& definition = obsolete.emplace_back();
      definition.set_source(std::string(binding.source));
      definition.set_destination(queue->name);
      definition.set_routing_key(std::string(binding.routing_key));
      definition.set_arguments(std::string(binding.arguments));
    }
  }
  return obsolete;
}

void Subscriber::Resume(const proto::SessionNotes& notes) {
  for (const proto::SharedSubscription& share : notes.shares()) {
    subscriptions_.Put(share.filter(), {.qos = static_cast<uint8_t>(share.qos()),
                                        .retains_as_published = share.retains_as_published(),
                                        .identifier = share.identifier()});
    queues_.DeclareShare(share.filter(), [this, filter = share.filter()](const Refusal& refusal) {
      if (host_.Passes(refusal) && host_.open()) queues_.ConsumeShare(filter);
    });
  }
}

void Subscriber::Advance() {
  if (!host_.open() || host_.channel().waiting() || !host_.clients().serving()) return;
  copier_.Advance();
  if (is_busy() && !copier_.is_quick()) Answer();
}

void Subscriber::Answer() {
  const std::unique_ptr<Request> request = std::move(request_);
  for (size_t i = 0; i < request->filters.size(); ++i) {
    const auto wish = request->wishes.find(request->filters[i]);
    if (wish != request->wishes.end() && IsFailure(wish->second.refusal))
      request->reasons[i] = wish->second.refusal;
  }
  AppendSubscribeAnswer(host_.out(), host_.version(), request->answer, request->id,
                        request->reasons);
  outflow_.SetPaused(false);
}

}  // namespace quorate::mqtt
