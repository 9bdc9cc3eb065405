#include "simulation/mqtt/device.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "broker/auth/grants.h"
#include "broker/mqtt/connection.h"

namespace quorate::simulation {

using mqtt::Kind;
using mqtt::PropertyId;

void Device::Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket) {
  static const mqtt::Options kOptions{.vhost = kMqttVhost};
  const auto grants = std::make_shared<auth::Grants>(auth::Grants::Everything("stranger"));
  mqtt::Connection::AcceptAs({clients.topology(), grants}, clients, kOptions, std::move(socket),
                             {});
}

void Device::Greet(std::string_view properties, const std::optional<mqtt::OutgoingPublish>& will) {
  // It is shorter than a long outage, which must not count.
  constexpr uint32_t kExpirySeconds = 280;
  const std::string all =
      mqtt::testing::Encode({{PropertyId::kSessionExpiry, kExpirySeconds}}).append(properties);
  output_ +=
      mqtt::testing::Greeting{
          .version = version_, .client_id = id_, .properties = all, .will = will}
          .Encode();
}

void Device::OnBytes(std::string_view frame) {
  const auto packet = mqtt::Packet::Of(frame);
  if (packet.kind == Kind::kDisconnect) return HangUp();
  if (packet.kind != Kind::kConnack) return OnPacket(packet);
  if (packet.body[1] != 0) return HangUp();
  if (std::exchange(has_session_, true) && packet.body[0] == 0)
    world_.Fail(id_, " has lost its session");
  is_open_ = true;
  OnAccepted();
}

void Sensor::OnConnected() {
  const std::string number = Text(readings_.size());
  const bool is_delayed = version_ == mqtt::Version::k5 && world_.OneIn(3);
  const std::string properties =
      mqtt::testing::Encode({{PropertyId::kWillDelay, is_delayed ? 1U : 0U}});
  will_ = is_delayed ? std::nullopt : std::optional(readings_.size());
  const std::string topic = "readings/wills/" + id_;
  readings_.push_back({Reading::Kind::kWill, topic, /*qos=*/2});
  Greet("", mqtt::OutgoingPublish{
                .topic = topic, .properties = properties, .payload = number, .qos = 2});
}

void Sensor::OnAccepted() {
  was_accepted_ = true;
  for (const Unfinished& message : unfinished_) Send(message, /*is_duplicate=*/true);
}

void Sensor::OnClosed() {
  if (!std::exchange(was_accepted_, false) || !will_) return;
  readings_[*will_].is_owed = true;
  world_.Count("MQTT wills that were due");
}

void Sensor::OnStep() {
  constexpr uint16_t kMostUnfinished = 6;
  if (!is_stopped_ && world_.OneIn(60)) return HangUp();
  for (uint64_t left = world_.Below(3);
       left > 0 && unfinished_.size() < kMostUnfinished && !(is_stopped_ && last_retained_);
       --left) {
    // An id is used again as soon as it may be.
    uint16_t id = 1;
    while (std::ranges::count(unfinished_, id, &Unfinished::id) > 0) ++id;
    const Unfinished& message =
        unfinished_.emplace_back(Unfinished{id, readings_.size(), world_.OneIn(3)});
    if (message.retain) last_retained_ = message.number;
    readings_.push_back({Reading::Kind::kMessage, topic_, qos_});
    Send(message, /*is_duplicate=*/false);
  }
}

void Sensor::Send(const Unfinished& message, bool is_duplicate) {
  if (message.is_received) return Acknowledge(Kind::kPubrel, message.id);
  if (is_duplicate) world_.Count("MQTT messages that were published again");
  output_ += mqtt::testing::PublishPacket(version_, {.topic = topic_,
                                                     .payload = Text(message.number),
                                                     .id = message.id,
                                                     .qos = qos_,
                                                     .retain = message.retain,
                                                     .is_duplicate = is_duplicate});
}

void Sensor::OnPacket(const mqtt::Packet& packet) {
  mqtt::Acknowledgement answer;
  const mqtt::Verdict fault = answer.Read(packet, version_);
  const auto message = std::ranges::find(unfinished_, answer.id, &Unfinished::id);
  if (fault || message == unfinished_.end() || answer.reason != mqtt::Reason::kSuccess ||
      message->is_received != (packet.kind == Kind::kPubcomp))
    world_.Fail(id_, " got packet ", static_cast<int>(packet.kind), " for id ", answer.id,
                " with reason ", static_cast<int>(answer.reason));
  readings_[message->number].is_owed = true;
  if (packet.kind != Kind::kPubrec) {
    unfinished_.erase(message);
    return;
  }
  message->is_received = true;
  Acknowledge(Kind::kPubrel, answer.id);
}

void Monitor::OnConnected() {
  if (version_ == mqtt::Version::k5) receive_maximum_ = world_.Pick<uint16_t>({2, 5, 1000});
  Greet(mqtt::testing::Encode({{PropertyId::kReceiveMaximum, receive_maximum_}}), std::nullopt);
}

void Monitor::OnAccepted() {
  if (!is_subscribed_) output_ += mqtt::testing::SubscribePacket(version_, filter_, qos_);
}

void Monitor::OnClosed() {
  to_send_.clear();
  in_flight_.clear();
}

void Monitor::OnStep() {
  for (const auto& [kind, id] : std::exchange(to_send_, {})) {
    Acknowledge(kind, id);
    if (kind != Kind::kPubrec) in_flight_.erase(id);
  }
}

void Monitor::OnPacket(const mqtt::Packet& packet) {
  mqtt::Publish publish;
  mqtt::Acknowledgement release;
  if (packet.kind == Kind::kSuback && packet.body.back() == static_cast<char>(qos_)) {
    is_subscribed_ = true;
  } else if (packet.kind == Kind::kPubrel && !release.Read(packet, version_)) {
    received_.erase(release.id);
    to_send_.emplace_back(Kind::kPubcomp, release.id);
  } else if (packet.kind == Kind::kPublish && !publish.Read(packet, version_)) {
    if (!in_flight_.insert(publish.id).second || in_flight_.size() > receive_maximum_)
      world_.Fail(id_, " got id ", publish.id,
                  " while it was in use, or beyond its Receive Maximum");
    if (publish.message.qos < 2 || received_.insert(publish.id).second) {
      Take(publish.message);
    } else {
      world_.Count("MQTT deliveries of QoS 2 that were known by their id");
    }
    to_send_.emplace_back(publish.message.qos == 2 ? Kind::kPubrec : Kind::kPuback, publish.id);
  } else {
    world_.Fail(id_, " got a wrong packet of type ", static_cast<int>(packet.kind));
  }
  if (world_.OneIn(2)) OnStep();
}

void Monitor::Take(const mqtt::Message& message) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(ToAbsl(message.payload), &number) || number >= readings_.size() ||
      readings_[number].topic != message.topic ||
      message.qos != std::min(readings_[number].qos, qos_))
    world_.Fail(id_, " got a message that nobody sent so: ", message.payload, " on ",
                message.topic);
  Reading& reading = readings_[number];
  if (message.retain) {
    retained_[reading.topic] = number;
    return;
  }
  world_.Count("MQTT deliveries");
  const int arrivals = ++reading.arrivals[name_];
  if (arrivals > 1 && message.qos == 2)
    world_.Fail(id_, " got reading ", number, " twice at QoS 2");
  if (arrivals > 1 || name_ != id_ || reading.kind == Reading::Kind::kWill) return;
  if (std::exchange(latest_[reading.topic], number) > number)
    world_.Fail(id_, " got reading ", number, " after a later one");
}

}  // namespace quorate::simulation
