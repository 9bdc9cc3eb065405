#include "broker/catalog/topology/nodes.h"

#include <utility>

namespace quorate::catalog {

bool IncomingBindings::BySource::operator()(const BindingNode* left,
                                            const BindingNode* right) const {
  return left->source == right->source ? *left < *right : left->source->name < right->source->name;
}

void IncomingBindings::Visit(absl::FunctionRef<void(const BindingNode&)> visit) const {
  if (!empty()) visit(*first_);
  if (rest_ == nullptr) return;
  for (const BindingNode* binding : *rest_) visit(*binding);
}

void IncomingBindings::Add(const BindingNode& binding) {
  const BindingNode* later = &binding;
  if (empty() || BySource()(later, first_)) std::swap(later, first_);
  if (later == nullptr) return;
  if (rest_ == nullptr) rest_ = std::make_unique<Rest>();
  rest_->insert(later);
}

void IncomingBindings::Remove(const BindingNode& binding) {
  const BindingNode* leaving = &binding;
  if (leaving == first_) leaving = first_ = rest_ ? *rest_->begin() : nullptr;
  if (leaving == nullptr) return;
  rest_->erase(leaving);
  if (rest_->empty()) rest_.reset();
}

QueueNode* VhostNode::FindQueue(std::string_view queue) const {
  const auto found = queues.find(queue);
  return found == queues.end() ? nullptr : *found;
}

ExchangeNode* VhostNode::FindExchange(std::string_view exchange) const {
  const auto found = exchanges.find(exchange);
  return found == exchanges.end() ? nullptr : found->get();
}

}  // namespace quorate::catalog
