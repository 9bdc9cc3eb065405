#pragma once

#include <vector>

#include "base/fifo.h"
#include "broker/cluster/client/batch_sender.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// One sender's commands to the catalog. The loop's own copy of the catalog gives their results,
// which are held back until every serving node has applied them.
class CatalogClient {
 public:
  CatalogClient(LoopContext& context, const Leaders& leaders);

  void Change(proto::TopologyCommand command, Gateway::ResultCallback done);
  void Await(Task done);
  void AwaitPolicies(std::string vhost, Task done);
  // Call it when the catalog or what is settled has changed.
  void Advance();

  BatchSender& batches() { return batches_; }

 private:
  struct Request {
    proto::TopologyCommand command;
    Gateway::ResultCallback done;
  };
  struct Waiter {
    Index index;
    Task done;
  };

  struct PolicyWaiter {
    std::string vhost;
    uint64_t revision = 0;
    Task done;
  };

  void TakeAnswer();
  void TakeSettledPolicies();
  void SendBatch();

  LoopContext& context_;
  BatchSender batches_;
  Fifo<Request> waiting_;
  std::vector<Request> sent_;
  std::vector<PolicyWaiter> policy_waiters_;
  Fifo<Waiter> unsettled_;
  Deferred advance_;
};

}  // namespace quorate::cluster
