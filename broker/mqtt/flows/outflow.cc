#include "broker/mqtt/flows/outflow.h"

#include <algorithm>

#include "base/client_log.h"
#include "broker/mqtt/codec/crossing.h"
#include "broker/mqtt/codec/topics.h"

namespace quorate::mqtt {

namespace {

void AppendIdentifier(uint32_t identifier, std::string& properties) {
  if (identifier != 0)
    Property{PropertyId::kSubscriptionIdentifier, identifier}.AppendTo(properties);
}

// A wrong clock changes only what is shown. The queue has decided that the message is still due.
uint32_t SecondsLeft(Duration ttl, WallTime began, WallTime now) {
  using std::chrono::seconds;
  const seconds waited = std::max(std::chrono::floor<seconds>(now - began), seconds(0));
  return static_cast<uint32_t>(
      std::max(std::chrono::ceil<seconds>(ttl) - waited, seconds(1)).count());
}

}  // namespace

void Outflow::OnDelivery(const session::Delivery& delivery) {
  host_.channel().Wake();
  // It goes back to its queue when the channel is released.
  if (!host_.open()) return;
  if ((!backlog_ || backlog_->unmatched.empty()) && steps_ < kStepsPerTurn)
    return Deliver(delivery);
  Unmatched later{delivery.tag, std::string(delivery.consumer_tag), delivery.redelivered,
                  delivery.receipt};
  message::AppendRecord(delivery.record, later.record);
  held_bytes_ += later.record.size();
  backlog_.Get().unmatched.push_back(std::move(later));
}

void Outflow::DeliverUnmatched() {
  Fifo<Unmatched>& unmatched = backlog_->unmatched;
  for (; !unmatched.empty() && steps_ < kStepsPerTurn && host_.open(); unmatched.pop_front()) {
    const Unmatched next = std::move(unmatched.front());
    const size_t before = host_.output_size().unwritten;
    held_bytes_ -= next.record.size();
    ByteReader reader(next.record);
    const message::Record record = message::ReadRecord(reader);
    Deliver({.tag = next.tag,
             .consumer_tag = next.consumer_tag,
             .redelivered = next.redelivered,
             .record = record,
             .receipt = next.receipt});
    saved_bytes_ += before - std::min(before, host_.output_size().unwritten);
  }
}

void Outflow::Deliver(const session::Delivery& delivery) {
  const bool needs_settling = delivery.consumer_tag != kTags[0];
  SentPackets::Parcel parcel{.tag = needs_settling ? delivery.tag : 0};
  if (delivery.receipt.number != 0) parcel.receipt = delivery.receipt;
  const auto past = parcel.receipt ? sent().Recognize(delivery.tag, *parcel.receipt)
                                   : SentPackets::Past::kNothing;
  if (past == SentPackets::Past::kReleased) return;

  const message::Record& record = delivery.record;
  RecordParts parts;
  const message::MqttEnvelope envelope = EnvelopeOf(record, host_.version(), parts);
  if (IsOutdatedCopy(envelope) && past == SentPackets::Past::kNothing)
    return SettleSoon(parcel.tag, session::Outcome::kAcknowledged);
  OutgoingPublish publish{
      .topic = envelope.topic, .payload = record.body, .is_duplicate = delivery.redelivered};
  std::string properties;
  ApplyOptions(delivery.consumer_tag, envelope, publish, properties);
  if (past == SentPackets::Past::kPublished) publish.qos = 2;
  if (host_.version() == Version::k5) {
    if (record.ttl && !record.mqtt.empty())
      Property{PropertyId::kMessageExpiry,
               SecondsLeft(*record.ttl, envelope.time, host_.clients().loop().WallNow())}
          .AppendTo(properties);
    publish.properties = properties.append(envelope.properties);
  }

  if (const size_t size = publish.Size(host_.version()); size > host_.agreed().largest_packet) {
    LogOfClient(LogLevel::kWarning, "connection ", host_.info().name(), ": a message of ", size,
                " bytes is rejected, since the client's Maximum Packet Size is ",
                host_.agreed().largest_packet);
    if (past == SentPackets::Past::kPublished) return sent().Withdraw(delivery.receipt);
    return SettleSoon(parcel.tag, session::Outcome::kRejected);
  }
  UseAlias(publish, properties);
  parcel.qos = publish.qos;
  Send(publish, parcel);
}

void Outflow::ApplyOptions(std::string_view consumer_tag, const message::MqttEnvelope& envelope,
                           OutgoingPublish& publish, std::string& properties) {
  std::optional<uint8_t> granted;
  const auto apply = [&](const SubscriptionOptions& options) {
    if (options.no_local && envelope.publisher == host_.agreed().client_id) return;
    granted = std::max(granted.value_or(0), options.qos);
    publish.retain = publish.retain || (envelope.retain && options.retains_as_published);
    AppendIdentifier(options.identifier, properties);
  };
  uint8_t highest = consumer_tag == kTags[0] ? 0 : subscriptions_.highest_qos();
  if (IsShared(consumer_tag)) {
    highest = 1;
    if (const SubscriptionOptions* options = subscriptions_.Find(consumer_tag)) apply(*options);
  } else if (envelope.is_copy) {
    publish.retain = true;
    AppendIdentifier(envelope.identifier, properties);
  } else {
    steps_ += subscriptions_.Match(envelope.topic, apply);
  }
  // Its subscription may have ended since, or be a binding that an operator has made.
  publish.qos = std::min({envelope.qos, granted.value_or(highest), highest});
}

void Outflow::ExpectCopies(int64_t change) {
  expected_copies_ = std::max<int64_t>(expected_copies_ + change, 0);
  if (expected_copies_ == 0) latest_versions_ = {};
}

bool Outflow::IsOutdatedCopy(const message::MqttEnvelope& envelope) {
  // A copy may never come, if its queue drops it.
  constexpr size_t kMostVersions = 1024;
  if (expected_copies_ == 0 || !envelope.retain) return false;
  auto& versions = latest_versions_.Get();
  const auto latest = versions.find(envelope.topic);
  const bool is_outdated = latest != versions.end() && latest->second > envelope.version;
  if (envelope.is_copy) {
    ExpectCopies(-1);
    return is_outdated;
  }
  if (versions.size() == kMostVersions) versions.erase(versions.begin());
  if (!is_outdated) versions[std::string(envelope.topic)] = envelope.version;
  return false;
}

// The first topics get one each, and keep it.
void Outflow::UseAlias(OutgoingPublish& publish, std::string& properties) {
  constexpr uint16_t kMostAliases = 16;
  // With it, the lengths of the properties and of the packet may each take another byte.
  constexpr size_t kAliasBytes = 5;
  const uint16_t most = std::min(host_.agreed().topic_aliases, kMostAliases);
  if (most == 0 || publish.Size(Version::k5) + kAliasBytes > host_.agreed().largest_packet) return;
  auto& aliases = aliases_.Get();
  auto alias = aliases.find(publish.topic);
  if (alias != aliases.end()) {
    publish.topic = {};
  } else if (aliases.size() < most) {
    alias = aliases.emplace(publish.topic, aliases.size() + 1).first;
  } else {
    return;
  }
  Property{PropertyId::kTopicAlias, alias->second}.AppendTo(properties);
  publish.properties = properties;
}

void Outflow::Send(OutgoingPublish& publish, const SentPackets::Parcel& parcel) {
  publish.id = parcel.qos > 0 ? sent().Open(parcel) : 0;
  if ((!backlog_ || backlog_->held.empty()) && !is_paused_ &&
      (parcel.qos == 0 || (publish.id != 0 && sent().Send(publish.id)))) {
    publish.AppendTo(host_.out(), host_.version());
    if (parcel.qos == 0) SettleSoon(parcel.tag, session::Outcome::kAcknowledged);
    return;
  }
  Held held{parcel, publish.id};
  held.id_place = publish.AppendTo(held.packet, host_.version());
  held_bytes_ += held.packet.size();
  backlog_.Get().held.push_back(std::move(held));
}

void Outflow::SettleSoon(uint64_t tag, session::Outcome outcome) {
  if (tag != 0) backlog_.Get().to_settle.emplace_back(tag, outcome);
}

void Outflow::SendHeld() {
  Fifo<Held>& held = backlog_->held;
  for (; !held.empty() && !is_paused_ && host_.open(); held.pop_front()) {
    Held& next = held.front();
    if (next.parcel.qos == 0) {
      SettleSoon(next.parcel.tag, session::Outcome::kAcknowledged);
    } else {
      if (next.id == 0) next.id = sent().Open(next.parcel);
      if (next.id == 0 || !sent().Send(next.id)) break;
      next.packet[next.id_place] = static_cast<char>(next.id >> 8);
      next.packet[next.id_place + 1] = static_cast<char>(next.id);
    }
    host_.out().append(next.packet);
    held_bytes_ -= std::exchange(next.packet, {}).size();
  }
}

void Outflow::Advance() {
  steps_ = 0;
  if (backlog_) {
    DeliverUnmatched();
    if (!backlog_->unmatched.empty() && host_.open()) host_.channel().Wake();
    SendHeld();
    for (const auto& [tag, outcome] : std::exchange(backlog_->to_settle, {}))
      host_.channel().Settle(tag, /*multiple=*/false, outcome);
  }
  if (sent_) sent_->Advance();
}

void Outflow::Shrink() {
  if (!backlog_) return;
  auto& [unmatched, held, to_settle] = *backlog_;
  if (held.empty()) held.clear();
  if (unmatched.empty()) unmatched.clear();
  if (held.empty() && unmatched.empty() && to_settle.empty()) backlog_ = {};
}

void Outflow::OnCancelled(std::string_view consumer_tag) {
  host_.FailForLoss(Text("the queue of the subscriptions '", consumer_tag, "' has been deleted"));
}

void Outflow::OnTimedOut(std::string_view reason) {
  host_.Fail({Reason::kUnspecified, std::string(reason)});
}

}  // namespace quorate::mqtt
