#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "base/lifetime.h"
#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/fields/field_table.h"
#include "broker/message/properties.h"
#include "broker/session/consumer.h"

namespace quorate::session {

class LoopClients;
class Session;
struct ClientInfo;
struct Publication;

// Publishes what the broker itself has to tell, as RabbitMQ does: events, log lines and the
// firehose. Nothing is put together for an exchange that has no bindings. Nobody waits for these
// messages, so they are dropped during an alarm, and while too many are on their way.
class Herald {
 public:
  explicit Herald(LoopClients& clients);
  ~Herald();

  bool wants_events() const {
    return FindListeners(catalog::kDefaultVhost, catalog::kEventExchange) != nullptr;
  }
  // `key` is like "queue.created". It is published once the loop's current work is done.
  void Announce(std::string key, fields::Table headers);

  // `change` is the second word of the key.
  void AnnounceLogin(const ClientInfo& client, bool is_accepted);
  void AnnounceConnection(const ClientInfo& client, std::string_view change);
  void AnnounceChannel(const Session& session, uint16_t number, std::string_view change);
  void AnnounceConsumer(const Session& session, uint16_t channel, const Consumer& consumer,
                        std::string_view change);
  // Thread-safe.
  void AnnounceLogLine(LogLevel level, std::string_view line);

  // For a session that is traced.
  void TracePublish(const Session& session, uint16_t channel, const Publication& publication);
  void TraceDelivery(const Session& session, uint16_t channel, std::string_view queue,
                     const Delivery& delivery);

  void OnSenderEnded();

 private:
  class Receiver;

  // Null unless it has bindings.
  const catalog::Exchange* FindListeners(std::string_view vhost, std::string_view exchange) const;
  void Trace(const Session& session, uint16_t channel, std::string_view key,
             const message::Record& original, fields::Table headers);
  void PublishEvents();
  void Publish(std::string_view vhost, std::string_view exchange, std::string_view key,
               const message::Properties& properties, std::string_view body);
  bool HasRoom();

  LoopClients& clients_;
  std::unique_ptr<Receiver> receiver_;
  catalog::RouteScratch scratch_;
  std::vector<std::pair<std::string, fields::Table>> events_;
  size_t event_bytes_ = 0;
  Deferred publish_events_;
  std::atomic<size_t> waiting_lines_ = 0;
  uint64_t last_tag_ = 0;
  Instant quiet_until_;
};

}  // namespace quorate::session
