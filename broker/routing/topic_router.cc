#include "broker/routing/topic_router.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"

namespace quorate::routing {
namespace {

// The empty key has no words, but any other may have empty ones.
template <typename Visit>
void ForEachWord(std::string_view key, Visit visit) {
  if (key.empty()) return;
  for (size_t start = 0; start <= key.size();) {
    const size_t end = std::min(key.find('.', start), key.size());
    visit(key.substr(start, end - start));
    start = end + 1;
  }
}

}  // namespace

std::unique_ptr<TopicRouter::Node>& TopicRouter::Node::Child(std::string_view word) {
  if (word == "*") return star;
  if (word == "#") return hash;
  return literals[ToAbsl(word)];
}

void TopicRouter::Node::EraseChild(std::string_view word) {
  Child(word).reset();
  literals.erase(ToAbsl(word));
}

void TopicRouter::Add(const Binding& binding) {
  Node* node = &root_;
  ForEachWord(binding.key, [&](std::string_view word) {
    std::unique_ptr<Node>& child = node->Child(word);
    if (!child) child = std::make_unique<Node>();
    node = child.get();
  });
  node->bindings.insert(&binding);
}

void TopicRouter::Remove(const Binding& binding) {
  std::vector<std::pair<Node*, std::string_view>> path;
  Node* node = &root_;
  ForEachWord(binding.key, [&](std::string_view word) {
    path.emplace_back(node, word);
    node = node->Child(word).get();
  });
  node->bindings.erase(&binding);
  for (; !path.empty() && node->empty(); path.pop_back()) {
    node = path.back().first;
    node->EraseChild(path.back().second);
  }
}

void TopicRouter::Match(ParsedEnvelope& message, Matches& matches) {
  ++message_;
  message.envelope().ForEachKey([&](std::string_view key) { MatchKey(key, message, matches); });
}

void TopicRouter::MatchKey(std::string_view key, ParsedEnvelope& message, Matches& matches) {
  if (!message.Spend(1)) return;
  ++walk_;
  reached_.clear();
  hashes_.clear();
  Enter(root_);
  ForEachWord(key, [&](std::string_view word) {
    if (!message.Spend(1 + reached_.size() + hashes_.size())) return;
    previous_.swap(reached_);
    reached_.clear();
    // Advance() adds to hashes_, but what it adds has consumed this word already.
    const size_t earlier_hashes = hashes_.size();
    for (Node* node : previous_) Advance(*node, word);
    for (size_t i = 0; i < earlier_hashes; ++i) Advance(*hashes_[i], word);
  });
  if (!message.Spend(reached_.size() + hashes_.size())) return;
  for (const std::vector<Node*>* nodes : {&reached_, &hashes_}) {
    for (Node* node : *nodes) {
      if (std::exchange(node->message, message_) == message_) continue;
      for (const Binding* binding : node->bindings) matches.push_back(binding);
    }
  }
}

void TopicRouter::Advance(Node& from, std::string_view word) {
  if (from.star) Enter(*from.star);
  if (from.literals.empty()) return;
  const auto literal = from.literals.find(ToAbsl(word));
  if (literal != from.literals.end()) Enter(*literal->second);
}

void TopicRouter::Enter(Node& node) {
  reached_.push_back(&node);
  // A `#` may match no word, so reaching its parent reaches it.
  for (Node* hash = node.hash.get(); hash != nullptr && hash->walk != walk_;
       hash = hash->hash.get()) {
    hash->walk = walk_;
    hashes_.push_back(hash);
  }
}

}  // namespace quorate::routing
