#include "broker/cluster/client/topology_admin.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/catalog/arguments/arguments.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology.h"
#include "broker/queue/shard/queue.h"

namespace quorate::cluster {
namespace {

using catalog::AdminResult;
using catalog::CleanName;
using catalog::Queue;
using catalog::Resource;
using proto::ShardReply;

std::string NewQueueName(Gateway& gateway) {
  std::string random;
  PutFixed(random, gateway.Random());
  PutFixed(random, gateway.Random());
  return "amq.gen-" + absl::WebSafeBase64Escape(random);
}

AdminResult ResultOf(const proto::TopologyResult& result) {
  if (result.code() == 0) return {.changed = result.changed(), .created = result.created()};
  return {.error = catalog::RefusalIn(result), .outdated = result.outdated()};
}

proto::ShardCommand::SeenContents ContentsOf(const catalog::SeenQueue& seen) {
  proto::ShardCommand::SeenContents contents;
  contents.set_arrivals(seen.arrivals);
  contents.set_waiting(seen.waiting);
  return contents;
}

AdminResult HasUnseenMessages(std::string_view queue) {
  return {.error = PreconditionFailed(Text(queue, " has got other messages meanwhile")),
          .outdated = true};
}

Gateway::ResultCallback Translate(TopologyAdmin::Callback done) {
  return [done = std::move(done)](const proto::TopologyResult& result) mutable {
    done(ResultOf(result));
  };
}

Task Later(AdminResult result, TopologyAdmin::Callback done) {
  return [result = std::move(result), done = std::move(done)]() mutable { done(result); };
}

proto::ShardCommand DeleteCommand(const catalog::DeleteConditions& conditions = {}) {
  proto::ShardCommand command;
  command.mutable_delete_queue()->set_if_unused(conditions.if_unused);
  command.mutable_delete_queue()->set_if_empty(conditions.if_empty);
  command.mutable_delete_queue()->set_counts_held(conditions.counts_held);
  if (conditions.seen)
    *command.mutable_delete_queue()->mutable_seen() = ContentsOf(*conditions.seen);
  return command;
}

}  // namespace

bool TopologyAdmin::IsLockedFor(const Queue* queue, uint64_t connection) const {
  return queue != nullptr && queue->owner() && *queue->owner() != OwnerFor(connection);
}

std::variant<const Queue*, Error> TopologyAdmin::FindQueue(std::string_view vhost,
                                                           std::string_view name,
                                                           uint64_t connection) const {
  const Queue* queue = gateway_.topology().FindQueue(vhost, name);
  if (queue == nullptr) return catalog::NotFound(Resource::OfQueue(vhost, name));
  if (IsLockedFor(queue, connection)) return catalog::Locked(Resource::OfQueue(vhost, name));
  return queue;
}

void TopologyAdmin::DeclareQueue(std::string vhost, catalog::QueueDeclaration declaration,
                                 uint64_t connection, Callback done) {
  std::string name = CleanName(declaration.name);
  if (declaration.passive) {
    Inspect(std::move(vhost), std::move(name), connection, std::move(done));
    return;
  }
  if (catalog::IsReserved(name) && !declaration.is_brokers_own) {
    Answer({catalog::ReservedName(Resource::OfQueue(vhost, name))}, std::move(done));
    return;
  }
  proto::QueueDefinition definition;
  definition.set_vhost(std::move(vhost));
  definition.set_name(name.empty() ? NewQueueName(gateway_) : std::move(name));
  definition.set_auto_delete(declaration.auto_delete);
  if (gateway_.version() >= catalog::kSlicedVersion) definition.set_declared_by(declaration.user);
  definition.set_arguments(std::move(declaration.arguments));
  if (declaration.exclusive && connection != 0) {
    // It ends with its connection, so it is transient whatever the client says.
    *definition.mutable_owner() = catalog::ToProto(OwnerFor(connection));
    done = TrackExclusive(connection, std::move(done));
  } else {
    definition.set_durable(declaration.durable);
  }
  Declare(std::move(definition), std::move(done));
}

TopologyAdmin::Callback TopologyAdmin::TrackExclusive(uint64_t connection, Callback done) {
  // The declarations of a sender that has ended will never finish.
  if (std::exchange(declaring_sender_, gateway_.sender()) != gateway_.sender()) declaring_.clear();
  ++declaring_[connection].count;
  return [this, connection, done = std::move(done)](const AdminResult& result) mutable {
    std::vector<Task> releases;
    if (Declaring& declaring = declaring_[connection]; --declaring.count == 0) {
      releases = std::move(declaring.releases);
      declaring_.erase(connection);
    }
    done(result);
    for (Task& release : releases) release();
  };
}

void TopologyAdmin::Inspect(std::string vhost, std::string name, uint64_t connection,
                            Callback done) {
  const auto found = FindQueue(vhost, name, connection);
  if (const auto* error = std::get_if<Error>(&found)) {
    Answer({*error}, std::move(done));
    return;
  }
  Redeclare(*std::get<const Queue*>(found), std::nullopt, std::move(done),
            [this, vhost = std::move(vhost), name = std::move(name), connection](Callback then) {
              Inspect(vhost, name, connection, std::move(then));
            });
}

void TopologyAdmin::Declare(proto::QueueDefinition definition, Callback done) {
  const Queue* queue = gateway_.topology().FindQueue(definition.vhost(), definition.name());
  catalog::AddDefaultQueueType(gateway_.topology().FindVhost(definition.vhost()), queue,
                               definition);
  if (queue == nullptr) {
    Create(std::move(definition), std::move(done));
    return;
  }
  Refusal refusal = catalog::CheckEquivalent(definition, *queue);
  Redeclare(*queue, std::move(refusal), std::move(done),
            [this, definition = std::move(definition)](Callback then) {
              Declare(definition, std::move(then));
            });
}

void TopologyAdmin::Redeclare(const Queue& queue, Refusal refusal, Callback done,
                              absl::AnyInvocable<void(Callback)> retry) {
  proto::ShardCommand command;
  command.mutable_inspect_queue()->set_renew(!refusal);
  gateway_.Call(
      queue.ref, std::move(command),
      [this, ref = queue.ref, result = AdminResult{std::move(refusal), queue.name},
       done = std::move(done), retry = std::move(retry)](const ShardReply& reply) mutable {
        if (reply.status() == ShardReply::NO_SUCH_QUEUE) {
          FinishRemoval(ref, [done = std::move(done), retry = std::move(retry)]() mutable {
            retry(std::move(done));
          });
          return;
        }
        result.messages = reply.messages();
        result.consumers = reply.consumers();
        Answer(std::move(result), std::move(done));
      });
}

void TopologyAdmin::Create(proto::QueueDefinition definition, Callback done) {
  Refusal refusal = catalog::CheckArgumentsSize(
      Resource::OfQueue(definition.vhost(), definition.name()), definition.arguments());
  if (!refusal) refusal = catalog::ReadQueueSettings(definition).refusal;
  // An older replica of the shard would make an ordinary queue of it.
  if (!refusal && gateway_.version() < catalog::kStreamsVersion &&
      catalog::DeclaresStream(definition)) {
    refusal = PreconditionFailed(
        "a stream needs every node to run this release; finish the upgrade first");
  }
  if (refusal) {
    Answer({std::move(refusal)}, std::move(done));
    return;
  }
  proto::TopologyCommand command;
  *command.mutable_declare_queue() = definition;
  DeclareWithPolicies(std::move(command),
                      [this, definition = std::move(definition),
                       done = std::move(done)](const proto::TopologyResult& result) mutable {
                        if (result.code() != 0) {
                          done(ResultOf(result));
                        } else if (result.changed()) {
                          done({.queue = definition.name(), .changed = true, .created = true});
                        } else {
                          // Another declaration won the name, which makes this one a redeclaration.
                          Declare(std::move(definition), std::move(done));
                        }
                      });
}

void TopologyAdmin::DeclareRegistry(std::string vhost, Callback done) {
  proto::TopologyCommand command;
  command.mutable_declare_queue()->set_vhost(std::move(vhost));
  command.mutable_declare_queue()->set_durable(true);
  command.mutable_declare_queue()->set_is_registry(true);
  DeclareWithPolicies(std::move(command), Translate(std::move(done)));
}

void TopologyAdmin::DeclareWithPolicies(proto::TopologyCommand declaration,
                                        Gateway::ResultCallback done) {
  chooser_.Choose(std::move(declaration), [this, done = std::move(done)](
                                              proto::TopologyCommand chosen) mutable {
    Gateway::ResultCallback then = [this, chosen, done = std::move(done)](
                                       const proto::TopologyResult& result) mutable {
      result.outdated() ? DeclareWithPolicies(std::move(chosen), std::move(done)) : done(result);
    };
    if (chosen.has_declare_queue() ||
        chosen.declare_exchange().type() == catalog::kDelayedExchangeType) {
      Install(std::move(chosen), std::move(then));
    } else {
      gateway_.ChangeTopology(std::move(chosen), std::move(then));
    }
  });
}

void TopologyAdmin::Install(proto::TopologyCommand declaration, Gateway::ResultCallback done) {
  const proto::ExchangeDefinition& exchange = declaration.declare_exchange();
  const bool is_queue = declaration.has_declare_queue();
  const catalog::Topology& topology = gateway_.topology();
  const uint32_t replicas =
      !is_queue || declaration.declare_queue().durable() ? topology.ReplicasOf(declaration) : 0;
  proto::QueueConfig config =
      is_queue ? queue::ForVersion(topology.ConfigOf(declaration), gateway_.version())
               : catalog::DelayedQueueConfig(exchange.vhost(), exchange.name());
  gateway_.CreateQueue(
      std::move(config), replicas,
      [this, declaration = std::move(declaration), done = std::move(done)](QueueRef made) mutable {
        // Should the shard have made none, the id is zero and the catalog refuses it.
        *(declaration.has_declare_queue()
              ? declaration.mutable_declare_queue()->mutable_address()
              : declaration.mutable_declare_exchange()->mutable_delayed_queue()) =
            catalog::ToProto(made);
        gateway_.ChangeTopology(
            std::move(declaration),
            [this, made, done = std::move(done)](const proto::TopologyResult& result) mutable {
              if (!result.changed()) gateway_.Call(made, DeleteCommand(), nullptr);
              done(result);
            });
      });
}

void TopologyAdmin::PurgeQueue(std::string_view vhost, std::string_view name, uint64_t connection,
                               Callback done, const std::optional<catalog::SeenQueue>& seen) {
  const auto found = FindQueue(vhost, name, connection);
  if (const auto* error = std::get_if<Error>(&found)) {
    Answer({*error}, std::move(done));
    return;
  }
  const QueueRef ref = std::get<const Queue*>(found)->ref;
  std::string subject = Resource::OfQueue(vhost, name).ToText();
  if (std::get<const Queue*>(found)->is_stream()) {
    Answer({catalog::NotForStreams("queue.purge", Resource::OfQueue(vhost, name))},
           std::move(done));
    return;
  }
  if (seen && seen->ref != std::get<const Queue*>(found)->origin()) {
    Answer(HasUnseenMessages(subject), std::move(done));
    return;
  }
  proto::ShardCommand command;
  command.mutable_purge_queue();
  if (seen) *command.mutable_purge_queue()->mutable_seen() = ContentsOf(*seen);
  gateway_.Call(ref, std::move(command),
                [this, ref, subject = std::move(subject),
                 gone = catalog::NotFound(Resource::OfQueue(vhost, name)),
                 done = std::move(done)](const ShardReply& reply) mutable {
                  if (reply.status() == ShardReply::NO_SUCH_QUEUE) {
                    FinishRemoval(ref, Later({std::move(gone)}, std::move(done)));
                  } else if (reply.status() == ShardReply::OUTDATED) {
                    done(HasUnseenMessages(subject));
                  } else {
                    done({.messages = reply.messages()});
                  }
                });
}

void TopologyAdmin::DeleteQueue(std::string_view vhost, std::string_view name,
                                const catalog::DeleteConditions& conditions, uint64_t connection,
                                Callback done, const std::string& actor) {
  const Queue* queue = gateway_.topology().FindQueue(vhost, CleanName(name));
  if (queue == nullptr || queue->origin() != conditions.left_behind.value_or(queue->origin())) {
    Answer({}, std::move(done));
    return;
  }
  const Resource resource = Resource::OfQueue(vhost, queue->name);
  if (!conditions.left_behind && IsLockedFor(queue, connection)) {
    Answer({catalog::Locked(resource)}, std::move(done));
    return;
  }
  if (conditions.seen && conditions.seen->ref != queue->origin()) {
    Answer(HasUnseenMessages(resource.ToText()), std::move(done));
    return;
  }
  gateway_.Call(
      queue->ref, DeleteCommand(conditions),
      [this, actor, ref = queue->ref, subject = resource.ToText(),
       done = std::move(done)](const ShardReply& reply) mutable {
        if (const GroupId shard = gateway_.Locate(ref).shard;
            !IsLocalShard(shard) && gateway_.HasEnded(shard)) {
          done({PreconditionFailed(subject + " has been rebuilt meanwhile; try again")});
        } else if (reply.status() == ShardReply::IN_USE) {
          done({PreconditionFailed(subject + " in use")});
        } else if (reply.status() == ShardReply::NOT_EMPTY) {
          done({PreconditionFailed(subject + " not empty")});
        } else if (reply.status() == ShardReply::OUTDATED) {
          done(HasUnseenMessages(subject));
        } else {
          FinishRemoval(
              ref, Later({.messages = reply.messages(), .changed = true}, std::move(done)), actor);
        }
      });
}

void TopologyAdmin::FinishRemoval(QueueRef queue, Task done, const std::string& actor) {
  proto::TopologyCommand command;
  *command.mutable_remove_queue() = catalog::ToProto(gateway_.Locate(queue));
  command.set_actor(actor);
  Change(std::move(command), [done = std::move(done)](const AdminResult& /*result*/) mutable {
    if (done) done();
  });
}

void TopologyAdmin::ReleaseConnection(uint64_t connection, Task done) {
  const auto declaring = declaring_.find(connection);
  if (declaring != declaring_.end() && declaring_sender_ == gateway_.sender()) {
    declaring->second.releases.emplace_back([this, connection, done = std::move(done)]() mutable {
      ReleaseConnection(connection, std::move(done));
    });
    return;
  }
  const std::vector<QueueRef> queues = gateway_.topology().QueuesOf(OwnerFor(connection));
  if (queues.empty()) {
    if (done) gateway_.loop().Post(std::move(done));
    return;
  }
  struct Progress {
    size_t remaining;
    Task done;
  };
  const auto progress = std::make_shared<Progress>(Progress{queues.size(), std::move(done)});
  for (const QueueRef queue : queues) {
    gateway_.Call(queue, DeleteCommand(), [this, queue, progress](const ShardReply& /*reply*/) {
      FinishRemoval(queue, [progress] {
        if (--progress->remaining == 0 && progress->done) progress->done();
      });
    });
  }
}

void TopologyAdmin::DeclareExchange(proto::ExchangeDefinition definition, bool passive,
                                    Callback done, const std::string& actor) {
  definition.set_name(CleanName(definition.name()));
  definition.clear_delayed_queue();
  const bool exists =
      gateway_.topology().FindExchange(definition.vhost(), definition.name()) != nullptr;
  if (passive) {
    AdminResult result;
    if (definition.name().empty()) {
      result.error = catalog::DefaultExchangeRefused();
    } else if (!exists) {
      result.error = catalog::NotFound(Resource::OfExchange(definition.vhost(), definition.name()));
    }
    Answer(std::move(result), std::move(done));
    return;
  }
  const Resource resource = Resource::OfExchange(definition.vhost(), definition.name());
  if (Refusal refusal = catalog::CheckArgumentsSize(resource, definition.arguments());
      refusal && !exists) {
    Answer({std::move(refusal)}, std::move(done));
    return;
  }
  proto::TopologyCommand command;
  *command.mutable_declare_exchange() = definition;
  command.set_actor(actor);
  if (exists || definition.type() != catalog::kDelayedExchangeType ||
      catalog::ReadExchangeSettings(definition).refusal) {
    Change(std::move(command), std::move(done));
    return;
  }
  DeclareWithPolicies(std::move(command), Translate(std::move(done)));
}

void TopologyAdmin::DeleteExchange(std::string_view vhost, std::string_view name, bool if_unused,
                                   Callback done, const std::string& actor) {
  proto::TopologyCommand command;
  command.mutable_delete_exchange()->set_vhost(std::string(vhost));
  command.mutable_delete_exchange()->set_name(CleanName(name));
  command.mutable_delete_exchange()->set_if_unused(if_unused);
  command.set_actor(actor);
  Change(std::move(command), std::move(done));
}

void TopologyAdmin::Bind(proto::BindingDefinition binding, uint64_t connection, Callback done,
                         const std::string& actor) {
  ChangeBinding(std::move(binding), /*bind=*/true, connection, std::move(done), actor);
}

void TopologyAdmin::Unbind(proto::BindingDefinition binding, uint64_t connection, Callback done,
                           const std::string& actor) {
  ChangeBinding(std::move(binding), /*bind=*/false, connection, std::move(done), actor);
}

void TopologyAdmin::ChangeBinding(proto::BindingDefinition binding, bool bind, uint64_t connection,
                                  Callback done, const std::string& actor) {
  binding.set_source(CleanName(binding.source()));
  binding.set_destination(CleanName(binding.destination()));
  const Resource source = Resource::OfExchange(binding.vhost(), binding.source());
  if (Refusal refusal = catalog::CheckArgumentsSize(source, binding.arguments()); refusal && bind) {
    Answer({std::move(refusal)}, std::move(done));
    return;
  }
  proto::TopologyCommand command;
  *(bind ? command.mutable_bind() : command.mutable_unbind()) = binding;
  command.set_actor(actor);
  const catalog::Topology& topology = gateway_.topology();
  // Anyone may remove a binding that does not exist.
  if (!binding.to_exchange() &&
      IsLockedFor(topology.FindQueue(binding.vhost(), binding.destination()), connection) &&
      (bind || topology.Preview(command).changed())) {
    Answer({catalog::Locked(Resource::OfQueue(binding.vhost(), binding.destination()))},
           std::move(done));
    return;
  }
  Change(std::move(command), std::move(done));
}

void TopologyAdmin::Change(proto::TopologyCommand command, Callback done) {
  if (command.has_put_policy() || command.has_delete_policy()) {
    const auto& policy = command.has_put_policy() ? command.put_policy() : command.delete_policy();
    done = [this, vhost = policy.vhost(),
            done = std::move(done)](const AdminResult& result) mutable {
      if (result.error) return done(result);
      gateway_.AwaitPolicies(std::move(vhost), Later(result, std::move(done)));
    };
  }
  const proto::TopologyResult preview = gateway_.topology().Preview(command);
  if (!preview.changed()) {
    Answer(ResultOf(preview), std::move(done));
  } else if (command.has_declare_exchange()) {
    DeclareWithPolicies(std::move(command), Translate(std::move(done)));
  } else {
    gateway_.ChangeTopology(std::move(command), Translate(std::move(done)));
  }
}

void TopologyAdmin::Answer(AdminResult result, Callback done) {
  gateway_.AwaitTopology(Later(std::move(result), std::move(done)));
}

}  // namespace quorate::cluster
