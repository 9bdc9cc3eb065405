#pragma once

#include <vector>

#include "base/fifo.h"
#include "broker/cluster/command_stream.h"
#include "broker/cluster/context.h"
#include "broker/cluster/gateway.h"

namespace quorate::cluster {

// One stream's commands to the catalog. The loop's own copy of the catalog gives their results,
// which are held back until every serving node has applied them.
class CatalogClient {
 public:
  CatalogClient(Context& context, const Leaders& leaders);

  void Change(proto::TopologyCommand command, Gateway::ResultCallback done);
  void Await(Task done);
  // Call it when the catalog or what is settled has changed.
  void Advance();

  CommandStream& stream() { return stream_; }

 private:
  struct Request {
    proto::TopologyCommand command;
    Gateway::ResultCallback done;
  };
  struct Waiter {
    Index index;
    Task done;
  };

  void TakeAnswer();
  void SendBatch();

  Context& context_;
  CommandStream stream_;
  Fifo<Request> waiting_;
  std::vector<Gateway::ResultCallback> sent_;
  Fifo<Waiter> unsettled_;
  Deferred advance_;
};

}  // namespace quorate::cluster
