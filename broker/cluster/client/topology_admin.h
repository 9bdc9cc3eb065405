#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/error.h"
#include "base/ids.h"
#include "base/loop.h"
#include "broker/catalog/model/entities.h"
#include "broker/catalog/model/requests.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/policy_chooser.h"
#include "proto/topology.pb.h"

namespace quorate::cluster {

// Declares, deletes and binds, in as many steps as that takes in the shards and the catalog.
//
// There is one for each loop, and it outlives the gateway's pending callbacks or is destroyed with
// them. A request runs to its end even if its caller has gone, so `done` must be safe to call then.
// `done` never runs inside the call that gave it, and not at all if the sender ends first.
//
// A `connection` is a number that the loop gives to no other; zero stands for a caller that can own
// no queue. An `actor` is the user, for events. Arguments are the fields of a valid AMQP table,
// without its length.
class TopologyAdmin {
 public:
  using AdminResult = catalog::AdminResult;
  using Callback = absl::AnyInvocable<void(const AdminResult&)>;

  explicit TopologyAdmin(Gateway& gateway) : gateway_(gateway) {}

  // For a consume or a get. The error is kNotFound or kLocked. The pointer lasts until the loop's
  // current task ends.
  std::variant<const catalog::Queue*, Error> FindQueue(std::string_view vhost,
                                                       std::string_view name,
                                                       uint64_t connection) const;

  void DeclareQueue(std::string vhost, catalog::QueueDeclaration declaration, uint64_t connection,
                    Callback done);
  void PurgeQueue(std::string_view vhost, std::string_view name, uint64_t connection, Callback done,
                  const std::optional<catalog::SeenQueue>& seen = std::nullopt);
  void DeleteQueue(std::string_view vhost, std::string_view name,
                   const catalog::DeleteConditions& conditions, uint64_t connection, Callback done,
                   const std::string& actor = {});
  // Unless the virtual host has one.
  void DeclareRegistry(std::string vhost, Callback done);
  // Removes from the catalog a queue that its shard has deleted: after a reply with `queue_deleted`
  // or NO_SUCH_QUEUE. `done` may be null.
  void FinishRemoval(QueueRef queue, Task done, const std::string& actor = {});
  // Deletes a closing connection's exclusive queues, including those still being declared. Call it
  // for every connection, however it ends, unless the sender has ended. `done` may be null.
  void ReleaseConnection(uint64_t connection, Task done);

  // The definition's `delayed_queue` is filled in here.
  void DeclareExchange(proto::ExchangeDefinition definition, bool passive, Callback done,
                       const std::string& actor = {});
  void DeleteExchange(std::string_view vhost, std::string_view name, bool if_unused, Callback done,
                      const std::string& actor = {});

  void Bind(proto::BindingDefinition binding, uint64_t connection, Callback done,
            const std::string& actor = {});
  void Unbind(proto::BindingDefinition binding, uint64_t connection, Callback done,
              const std::string& actor = {});

  // For the commands about virtual hosts, users, rights, limits, policies and parameters. Writes an
  // entry only if the command changes something. The error is kNotFound if the command refers to a
  // user or a virtual host that does not exist, and otherwise says that it is invalid.
  void Change(proto::TopologyCommand command, Callback done);

 private:
  // A connection's declarations of exclusive queues that have not ended yet.
  struct Declaring {
    int count = 0;
    // Calls to ReleaseConnection() that wait for them.
    std::vector<Task> releases;
  };

  catalog::Owner OwnerFor(uint64_t connection) const { return {gateway_.sender(), connection}; }
  bool IsLockedFor(const catalog::Queue* queue, uint64_t connection) const;
  Callback TrackExclusive(uint64_t connection, Callback done);

  void Inspect(std::string vhost, std::string name, uint64_t connection, Callback done);
  void Declare(proto::QueueDefinition definition, Callback done);
  void Create(proto::QueueDefinition definition, Callback done);
  // Answers with the queue's counts, or with `refusal`. But a queue that its shard has deleted is
  // in nobody's way: it is removed, and `retry` takes over.
  void Redeclare(const catalog::Queue& queue, Refusal refusal, Callback done,
                 absl::AnyInvocable<void(Callback)> retry);
  // Makes a queue in a shard and offers it to the catalog, in the declaration of a queue or of a
  // delayed exchange. Deletes it again if the catalog does not take it.
  void Install(proto::TopologyCommand declaration, Gateway::ResultCallback done);
  // Chooses the policies of a declaration and has it made, as often as those change meanwhile.
  void DeclareWithPolicies(proto::TopologyCommand declaration, Gateway::ResultCallback done);
  void ChangeBinding(proto::BindingDefinition binding, bool bind, uint64_t connection,
                     Callback done, const std::string& actor);

  // Answers once every node has the topology on which the answer rests.
  void Answer(AdminResult result, Callback done);

  Gateway& gateway_;
  PolicyChooser chooser_{gateway_};
  // By connection, for `declaring_sender_`.
  absl::flat_hash_map<uint64_t, Declaring> declaring_;
  SenderId declaring_sender_;
};

}  // namespace quorate::cluster
