#include "broker/session/session.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/routing/envelope.h"
#include "broker/session/channel.h"
#include "broker/session/connection.h"
#include "broker/session/journal.h"

namespace quorate::session {

using catalog::Resource;

Session::Session(LoopClients& clients, Principal principal, std::string vhost,
                 Connection* connection)
    : clients_(clients),
      connection_(connection),
      rights_(std::move(principal), std::move(vhost)),
      ticked_at_(clients.loop().Now()) {
  CheckRights();
  if (connection == nullptr) return;
  ++tally().connections_opened;
  counted_.emplace(tally().connections, 1);
}

Session::~Session() { CHECK(channels_.empty()); }

VhostTally& Session::tally() {
  if (tally_ == nullptr) tally_ = clients_.tallies().ForVhost(vhost());
  return *tally_;
}

Sluice& Session::sluice() {
  return sluice_.Get(clients_, usage_, [this] {
    if (connection_ != nullptr) connection_->RequestTurn();
  });
}

void Session::UpdateSluice() {
  if (NeedsSluice()) sluice().Update();
}

void Session::OnApplied() {
  if (NeedsSluice()) sluice().OnApplied();
}

uint64_t Session::owner() const { return connection_ != nullptr ? connection_->number() : 0; }

bool Session::IsFleeting(std::string_view queue) const {
  const catalog::Queue* found = clients_.topology().FindQueue(vhost(), queue);
  return found != nullptr && (found->owner() || found->auto_delete());
}

Session::Callback Session::Noted(std::string_view action, std::string_view name, bool is_fleeting,
                                 Callback done, std::string detail) const {
  if (connection_ == nullptr) return done;
  proto::Act act;
  act.set_user(user());
  act.set_from(connection_->info().link.peer.ToText());
  act.set_via(std::string(connection_->protocol()));
  act.set_action(std::string(action));
  act.set_vhost(vhost());
  act.set_name(std::string(name));
  act.set_detail(std::move(detail));
  const bool takes_messages = action == "queue.purge" || action == "queue.delete";
  return [&journal = clients_.journal(), act = std::move(act), is_fleeting, takes_messages,
          done = std::move(done)](const catalog::AdminResult& result) mutable {
    if (!result.queue.empty()) act.set_name(result.queue);
    if (takes_messages) act.set_detail(Text(result.messages, " messages"));
    const bool has_taken = takes_messages && result.messages > 0;
    act.set_is_routine(!has_taken);
    act.set_outcome(result.error ? "refused" : "done");
    if (result.error) {
      act.set_detail(result.error->text);
      journal.Note(std::move(act), Journal::Weight::kAttempt);
    } else if (result.changed || has_taken) {
      journal.Note(std::move(act),
                   is_fleeting ? Journal::Weight::kFleeting : Journal::Weight::kChange);
    } else if (act.action() == "queue.purge") {
      journal.Note(std::move(act), Journal::Weight::kAttempt);
    }
    done(result);
  };
}

Session::Callback Session::Noted(std::string_view action, const proto::BindingDefinition& binding,
                                 Callback done) const {
  return Noted(action, binding.destination(),
               !binding.to_exchange() && IsFleeting(binding.destination()), std::move(done),
               Text("source=", binding.source(), " routing_key=", binding.routing_key()));
}

std::variant<bool, Error> Session::PermitDeclaration(const Resource& resource, bool passive,
                                                     absl::FunctionRef<Refusal()> check_creation,
                                                     bool exists) const {
  if (passive) {
    // It needs no right to its subject, only one to the virtual host.
    if (rights_.MayEnter()) return true;
    return *rights_.CheckConfigure(resource);
  }
  Refusal to_create = check_creation();
  if (!to_create) return false;
  // RabbitMQ asks for the rights to a dead-letter or an alternate exchange only of the application
  // that creates the queue or exchange. For any other the declaration becomes passive, so that it
  // can create nothing even if a deletion overtakes it.
  if (exists && connection_ != nullptr && !rights_.CheckConfigure(resource)) return true;
  return *std::move(to_create);
}

void Session::DeclareQueue(catalog::QueueDeclaration declaration, Callback done) {
  const std::string& name = declaration.name;
  if (!declaration.passive)
    done = Noted("queue.declare", name, declaration.exclusive || declaration.auto_delete,
                 std::move(done));
  const auto passive = PermitDeclaration(
      Resource::OfQueue(vhost(), name), declaration.passive,
      [&] { return rights_.CheckDeclareQueue(name, fields::TableView(declaration.arguments)); },
      clients_.topology().FindQueue(vhost(), name) != nullptr);
  if (const auto* error = std::get_if<Error>(&passive)) return done({*error});
  if (connection_ != nullptr && !declaration.passive) ++tally().queues_declared;
  declaration.passive = std::get<bool>(passive);
  declaration.user = rights_.principal().name();
  clients_.admin().DeclareQueue(vhost(), std::move(declaration), owner(), std::move(done));
}

void Session::PurgeQueue(std::string_view name, const std::optional<catalog::SeenQueue>& seen,
                         Callback done) {
  done = Noted("queue.purge", name, /*is_fleeting=*/false, std::move(done));
  if (const Refusal refusal = rights_.CheckRead(Resource::OfQueue(vhost(), name))) {
    return done({refusal});
  }
  clients_.admin().PurgeQueue(vhost(), name, owner(), std::move(done), seen);
}

void Session::DeleteQueue(std::string_view name, const catalog::DeleteConditions& conditions,
                          Callback done) {
  done = Noted("queue.delete", name, IsFleeting(name), std::move(done));
  if (const Refusal refusal = rights_.CheckConfigure(Resource::OfQueue(vhost(), name))) {
    return done({refusal});
  }
  clients_.admin().DeleteQueue(vhost(), name, conditions, owner(), std::move(done), user());
}

void Session::SetQueueExpiry(std::string_view name, Duration expires, Callback done) {
  if (const Refusal refusal = rights_.CheckRead(Resource::OfQueue(vhost(), name)))
    return done({refusal});
  proto::TopologyCommand command;
  command.mutable_set_queue_expiry()->set_vhost(vhost());
  command.mutable_set_queue_expiry()->set_name(std::string(name));
  command.mutable_set_queue_expiry()->set_expires_ms(expires.count());
  clients_.admin().Change(std::move(command), std::move(done));
}

void Session::DeclareExchange(proto::ExchangeDefinition definition, bool passive, Callback done) {
  definition.set_vhost(vhost());
  const std::string& name = definition.name();
  if (!passive) done = Noted("exchange.declare", name, definition.auto_delete(), std::move(done));
  const auto only_asks = PermitDeclaration(
      Resource::OfExchange(vhost(), name), passive,
      [&] { return rights_.CheckDeclareExchange(name, fields::TableView(definition.arguments())); },
      clients_.topology().FindExchange(vhost(), name) != nullptr);
  if (const auto* error = std::get_if<Error>(&only_asks)) return done({*error});
  clients_.admin().DeclareExchange(std::move(definition), std::get<bool>(only_asks),
                                   std::move(done), user());
}

void Session::DeleteExchange(std::string_view name, bool if_unused, Callback done) {
  done = Noted("exchange.delete", name, /*is_fleeting=*/false, std::move(done));
  if (const Refusal refusal = rights_.CheckConfigure(Resource::OfExchange(vhost(), name))) {
    return done({refusal});
  }
  clients_.admin().DeleteExchange(vhost(), name, if_unused, std::move(done), user());
}

void Session::Bind(proto::BindingDefinition binding, Callback done) {
  done = Noted("binding.declare", binding, std::move(done));
  if (const Refusal refusal = rights_.CheckListening(binding)) return done({refusal});
  binding.set_vhost(vhost());
  if (const Refusal refusal = rights_.CheckBinding(binding)) return done({refusal});
  clients_.admin().Bind(std::move(binding), owner(), std::move(done), user());
}

void Session::Unbind(proto::BindingDefinition binding, Callback done) {
  done = Noted("binding.delete", binding, std::move(done));
  binding.set_vhost(vhost());
  if (const Refusal refusal = rights_.CheckBinding(binding)) return done({refusal});
  clients_.admin().Unbind(std::move(binding), owner(), std::move(done), user());
}

Session::FoundQueue Session::FindQueue(std::string_view name) const {
  return clients_.admin().FindQueue(vhost(), name, owner());
}

bool Session::IsReplyQueue(std::string_view name) {
  return name == routing::kReplyQueue || routing::ReplyAddressIn(name).has_value();
}

void Session::FindReplyQueue(std::string_view name, Callback done) {
  auto answer = [queue = std::string(name), done = std::move(done),
                 missing =
                     catalog::NotFound(Resource::OfQueue(vhost(), name))](bool found) mutable {
    found ? done({.queue = queue, .consumers = 1}) : done({missing});
  };
  const std::optional<std::string_view> address = routing::ReplyAddressIn(name);
  address ? clients_.gateway().FindReplyConsumer(*address, std::move(answer)) : answer(true);
}

Refusal Session::CheckReplay(std::string_view queue) {
  if (Refusal refusal = rights_.CheckRead(Resource::OfQueue(vhost(), queue))) return refusal;
  return rights_.CheckPublish("");
}

void Session::Replay(QueueRef queue, std::span<const MessagePlace> messages, const Fate& fate,
                     absl::AnyInvocable<void(const Replayed&)> done) {
  proto::ShardCommand command;
  proto::ShardCommand::Replay& replay = *command.mutable_replay();
  replay.set_virtual_host(vhost());
  replay.set_destination(fate.destination);
  replay.set_drops(fate.drops);
  for (const auto& [lane, id] : messages) {
    replay.add_messages(lane);
    replay.add_messages(id);
  }
  clients_.gateway().Call(queue, std::move(command),
                          [done = std::move(done)](const proto::ShardReply& reply) mutable {
                            done({reply.messages(), reply.status() == proto::ShardReply::TOO_DEEP});
                          });
}

void Session::AddChannel(uint16_t number, Channel& channel) {
  CHECK(channels_.emplace(number, &channel).second);
}

void Session::Tick(bool serving, bool is_heard, Duration rested) {
  const Instant now = clients_.loop().Now();
  const Duration passed = now - std::exchange(ticked_at_, now) - rested;
  // A tick that comes late shows that the process stood still.
  const Duration stalled = std::max(passed - (2 * LoopClients::kTick), Duration(0));
  unheard_ += serving && is_heard ? stalled : passed;
  unwritten_.Shrink();
  for (const auto& [number, channel] : channels_) channel->Tick(now);
  if (!serving) return;
  for (const auto& [number, channel] : channels_) channel->consumers().CheckDeadlines(HeardTime());
}

bool Session::AwaitsSettlement() const {
  return std::ranges::any_of(
      channels_, [](const auto& entry) { return entry.second->consumers().await_settlement(); });
}

void Session::Renew(std::shared_ptr<const auth::Grants> grants) {
  rights_.Renew(std::move(grants));
  CheckRights();
}

void Session::CheckRights() {
  const catalog::Vhost* host = clients_.topology().FindVhost(vhost());
  is_traced_ = host != nullptr && host->tracing;
  for (const auto& [number, channel] : channels_) channel->consumers().CheckRights();
}

Refusal Session::CheckRoomToGrow() const {
  return connection_ != nullptr ? connection_->memory().CheckRoomToGrow() : std::nullopt;
}

bool Session::ConsumesFrom(const absl::btree_set<QueueRef>& queues) const {
  return std::ranges::any_of(
      channels_, [&](const auto& entry) { return entry.second->consumers().ReadFrom(queues); });
}

void Session::DescribeChannels(proto::ConnectionReport& report, bool in_detail) const {
  report.set_channel_count(channels_.size());
  if (!in_detail) return;
  for (const auto& [number, channel] : channels_) channel->Describe(*report.add_channels());
}

}  // namespace quorate::session
