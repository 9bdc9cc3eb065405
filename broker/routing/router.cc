#include "broker/routing/router.h"

#include <cstdint>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "base/bytes.h"
#include "broker/message/conversion.h"
#include "broker/routing/federation.h"
#include "broker/routing/hash_router.h"
#include "broker/routing/headers_router.h"
#include "broker/routing/topic_router.h"

namespace quorate::routing {
namespace {

class FanoutRouter : public Router {
 public:
  void Add(const Binding& binding) override { bindings_.insert(&binding); }
  void Remove(const Binding& binding) override { bindings_.erase(&binding); }

  void Match(ParsedEnvelope& /*message*/, Matches& matches) override {
    for (const Binding* binding : bindings_) matches.push_back(binding);
  }

 private:
  absl::btree_set<const Binding*> bindings_;
};

class UpstreamRouter final : public FanoutRouter {
 public:
  explicit UpstreamRouter(fields::TableView arguments)
      : max_hops_(Argument(arguments, kMaxHopsArgument).AsInteger().value_or(1)),
        cluster_(Argument(arguments, kDownstreamNameArgument).AsString().value_or("")),
        vhost_(Argument(arguments, kDownstreamVhostArgument).AsString().value_or("")) {}

  void Match(ParsedEnvelope& message, Matches& matches) override {
    const fields::TableView headers = message.properties().headers.value_or(fields::TableView());
    if (message.SpendOnBytes(headers.bytes().size()) &&
        MayTravel(headers, max_hops_, {cluster_, vhost_}))
      FanoutRouter::Match(message, matches);
  }

 private:
  static fields::FieldView Argument(fields::TableView arguments, std::string_view name) {
    return arguments.Find(name).value_or(fields::FieldView());
  }

  const int64_t max_hops_;
  const std::string cluster_;
  const std::string vhost_;
};

class DirectRouter final : public Router {
 public:
  void Add(const Binding& binding) override { by_key_[binding.key].bindings.insert(&binding); }

  void Remove(const Binding& binding) override {
    const auto found = by_key_.find(binding.key);
    found->second.bindings.erase(&binding);
    if (found->second.bindings.empty()) by_key_.erase(found);
  }

  void Match(ParsedEnvelope& message, Matches& matches) override {
    ++message_;
    message.envelope().ForEachKey([&](std::string_view key) {
      const auto found = by_key_.find(ToAbsl(key));
      if (found == by_key_.end()) return;
      if (std::exchange(found->second.message, message_) == message_) return;
      for (const Binding* binding : found->second.bindings) matches.push_back(binding);
    });
  }

 private:
  struct Key {
    absl::btree_set<const Binding*> bindings;
    // The last message that had it.
    uint64_t message = 0;
  };

  absl::flat_hash_map<std::string, Key> by_key_;
  uint64_t message_ = 0;
};

}  // namespace

std::string_view ParsedEnvelope::encoded_properties() {
  if (envelope_.unconverted == nullptr) return envelope_.properties;
  if (!converted_) {
    message::ConversionScratch scratch;
    converted_ = message::AsAmqp091(*envelope_.unconverted, scratch).properties;
  }
  return *converted_;
}

const message::Properties& ParsedEnvelope::properties() {
  if (!properties_) {
    properties_ = message::Properties::Parse(encoded_properties()).value_or(message::Properties());
  }
  return *properties_;
}

std::unique_ptr<Router> MakeRouter(std::string_view type, fields::TableView arguments) {
  if (type == "direct") return std::make_unique<DirectRouter>();
  if (type == "fanout") return std::make_unique<FanoutRouter>();
  if (type == "topic") return std::make_unique<TopicRouter>();
  if (type == "headers") return std::make_unique<HeadersRouter>();
  if (type == kConsistentHashType) return std::make_unique<HashRouter>(arguments);
  if (type == kFederationUpstreamType) return std::make_unique<UpstreamRouter>(arguments);
  return nullptr;
}

}  // namespace quorate::routing
