#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fifo.h"
#include "base/on_demand.h"
#include "broker/message/mqtt_envelope.h"
#include "broker/mqtt/flows/sent_packets.h"
#include "broker/mqtt/flows/subscriptions.h"

namespace quorate::mqtt {

// Turns the deliveries of a connection's consumers into PUBLISH packets, and sends those in order.
class Outflow final : public session::Consumer::Observer {
 public:
  // The tags of the consumers of a session's queues, by QoS. A shared subscription's is its filter.
  static constexpr std::array<std::string_view, 2> kTags{"qos0", "qos1"};

  Outflow(Host& host, const Subscriptions& subscriptions)
      : host_(host), subscriptions_(subscriptions) {}

  SentPackets& sent() { return sent_.Get(host_); }
  // Of the packets that wait.
  size_t held_bytes() const { return held_bytes_; }
  // Of records that have waited and then made smaller packets, or none. They count as written, or
  // the output would never reach the place at which their consumers expect them.
  uint64_t saved_bytes() const { return saved_bytes_; }
  // While this is on, all wait.
  void SetPaused(bool is_paused) { is_paused_ = is_paused; }

  // A retained message's copy can reach its queue after a newer message of its topic, and must not
  // be the last that the client sees. So versions are remembered while any copy is expected.
  void ExpectCopies(int64_t change);

  // Call it in each turn.
  void Advance();
  // Frees the memory that it is not using.
  void Shrink();

  void OnDelivery(const session::Delivery& delivery) override;
  void OnCancelled(std::string_view consumer_tag) override;
  void OnTimedOut(std::string_view reason) override;

 private:
  struct Held {
    SentPackets::Parcel parcel;
    // Zero until it has one.
    uint16_t id = 0;
    std::string packet;
    size_t id_place = 0;
  };

  // A delivery that waits for a later turn to be matched.
  struct Unmatched {
    uint64_t tag = 0;
    std::string consumer_tag;
    bool redelivered = false;
    message::Receipt receipt;
    std::string record;
  };

  // What is left for later turns.
  struct Backlog {
    Fifo<Unmatched> unmatched;
    Fifo<Held> held;
    std::vector<std::pair<uint64_t, session::Outcome>> to_settle;
  };

  template <typename Value>
  using ByTopic = OnDemand<std::map<std::string, Value, std::less<>>>;

  // About a slice's worth.
  static constexpr size_t kStepsPerTurn = 8192;

  void Deliver(const session::Delivery& delivery);
  void DeliverUnmatched();
  void SendHeld();
  // Sets its QoS and its flag by the subscriptions that it is for, and appends their identifiers.
  void ApplyOptions(std::string_view consumer_tag, const message::MqttEnvelope& envelope,
                    OutgoingPublish& publish, std::string& properties);
  bool IsOutdatedCopy(const message::MqttEnvelope& envelope);
  void UseAlias(OutgoingPublish& publish, std::string& properties);
  void Send(OutgoingPublish& publish, const SentPackets::Parcel& parcel);
  // Without a word from the client.
  void SettleSoon(uint64_t tag, session::Outcome outcome);

  Host& host_;
  const Subscriptions& subscriptions_;
  OnDemand<SentPackets> sent_;
  OnDemand<Backlog> backlog_;
  size_t steps_ = 0;
  size_t held_bytes_ = 0;
  uint64_t saved_bytes_ = 0;
  bool is_paused_ = false;
  int64_t expected_copies_ = 0;
  ByTopic<uint64_t> latest_versions_;
  ByTopic<uint16_t> aliases_;
};

}  // namespace quorate::mqtt
