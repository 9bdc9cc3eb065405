#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "broker/amqp/method_codec.h"
#include "broker/cluster/gateway.h"
#include "broker/cluster/topology_admin.h"
#include "broker/server/access.h"
#include "broker/server/bounds.h"
#include "broker/server/census.h"
#include "broker/server/client.h"
#include "broker/server/message_router.h"
#include "broker/server/options.h"
#include "broker/server/output.h"
#include "broker/server/protocol_errors.h"
#include "broker/server/tallies.h"
#include "broker/server/time_slice.h"

namespace quorate::auth {
class Authenticator;
}  // namespace quorate::auth

namespace quorate::server {

// What the connections of one loop share.
struct Services {
  cluster::Gateway& gateway;
  auth::Authenticator& authenticator;
  Census& census;
  const Options& options;

  cluster::TopologyAdmin admin{gateway};
  MessageRouter router;
  Tallies tallies;
  // Rises about twice a second while there are connections.
  uint64_t ticks = 0;
};

// A connection's place in its virtual host, from its connection.open-ok.
struct Tenancy {
  Tenancy(Services& services, const Client& client)
      : access(services.gateway, client.user, client.vhost),
        tally(services.tallies.ForVhost(client.vhost)),
        counted(tally->connections, 1) {
    ++tally->connections_opened;
  }

  Access access;
  const std::shared_ptr<VhostTally> tally;
  Share counted;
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
  TimeSlice& slice() { return slice_; }
  // Roughly, the part of the output that nothing else bounds.
  size_t unwindowed_output() const {
    return output_.size() - std::min(output_.size(), usage_.windowed_output);
  }
  // A clock for the client's deadlines. It leaves out the spells in which it could not be heard.
  Instant HeardTime() const { return services_.gateway.loop().Now() - unheard_; }
  // Only while the connection may have channels.
  Tenancy& tenancy() { return *tenancy_; }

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
  void Excuse(Duration spell) { unheard_ += spell; }
  void BeginTenancy() { tenancy_ = std::make_unique<Tenancy>(services_, client_); }
  void EndTenancy() { tenancy_.reset(); }

 private:
  Services& services_;
  Client client_;
  Output output_;
  Usage usage_;
  Duration unheard_{};
  TimeSlice slice_{services_.gateway.loop()};
  std::unique_ptr<Tenancy> tenancy_;
};

}  // namespace quorate::server
