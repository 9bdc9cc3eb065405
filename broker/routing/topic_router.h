#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "base/by_name.h"
#include "broker/routing/router.h"

namespace quorate::routing {

// Matches dotted keys against patterns in which `*` is one word and `#` any number.
//
// The patterns form a trie, which a key walks along all paths at once. It never backtracks, so a
// match costs at most words times nodes, however many `#` a pattern has.
class TopicRouter final : public Router {
 public:
  void Add(const Binding& binding) override;
  void Remove(const Binding& binding) override;
  void Match(ParsedEnvelope& message, Matches& matches) override;

 private:
  struct Node;

  // What a node has beyond one binding. Most have no more, since each device has a topic of its
  // own.
  struct Branches {
    bool empty() const { return bindings.empty() && literals.empty() && !star && !hash; }

    SetByName<std::unique_ptr<Node>> literals;
    std::unique_ptr<Node> star;
    std::unique_ptr<Node> hash;
    // The last walk that reached `hash`.
    uint64_t hash_walk = 0;
    absl::btree_set<const Binding*> bindings;
  };

  struct Node {
    Branches& Branch();
    // Adds it if it is new.
    Node& Child(std::string_view word);
    void EraseChild(const Node& child);
    void DropEmptyBranches();
    bool empty() const { return binding == nullptr && branches == nullptr; }

    // The word that leads here.
    std::string name;
    // Null rather than empty.
    std::unique_ptr<Branches> branches;
    // With those of `branches`, the bindings whose pattern ends here. It may be null.
    const Binding* binding = nullptr;
    // The last message that matched here.
    uint64_t message = 0;
  };

  void Insert(std::string_view key, const Binding& binding);
  void Erase(std::string_view key, const Binding& binding);
  // The matches of the message's keys begin at position `first`.
  void MatchSubscriptions(ParsedEnvelope& message, Matches& matches, size_t first);
  void MatchKey(std::string_view key, ParsedEnvelope& message, Matches& matches);
  void Advance(Node& from, std::string_view word);
  void Enter(Node& node);

  Node root_;
  size_t subscriptions_ = 0;

  uint64_t message_ = 0;
  // One for each key of a message.
  uint64_t walk_ = 0;
  // The nodes that the words so far lead to. A `#`, once reached, matches whatever follows, so
  // those are kept apart and never leave.
  std::vector<Node*> reached_;
  std::vector<Node*> hashes_;
  std::vector<Node*> previous_;
};

}  // namespace quorate::routing
