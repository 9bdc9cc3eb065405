#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/session/transaction.h"
#include "broker/stomp/subscriptions.h"
#include "broker/stomp/work.h"

namespace quorate::stomp {

// One named transaction. Its messages are routed as they come, as in AMQP.
class Transaction {
 public:
  explicit Transaction(Work& work);

  // Takes what has just been routed, and the frame's receipt. `declared` is the queue of a /queue
  // destination, and otherwise null.
  void Add(const session::Publication& publication, const catalog::Queue* declared);
  void Add(Subscriptions::Settlement settlement, session::Outcome outcome);

  // Each finishes the frame, or fails it. The channel waits for a commit.
  void Commit();
  void Abort(Subscriptions& subscriptions);

 private:
  Work& work_;
  session::Transaction contents_;
  uint64_t messages_ = 0;
  std::vector<std::string> receipts_;
  // The origins of the declared queues that it has messages for.
  std::map<std::string, QueueRef> queues_;
  std::vector<Subscriptions::Settlement> settlements_;
  // Of what `contents_` does not count.
  session::Share bytes_;
};

// Those that a connection has open.
class Transactions {
 public:
  static constexpr size_t kMostOpen = 1024;

  Transactions(Work& work, Subscriptions& subscriptions)
      : work_(work), subscriptions_(subscriptions) {}

  void Begin(const Frame& frame);
  void Commit(const Frame& frame);
  void Abort(const Frame& frame);
  // Null if the frame names none, and if it is refused for naming one that is not open.
  Transaction* Find(HeaderReader& headers);
  // Call it in each turn.
  void Advance();

 private:
  // Fails the channel if it returns null.
  std::unique_ptr<Transaction> Remove(const Frame& frame);

  Work& work_;
  Subscriptions& subscriptions_;
  std::map<std::string, std::unique_ptr<Transaction>, std::less<>> open_;
  std::unique_ptr<Transaction> committing_;
};

}  // namespace quorate::stomp
