#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/ids.h"
#include "broker/catalog/topology/topology.h"
#include "broker/message/property_reader.h"
#include "broker/message/receipt.h"
#include "broker/message/record.h"
#include "broker/session/principal.h"

namespace quorate::cluster {
class Gateway;
}  // namespace quorate::cluster

namespace quorate::session {

// A published message on its way to its queues. It owns nothing.
struct Publication {
  message::Record record;
  // It comes back to its publisher if it goes nowhere.
  bool mandatory = false;

  // Routing gives the rest.
  std::span<const QueueRef> queues;
  // The addresses that get it as a direct reply.
  std::span<const std::string_view> callers;
  // Those of its CC and BCC headers.
  std::span<const std::string_view> extra_keys;
  // See routing::kMostSteps.
  size_t routing_steps = 0;

  // From a link. A transaction ignores it.
  message::Receipt receipt;
  // No client has chosen that.
  bool has_brokers_receipt = false;
  // The broker has made it of a message that was counted before.
  bool is_copy = false;
};

// Checks publications, and the right to make them, and finds their queues. One serves a whole loop.
class PublicationRouter {
 public:
  // Takes a message as the client sent it: the exchange, routing key, properties and body. Fills in
  // the rest, with views that last until the next call. `reply_to` is what the publisher's direct
  // replies are addressed to, or empty if it consumes none.
  Refusal Route(Rights& rights, std::string_view reply_to, Publication& publication);
  // After that, in a virtual host whose messages RabbitMQ routes: gives it to the bridge instead.
  void Divert(const catalog::Topology& topology, std::string_view vhost, Publication& publication);
  // In place of both, for a bridge: gives it to that queue alone, as it was in RabbitMQ's.
  Refusal Aim(const Rights& rights, std::string_view queue, Publication& publication);

 private:
  Refusal ReadProperties(const Principal& principal, std::string_view reply_to,
                         message::Record& record);

  message::PropertyReader reader_;
  catalog::RouteScratch scratch_;
  std::vector<std::string_view> callers_;
  QueueRef only_queue_;
  std::string properties_;
};

// Finds out whether a queue holds a published message, which its confirm does not say: a delayed
// exchange confirms too, and so does a queue that drops it at once.
class PublishReport : public std::enable_shared_from_this<PublishReport> {
 public:
  PublishReport(const catalog::Topology& topology, const Publication& publication);

  // Empty if a queue holds it. Ask once the publish has been applied.
  std::string_view WhyNotQueued() const;

 private:
  friend class Producer;

  struct Candidate {
    QueueRef queue;
    bool may_be_duplicate = false;
    bool exists = true;
    // Empty if its shard is too old to tell.
    std::vector<uint64_t> arrivals;
  };

  // Call it before and after the publish, all within one Gateway::Atomically().
  void CountArrivals(cluster::Gateway& gateway);

  std::vector<Candidate> candidates_;
  // What became of it if there is no candidate, unless no queue was even offered it.
  std::string_view otherwise_;
  bool replied_ = false;
};

}  // namespace quorate::session
