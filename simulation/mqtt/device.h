#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "broker/mqtt/testing/client_packets.h"
#include "simulation/links/dialing_client.h"
#include "simulation/world/world.h"

namespace quorate::session {
class LoopClients;
}  // namespace quorate::session

namespace quorate::simulation {

inline constexpr const char* kMqttVhost = "mqtt";

// What has become of each message and each will, by its number.
struct Reading {
  enum class Kind : uint8_t { kMessage, kWill };

  Kind kind = Kind::kMessage;
  std::string topic;
  uint8_t qos = 0;
  // The broker has acknowledged the message, or the will's connection has been cut.
  bool is_owed = false;
  // How often each subscriber's application has been given it.
  std::map<std::string, int> arrivals;
};
using Readings = std::vector<Reading>;

// A client of MQTT that keeps its side of a lasting session, as the standard says.
class Device : public DialingClient {
 public:
  // The other end, for a SimulatedDialer.
  static void Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket);

  Device(World& world, net::Dialer& dialer, Readings& readings, std::string id)
      : DialingClient(dialer),
        world_(world),
        readings_(readings),
        id_(std::move(id)),
        version_(world.Pick({mqtt::Version::k311, mqtt::Version::k5})) {}

 protected:
  // `properties` are for version 5, beside the session's expiry.
  void Greet(std::string_view properties, const std::optional<mqtt::OutgoingPublish>& will);
  void Acknowledge(mqtt::Kind kind, uint16_t id) {
    output_ += mqtt::testing::AcknowledgementPacket(kind, id);
  }

  virtual void OnAccepted() = 0;
  // Any but a CONNACK or a DISCONNECT.
  virtual void OnPacket(const mqtt::Packet& packet) = 0;

  World& world_;
  Readings& readings_;
  const std::string id_;
  const mqtt::Version version_;

 private:
  size_t SizeOfNextFrame(std::string_view start) const final { return mqtt::Packet::SizeOf(start); }
  void OnBytes(std::string_view frame) final;

  bool has_session_ = false;
};

// Publishes at one QoS, retaining some, and has a new will on each connection.
class Sensor final : public Device {
 public:
  Sensor(World& world, net::Dialer& dialer, Readings& readings, std::string id, uint8_t qos)
      : Device(world, dialer, readings, std::move(id)), topic_("readings/v1.2/" + id_), qos_(qos) {}

  void Stop() { is_stopped_ = true; }
  bool is_done() const { return is_open_ && last_retained_ && unfinished_.empty(); }
  const std::string& topic() const { return topic_; }
  std::optional<uint64_t> last_retained() const { return last_retained_; }

 private:
  struct Unfinished {
    uint16_t id = 0;
    uint64_t number = 0;
    bool retain = false;
    bool is_received = false;
  };

  void OnConnected() override;
  void OnAccepted() override;
  void OnStep() override;
  void OnPacket(const mqtt::Packet& packet) override;
  void OnClosed() override;
  void Send(const Unfinished& message, bool is_duplicate);

  const std::string topic_;
  const uint8_t qos_;
  std::vector<Unfinished> unfinished_;
  std::optional<uint64_t> last_retained_;
  // That of this connection, unless it may be cancelled.
  std::optional<uint64_t> will_;
  bool was_accepted_ = false;
  bool is_stopped_ = false;
};

// Subscribes once, and is slow with some of its acknowledgements.
class Monitor final : public Device {
 public:
  // The members of a shared subscription have one `name`.
  Monitor(World& world, net::Dialer& dialer, Readings& readings, std::string id, std::string name,
          std::string filter, uint8_t qos)
      : Device(world, dialer, readings, std::move(id)),
        name_(std::move(name)),
        filter_(std::move(filter)),
        qos_(qos) {}

  const std::string& name() const { return name_; }
  bool is_subscribed() const { return is_subscribed_; }
  // The numbers of the retained messages that it has been given, by topic.
  const std::map<std::string, uint64_t>& retained() const { return retained_; }

 private:
  void OnConnected() override;
  void OnAccepted() override;
  void OnStep() override;
  void OnPacket(const mqtt::Packet& packet) override;
  void OnClosed() override;
  void Take(const mqtt::Message& message);

  const std::string name_;
  const std::string filter_;
  const uint8_t qos_;
  bool is_subscribed_ = false;
  uint16_t receive_maximum_ = UINT16_MAX;
  // The ids that await their PUBREL, and those that this connection has yet to finish with.
  std::set<uint16_t> received_;
  std::set<uint16_t> in_flight_;
  std::vector<std::pair<mqtt::Kind, uint16_t>> to_send_;
  std::map<std::string, uint64_t> latest_;
  std::map<std::string, uint64_t> retained_;
};

}  // namespace quorate::simulation
