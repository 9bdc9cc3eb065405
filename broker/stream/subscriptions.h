#pragma once

#include <bitset>
#include <map>
#include <memory>

#include "base/fifo.h"
#include "broker/stream/subscription.h"

namespace quorate::stream {

// A connection's subscriptions, which take turns at its socket.
class Subscriptions {
 public:
  explicit Subscriptions(Host& host) : host_(host) {}

  void Subscribe(FrameReader& frame, bool shows_last_chunk);
  void Unsubscribe(FrameReader& frame);
  void AddCredit(FrameReader& frame);
  void TakeAnswer(FrameReader& frame);

  // Call it in each turn, after writing the output. Returns whether it has more to do at once.
  bool Deliver(bool may_write);
  // As in Publishers.
  void Review(absl::btree_set<std::string>& gone);
  // Call it again if one was joining.
  void EndAll();
  void CountSilence();

  bool ReadFrom(const absl::btree_set<QueueRef>& streams) const;
  void Describe(proto::ConnectionReport& report) const;

 private:
  Refusal ReadProperties(const Pairs& properties, Subscription::Terms& terms) const;
  void MarkReady(uint8_t id);
  void EndIf(absl::FunctionRef<bool(const Subscription&)> is_over);

  Host& host_;
  std::map<uint8_t, std::unique_ptr<Subscription>> subscriptions_;
  // It may name those that have gone.
  Fifo<uint8_t> ready_;
  std::bitset<256> is_ready_;
};

}  // namespace quorate::stream
