#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/ids.h"
#include "base/state_record.h"
#include "broker/catalog/entities.h"
#include "broker/routing/envelope.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

class TopologyState;

// Working memory for routing. Reuse one, and routing allocates nothing.
class RouteScratch {
 public:
  RouteScratch();
  ~RouteScratch();

 private:
  friend class Topology;
  class Walk;
  std::unique_ptr<Walk> walk_;
};

// The virtual hosts with their exchanges, queues and bindings, and the routing that follows.
//
// The same commands give the same state and results on every replica. Pointers that it returns
// last until the next change. Not thread-safe: each loop has its own.
class Topology {
 public:
  // The key of each of its records starts with this.
  static constexpr char kKeyPrefix = 't';

  // Has the virtual host "/" and its standard exchanges, which need no records.
  Topology();
  Topology(Topology&& other) noexcept;
  Topology& operator=(Topology&& other) noexcept;
  ~Topology();

  // Any command is safe: a bad one is refused, and changes nothing.
  proto::TopologyResult Apply(const proto::TopologyCommand& command);
  // What Apply() would return now.
  proto::TopologyResult Preview(const proto::TopologyCommand& command) const;
  // Forgets the queues of the incarnation's local shards.
  void RemoveLocalQueues(Incarnation incarnation);

  // The records changed since the last call or Load(), by key. They are remembered until then, so
  // a copy that is never saved should call StopTrackingChanges().
  std::vector<StateRecord> TakeChanges();
  // Lasts through Load().
  void StopTrackingChanges();
  // Every record, by key.
  std::vector<StateRecord> Records() const;
  // Replaces the state, unless the records are damaged. They may come in any order; those with
  // another prefix or no value are skipped.
  absl::Status Load(std::span<const StateRecord> records);
  // Equal for equal states, however they were reached. Takes constant time.
  uint64_t Hash() const;

  // Each Find returns null if there is none.
  bool HasVhost(std::string_view vhost) const;
  const Exchange* FindExchange(std::string_view vhost, std::string_view name) const;
  const Queue* FindQueue(std::string_view vhost, std::string_view name) const;
  // Finds hidden queues too, doomed or not.
  const Queue* FindQueue(QueueRef ref) const;
  // The exchange whose hidden queue this is.
  const Exchange* FindDelayedExchange(QueueRef hidden) const;

  // These include hidden queues. Lists are in order.
  size_t CountQueues(GroupId shard) const;
  std::vector<QueueRef> QueuesOf(GroupId shard) const;
  std::vector<QueueRef> QueuesOf(const Owner& owner) const;
  // Hidden queues whose exchange is gone. The leader of each one's shard deletes it there, and then
  // sends remove_queue.
  std::vector<QueueRef> DoomedQueues() const;

  // The queues that get a message published to `exchange`, which FindExchange() gave: in order,
  // each once, and valid until `scratch` is used again. Whether the exchange is internal is for the
  // caller to check.
  std::span<const QueueRef> Route(const Exchange& exchange, const routing::Envelope& envelope,
                                  RouteScratch& scratch) const;
  // The same for a message that has waited in `hidden`, and is delayed no further. It goes nowhere
  // if the exchange is gone.
  std::span<const QueueRef> RouteDue(QueueRef hidden, const routing::Envelope& envelope,
                                     RouteScratch& scratch) const;

 private:
  std::unique_ptr<TopologyState> state_;
};

}  // namespace quorate::catalog
