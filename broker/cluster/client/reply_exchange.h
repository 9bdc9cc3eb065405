#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/context/loop_context.h"

namespace quorate::cluster {

// One sender's side of direct reply-to. An address names its sender, so a reply goes straight
// there, through neither the catalog nor a log.
class ReplyExchange {
 public:
  using FindCallback = absl::AnyInvocable<void(bool found)>;

  explicit ReplyExchange(LoopContext& context) : context_(context) {}

  std::string Add(ReplyConsumer* consumer);
  void Remove(std::string_view address) { consumers_.erase(std::string(address)); }
  bool Send(std::string_view address, const message::Record& record);
  void Find(std::string_view address, FindCallback done);

  void Handle(const PeerMessage& message);
  void Tick();

 private:
  struct Search {
    std::string address;
    FindCallback done;
    Instant asked_at;
    int asks = 0;
  };

  // Returns false if the address names no live sender.
  bool SendTo(std::string_view address, PeerMessage message);
  bool Ask(uint64_t request, Search& search);
  void Finish(uint64_t request, bool found);

  LoopContext& context_;
  absl::btree_map<std::string, ReplyConsumer*> consumers_;
  absl::btree_map<uint64_t, Search> searches_;
  Lifetime lifetime_;
};

}  // namespace quorate::cluster
