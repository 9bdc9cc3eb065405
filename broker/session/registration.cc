#include "broker/session/registration.h"

#include "base/client_log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"
#include "broker/session/clients.h"
#include "broker/session/connection.h"
#include "broker/session/registries.h"
#include "broker/session/session.h"

namespace quorate::session {

namespace {

Registration::Status StatusOf(const proto::ShardReply& reply) {
  switch (reply.status()) {
    case proto::ShardReply::OK:
      return Registration::Status::kDone;
    case proto::ShardReply::OUTDATED:
      return Registration::Status::kDisplaced;
    case proto::ShardReply::IN_USE:
      return Registration::Status::kInUse;
    case proto::ShardReply::FULL:
      return Registration::Status::kFull;
    default:
      return Registration::Status::kFailed;
  }
}

}  // namespace

class Registration::Receiver final : public cluster::Consumer {
 public:
  explicit Receiver(Registration& registration) : registration_(registration) {}

  void OnDelivery(const cluster::Delivery& /*delivery*/) override {}
  void OnCancelled() override {
    if (std::exchange(registration_.is_held_, false)) registration_.on_lost_();
  }
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}

 private:
  Registration& registration_;
};

Registration::Registration(Session& session, Task on_lost)
    : session_(session),
      on_lost_(std::move(on_lost)),
      receiver_(std::make_unique<Receiver>(*this)),
      unapplied_(session.usage().unapplied) {}

Registration::~Registration() = default;

void Registration::Claim(proto::RegistryCommand::Claim claim, Callback done) {
  LoopClients& clients = session_.clients();
  const catalog::Queue* registry = clients.topology().FindRegistry(session_.vhost());
  if (registry == nullptr) {
    return clients.registries().Declare(
        session_.vhost(), lifetime_.Guard([this, claim = std::move(claim),
                                           done = std::move(done)](const Refusal& refusal) mutable {
          if (!refusal) return Claim(std::move(claim), std::move(done));
          LogOfClient(LogLevel::kWarning, "vhost '", session_.vhost(),
                      "' cannot keep MQTT sessions: ", refusal->text);
          done(Status::kFailed, {});
        }));
  }
  registry_ = registry->ref;
  id_ = clients.gateway().AddConsumer(registry_, receiver_.get());
  claim.set_user(session_.rights().principal().name());
  TryClaim(std::move(claim), Duration(10), std::move(done));
}

void Registration::TryClaim(proto::RegistryCommand::Claim claim, Duration pause, Callback done) {
  constexpr Duration kLongestPause{160};
  claim.set_is_patient(pause <= kLongestPause);
  proto::RegistryCommand request;
  *request.mutable_claim() = claim;
  Send(std::move(request), [this, claim = std::move(claim), pause, done = std::move(done)](
                               Status status, const proto::RegistryReply& reply) mutable {
    if (status == Status::kInUse && claim.is_patient() && session_.connection()->open()) {
      return session_.clients().loop().PostAfter(
          pause, lifetime_.Guard(
                     [this, claim = std::move(claim), pause, done = std::move(done)]() mutable {
                       TryClaim(std::move(claim), 4 * pause, std::move(done));
                     }));
    }
    is_held_ = status == Status::kDone;
    if (!is_held_) session_.clients().gateway().RemoveConsumer(id_);
    done(status, reply);
  });
}

void Registration::Amend(proto::RegistryCommand::Amend amend, Callback done) {
  proto::RegistryCommand request;
  *request.mutable_amend() = std::move(amend);
  Send(std::move(request), std::move(done));
}

void Registration::Admit(proto::RegistryCommand::Admit admit, Callback done) {
  proto::RegistryCommand request;
  *request.mutable_admit() = std::move(admit);
  Send(std::move(request), std::move(done));
}

void Registration::Search(proto::RegistryCommand::Search search, Callback done) {
  LoopClients& clients = session_.clients();
  clients.registries().Search(
      registry_.shard, [&clients, registry = registry_, alive = lifetime_.Refer(lifetime_),
                        search = std::move(search), done = std::move(done)]() mutable {
        if (alive.get() == nullptr) return clients.registries().OnSearched(registry.shard);
        proto::ShardCommand command;
        *command.mutable_registry()->mutable_search() = std::move(search);
        clients.gateway().Call(registry, std::move(command),
                               [&clients, registry, alive,
                                done = std::move(done)](const proto::ShardReply& reply) mutable {
                                 clients.registries().OnSearched(registry.shard);
                                 if (alive.get() != nullptr)
                                   done(StatusOf(reply), reply.registry());
                               });
      });
}

void Registration::AwaitQueue(QueueRef queue, Task done) {
  proto::ShardCommand command;
  command.mutable_barrier();
  session_.clients().gateway().Call(
      queue, std::move(command),
      lifetime_.Guard(
          [done = std::move(done)](const proto::ShardReply& /*reply*/) mutable { done(); }));
}

void Registration::Leave(Task done) {
  if (!std::exchange(is_held_, false)) return done();
  session_.clients().gateway().RemoveConsumer(id_);
  proto::ShardCommand command;
  command.mutable_cancel()->set_consumer(id_.value());
  command.mutable_cancel()->set_release(true);
  session_.clients().gateway().Call(
      registry_, std::move(command),
      lifetime_.Guard(
          [done = std::move(done)](const proto::ShardReply& /*reply*/) mutable { done(); }));
}

// Commands count as a message's bytes do, so that a client cannot run far ahead of the shard.
void Registration::Send(proto::RegistryCommand request, Callback done) {
  constexpr size_t kCommandCost = 256;
  request.set_consumer(id_.value());
  request.set_most_bytes(MostBytes(session_.clients().options()));
  const size_t bytes = kCommandCost + request.ByteSizeLong();
  unapplied_.Add(bytes);
  proto::ShardCommand command;
  *command.mutable_registry() = std::move(request);
  session_.clients().gateway().Call(registry_, std::move(command),
                                    lifetime_.Guard([this, bytes, done = std::move(done)](
                                                        const proto::ShardReply& reply) mutable {
                                      unapplied_.Remove(bytes);
                                      session_.OnApplied();
                                      session_.connection()->RequestTurn();
                                      if (done) done(StatusOf(reply), reply.registry());
                                    }));
}

}  // namespace quorate::session
