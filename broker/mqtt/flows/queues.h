#pragma once

#include <string>
#include <string_view>

#include "broker/mqtt/flows/outflow.h"

namespace quorate::mqtt {

// The queues of a client's session: one for QoS 0, one for the rest, and one for each shared
// subscription. Each call makes the channel wait until it is done.
class Queues {
 public:
  // The longest whose queues' names fit.
  static constexpr size_t kLongestClientId = 233;
  using Callback = absl::AnyInvocable<void(const Refusal&)>;

  Queues(Host& host, Subscriptions& subscriptions, Outflow& outflow)
      : host_(host), subscriptions_(subscriptions), outflow_(outflow) {}

  // A session has at most two, so QoS 2 shares that of QoS 1.
  std::string NameFor(uint8_t qos) const;
  static std::string NameForShare(std::string_view filter);
  // Null if there is none, whoever's it is.
  const catalog::Queue* Find(uint8_t qos) const;
  // A bit for each that it consumes from.
  uint32_t in_use() const { return in_use_; }

  // Whether the user may take up what is there, or else discard it.
  Refusal CheckRights(bool starts_clean) const;
  // Deletes what earlier connections have left: all, or only what was to end with them.
  void Discard(bool all);
  // Renews those that remain, and finds out if one has just expired.
  void Renew();
  // Takes up their subscriptions and messages.
  void Resume();

  // For a subscription, these come in this order.
  void Declare(uint8_t qos, Callback done, bool may_discard = true);
  void DeclareShare(std::string_view filter, Callback done);
  void Consume(uint8_t qos);
  void ConsumeShare(const std::string& filter);
  // Its queue goes unless another session has it.
  void LeaveShare(const std::string& filter);

  // Makes them last as long as the session now does.
  void FollowExpiry();
  // For a session that ends with its connection, once the channel has been released.
  void EndSession();

 private:
  // Once it is sure that the session is still this connection's.
  void DeleteLeftover(const catalog::Queue& queue, Task done);
  void Subscribe(session::Consumer::Terms terms);
  void SetExpiry(const std::string& name, Duration expiry, bool only_longer);

  Host& host_;
  Subscriptions& subscriptions_;
  Outflow& outflow_;
  uint32_t in_use_ = 0;
};

}  // namespace quorate::mqtt
