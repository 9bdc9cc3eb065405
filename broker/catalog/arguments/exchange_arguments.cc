#include "broker/catalog/arguments/exchange_arguments.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/log.h"
#include "broker/catalog/arguments/arguments.h"
#include "broker/routing/federation.h"
#include "broker/routing/hash_router.h"

namespace quorate::catalog {
namespace {

using routing::HashRouter;

constexpr std::string_view kAlternateArgument = "alternate-exchange";
constexpr std::string_view kDelayedTypeArgument = "x-delayed-type";

constexpr auto kUnimplementedTypes =
    std::to_array<std::string_view>({"x-local-random", "x-random", "x-modulus-hash",
                                     "x-recent-history", "x-jms-topic", "x-message-deduplication"});

std::string WhyUnavailable(std::string_view type) {
  if (std::ranges::find(kUnimplementedTypes, type) != kUnimplementedTypes.end()) {
    return Text("exchange type '", type, "' is not implemented");
  }
  return Text("unknown exchange type '", type, "'");
}

void CheckHashSource(ArgumentReader& reader) {
  const auto header = reader.Name(HashRouter::kHeaderArgument);
  const auto property = reader.String(HashRouter::kPropertyArgument);
  if (!property) return;
  if (header) {
    reader.Refuse(HashRouter::kPropertyArgument,
                  "hash-header and hash-property are mutually exclusive");
  } else if (!HashRouter::CanHashProperty(*property)) {
    reader.Refuse(HashRouter::kPropertyArgument, Text("Unsupported property: ", *property));
  }
}

}  // namespace

ExchangeSettings ReadExchangeSettings(const proto::ExchangeDefinition& definition) {
  ArgumentReader reader(Resource::OfExchange(definition.vhost(), definition.name()),
                        definition.arguments());
  const bool delayed = definition.type() == kDelayedExchangeType;
  const std::string_view type = delayed ? reader.String(kDelayedTypeArgument).value_or("")
                                        : std::string_view(definition.type());

  ExchangeSettings settings;
  settings.router = routing::MakeRouter(type, fields::TableView(definition.arguments()));
  if (delayed && (!settings.router || type == routing::kFederationUpstreamType)) {
    reader.Refuse(kDelayedTypeArgument, "'x-delayed-type' must be an existing exchange type");
  } else if (!settings.router) {
    reader.Refuse(PreconditionFailed(WhyUnavailable(type)));
  }
  if (type == routing::kConsistentHashType) CheckHashSource(reader);
  if (type == routing::kFederationUpstreamType && !reader.Integer(routing::kMaxHopsArgument))
    reader.Refuse(routing::kMaxHopsArgument, "it is missing");
  reader.Name(kAlternateArgument);
  if (reader.Bool("x-message-deduplication").value_or(false)) {
    reader.Refuse("x-message-deduplication", "only queues deduplicate");
  }
  if (reader.Bool("x-delayed-exchange").value_or(false)) {
    reader.Refuse("x-delayed-exchange", "use the exchange type 'x-delayed-message'");
  }
  settings.refusal = reader.refusal();
  return settings;
}

std::optional<std::string> AlternateOf(const Exchange& exchange) {
  auto field = fields::TableView(exchange.arguments).Find(kAlternateArgument);
  if (!field) field = fields::TableView(exchange.policies.definition).Find(kAlternateArgument);
  return std::optional<std::string>(field ? field->AsString() : std::nullopt);
}

Refusal CheckEquivalent(const proto::ExchangeDefinition& received, const Exchange& current) {
  Comparison comparison(Resource::OfExchange(current.vhost, current.name), received.arguments(),
                        current.arguments);
  comparison.Strings("type", received.type(), current.type);
  comparison.Flags("durable", received.durable(), current.durable);
  comparison.Flags("auto_delete", received.auto_delete(), current.auto_delete);
  comparison.Flags("internal", received.internal(), current.internal);
  comparison.Argument(kAlternateArgument);
  if (current.delayed_queue) comparison.Argument(kDelayedTypeArgument);
  if (current.type == routing::kFederationUpstreamType)
    comparison.Argument(routing::kMaxHopsArgument);
  return comparison.refusal();
}

}  // namespace quorate::catalog
