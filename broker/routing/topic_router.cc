#include "broker/routing/topic_router.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "broker/message/mqtt_topics.h"
#include "broker/routing/subscriptions.h"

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

bool HasDot(std::string_view topic) { return topic.find('.') != std::string_view::npos; }

}  // namespace

TopicRouter::Branches& TopicRouter::Node::Branch() {
  if (branches == nullptr) branches = std::make_unique<Branches>();
  return *branches;
}

TopicRouter::Node& TopicRouter::Node::Child(std::string_view word) {
  const auto make = [&] { return std::make_unique<Node>(Node{.name = std::string(word)}); };
  Branches& all = Branch();
  if (word != "*" && word != "#")
    return **all.literals.lazy_emplace(word, [&](const auto& construct) { construct(make()); });
  std::unique_ptr<Node>& wildcard = word == "*" ? all.star : all.hash;
  if (wildcard == nullptr) wildcard = make();
  return *wildcard;
}

void TopicRouter::Node::EraseChild(const Node& child) {
  if (&child == branches->star.get()) {
    branches->star.reset();
  } else if (&child == branches->hash.get()) {
    branches->hash.reset();
  } else {
    branches->literals.erase(branches->literals.find(child.name));
  }
  DropEmptyBranches();
}

void TopicRouter::Node::DropEmptyBranches() {
  if (branches->empty()) branches.reset();
}

// A filter with dots is there twice: for routing keys, and for the levels of topics.
void TopicRouter::Add(const Binding& binding) {
  Insert(binding.key, binding);
  if (HasDot(OwnFilterOf(binding))) Insert(ExactKeyOf(OwnFilterOf(binding)), binding);
  if (binding.is_subscription) ++subscriptions_;
}

void TopicRouter::Remove(const Binding& binding) {
  Erase(binding.key, binding);
  if (HasDot(OwnFilterOf(binding))) Erase(ExactKeyOf(OwnFilterOf(binding)), binding);
  if (binding.is_subscription) --subscriptions_;
}

void TopicRouter::Insert(std::string_view key, const Binding& binding) {
  Node* node = &root_;
  ForEachWord(key, [&](std::string_view word) { node = &node->Child(word); });
  if (node->binding == nullptr) {
    node->binding = &binding;
  } else {
    node->Branch().bindings.insert(&binding);
  }
}

void TopicRouter::Erase(std::string_view key, const Binding& binding) {
  std::vector<Node*> parents;
  Node* node = &root_;
  ForEachWord(key, [&](std::string_view word) {
    parents.push_back(node);
    node = &node->Child(word);
  });
  if (node->binding == &binding) {
    node->binding = nullptr;
  } else {
    node->Branch().bindings.erase(&binding);
    node->DropEmptyBranches();
  }
  for (; !parents.empty() && node->empty(); parents.pop_back()) {
    parents.back()->EraseChild(*node);
    node = parents.back();
  }
}

void TopicRouter::Match(ParsedEnvelope& message, Matches& matches) {
  ++message_;
  const size_t first = matches.size();
  message.envelope().ForEachKey([&](std::string_view key) { MatchKey(key, message, matches); });
  if (subscriptions_ > 0) MatchSubscriptions(message, matches, first);
}

void TopicRouter::MatchSubscriptions(ParsedEnvelope& message, Matches& matches, size_t first) {
  const Envelope& envelope = message.envelope();
  if (envelope.mqtt.empty())
    return SiftSubscriptions(envelope.routing_key, nullptr, matches, first);
  auto mqtt = message::MqttEnvelope::Read(envelope.mqtt);
  // A dead letter may have been given another key.
  if (message::KeyOfTopic(mqtt.topic) != envelope.routing_key) mqtt.topic = {};
  if (HasDot(mqtt.topic)) {
    const auto keep = [&](size_t from, bool subscriptions) {
      matches.erase(std::remove_if(matches.begin() + static_cast<ptrdiff_t>(from), matches.end(),
                                   [&](const Binding* binding) {
                                     return binding->is_subscription != subscriptions;
                                   }),
                    matches.end());
      return matches.size();
    };
    const size_t others_end = keep(first, /*subscriptions=*/false);
    ++message_;
    MatchKey(ExactKeyOf(mqtt.topic), message, matches);
    keep(others_end, /*subscriptions=*/true);
  }
  SiftSubscriptions(envelope.routing_key, &mqtt, matches, first);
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
      if (node->binding != nullptr) matches.push_back(node->binding);
      if (node->branches == nullptr) continue;
      for (const Binding* binding : node->branches->bindings) matches.push_back(binding);
    }
  }
}

void TopicRouter::Advance(Node& from, std::string_view word) {
  if (from.branches == nullptr) return;
  const Branches& branches = *from.branches;
  if (branches.star) Enter(*branches.star);
  if (branches.literals.empty()) return;
  const auto literal = branches.literals.find(word);
  if (literal != branches.literals.end()) Enter(**literal);
}

void TopicRouter::Enter(Node& node) {
  reached_.push_back(&node);
  // A `#` may match no word, so reaching its parent reaches it.
  for (Branches* next = node.branches.get();
       next != nullptr && next->hash && next->hash_walk != walk_;
       next = next->hash->branches.get()) {
    next->hash_walk = walk_;
    hashes_.push_back(next->hash.get());
  }
}

}  // namespace quorate::routing
