#pragma once

#include <cstdint>
#include <utility>

#include "broker/amqp/method_codec.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"
#include "broker/server/bounds.h"
#include "broker/server/client.h"
#include "broker/server/message_router.h"
#include "broker/server/output.h"
#include "broker/server/protocol_errors.h"

namespace quorate::server {

// What the connections of one loop share.
struct Services {
  explicit Services(cluster::Gateway& loop_gateway) : gateway(loop_gateway), admin(loop_gateway) {}

  cluster::Gateway& gateway;
  cluster::TopologyAdmin admin;
  MessageRouter router;
};

// A connection, as its channels see it.
//
// A connection acts in turns. Events only leave notes and ask for a turn, so no callback destroys a
// channel or handles input, and all that one round of the loop produces leaves in one write.
class ChannelHost {
 public:
  ChannelHost(Services& services, Client client)
      : services_(services), client_(std::move(client)) {}
  virtual ~ChannelHost() = default;

  Services& services() { return services_; }
  const Client& client() const { return client_; }
  Output& output() { return output_; }
  Usage& usage() { return usage_; }

  template <typename Method>
  void Send(uint16_t channel, const Method& method) {
    amqp::AppendMethod(output_.buffer(), channel, method);
    RequestTurn();
  }

  virtual void RequestTurn() = 0;
  // Has the next turn call the channel's Advance().
  virtual void Wake(uint16_t channel) = 0;
  // Writes now what it can.
  virtual void Flush() = 0;
  // Closes the connection. Only the first failure counts.
  virtual void Fail(Failure failure) = 0;

 protected:
  Client& mutable_client() { return client_; }

 private:
  Services& services_;
  Client client_;
  Output output_;
  Usage usage_;
};

}  // namespace quorate::server
