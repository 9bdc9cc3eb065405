#pragma once

#include <map>
#include <string>

#include "absl/container/btree_set.h"
#include "absl/functional/any_invocable.h"
#include "base/error.h"
#include "base/fifo.h"
#include "base/ids.h"
#include "base/loop.h"
#include "broker/message/receipt.h"
#include "broker/session/lobby.h"

namespace quorate::session {

class LoopClients;

// What the Registrations of one loop share.
class Registries {
 public:
  using Callback = absl::AnyInvocable<void(const Refusal&)>;

  explicit Registries(LoopClients& clients);

  Lobby& lobby() { return lobby_; }

  // Makes the registry of a virtual host, once however many ask at the same time.
  void Declare(const std::string& vhost, Callback done);

  // Runs `search` once few enough are under way in its shard, since their replies may be large.
  // Each must lead to one call of OnSearched().
  void Search(GroupId shard, Task search);
  void OnSearched(GroupId shard);

  // Receipts for the messages of QoS 2. All of a loop's have one series, so that a queue needs one
  // mark for them, however many clients publish. Each must go on to Finish() or Abandon().
  message::Receipt NewReceipt();
  // With as high a floor as it can have now.
  message::Receipt WithFloor(message::Receipt receipt) const;
  // All its queues have it, or nobody will ever send it.
  void Finish(const message::Receipt& receipt);
  // Any node may yet send it, so no floor may pass it.
  void Abandon(const message::Receipt& receipt);

  void OnSenderEnded();

 private:
  struct Searches {
    Fifo<Task> waiting;
    size_t running = 0;
    bool is_starting = false;
  };

  static void Start(Searches& searches);
  void EndSeries();

  LoopClients& clients_;
  Lobby lobby_;
  std::map<std::string, Fifo<Callback>> declaring_;
  std::map<GroupId, Searches> searches_;
  // Zero until the next is needed.
  uint64_t series_ = 0;
  uint64_t next_number_ = 1;
  absl::btree_set<uint64_t> unfinished_;
};

}  // namespace quorate::session
