#pragma once

#include <cstddef>

#include "broker/stomp/declared_queues.h"
#include "broker/stomp/subscriptions.h"
#include "broker/stomp/transactions.h"
#include "broker/stomp/work.h"

namespace quorate::stomp {

// A connection from the opening of its session until all that it did is applied or undone.
class Conversation {
 public:
  explicit Conversation(Host& host) : work_(host) {}

  Work& work() { return work_; }
  const Work& work() const { return work_; }

  // Only while its work takes a frame. Returns false if the frame is to be given again later.
  bool Handle(const Frame& frame);
  // Call it in each turn, before input.
  void Advance();
  // Call it in each turn, after input, of which `unhandled_bytes` are left.
  void AfterInput(size_t unhandled_bytes);
  // Call it in each turn once the connection is closing. Returns true when it may be destroyed.
  bool AdvanceEnd();

 private:
  bool Send(const Frame& frame);
  void DeclareForSend(HeaderReader& headers, const Destination& destination);
  void Acknowledge(const Frame& frame);

  Work work_;
  DeclaredQueues declared_{work_};
  Subscriptions subscriptions_{work_, declared_};
  Transactions transactions_{work_, subscriptions_};
  // For the SEND that is being handled.
  int declarations_ = 0;
  bool is_released_ = false;
};

}  // namespace quorate::stomp
