#include "broker/routing/hash_router.h"

#include <xxhash.h>

#include <boost/endian/conversion.hpp>
#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "base/log.h"

namespace quorate::routing {
namespace {

uint64_t HashBytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t HashNumber(uint64_t number) {
  number = boost::endian::native_to_little(number);
  return XXH3_64bits(&number, sizeof number);
}

std::optional<int64_t> WeightOf(const Binding& binding) {
  int64_t weight = 0;
  if (!absl::SimpleAtoi(binding.key, &weight)) return std::nullopt;
  return weight;
}

std::optional<std::string_view> FindString(fields::TableView table, std::string_view name) {
  return table.Find(name).value_or(fields::FieldView()).AsString();
}

}  // namespace

HashRouter::HashRouter(fields::TableView arguments) {
  if (const auto header = FindString(arguments, kHeaderArgument)) {
    source_ = Source::kHeader;
    header_ = *header;
  } else if (const auto property = FindString(arguments, kPropertyArgument)) {
    source_ = SourceOfProperty(*property).value_or(Source::kRoutingKey);
  }
}

std::optional<HashRouter::Source> HashRouter::SourceOfProperty(std::string_view name) {
  if (name == "message_id") return Source::kMessageId;
  if (name == "correlation_id") return Source::kCorrelationId;
  if (name == "timestamp") return Source::kTimestamp;
  return std::nullopt;
}

bool HashRouter::CanHashProperty(std::string_view name) {
  return SourceOfProperty(name).has_value();
}

std::optional<std::string> HashRouter::FindFault(const Binding& binding) const {
  const auto weight = WeightOf(binding);
  if (!weight) return Text("The binding key must be an integer: <<\"", binding.key, "\">>");
  if (*weight < 1) return "The binding key must be greater than 0";
  return std::nullopt;
}

void HashRouter::Add(const Binding& binding) {
  // A queue and an exchange may share a name. Equal draws would be decided by their addresses,
  // which differ between nodes.
  const uint64_t seed = HashBytes(binding.destination) + (binding.to_exchange ? 1 : 0);
  candidates_[&binding] = {seed, static_cast<double>(WeightOf(binding).value_or(1))};
}

void HashRouter::Remove(const Binding& binding) { candidates_.erase(&binding); }

uint64_t HashRouter::HashOf(ParsedEnvelope& message) const {
  switch (source_) {
    case Source::kRoutingKey:
      break;
    case Source::kHeader: {
      const fields::FieldView value =
          message.properties().FindHeader(header_).value_or(fields::FieldView());
      const auto number = value.AsInteger();
      return number ? HashNumber(static_cast<uint64_t>(*number)) : HashBytes(value.payload());
    }
    case Source::kMessageId:
      return HashBytes(message.properties().message_id.value_or(""));
    case Source::kCorrelationId:
      return HashBytes(message.properties().correlation_id.value_or(""));
    case Source::kTimestamp:
      return HashNumber(message.properties().timestamp.value_or(0));
  }
  return HashBytes(message.envelope().routing_key);
}

void HashRouter::Match(ParsedEnvelope& message, Matches& matches) {
  const size_t searched = source_ == Source::kHeader ? message.encoded_properties().size() : 0;
  if (!message.SpendOnBytes(searched) || !message.Spend(candidates_.size())) return;
  const uint64_t hash = HashOf(message);
  const Binding* winner = nullptr;
  double best = std::numeric_limits<double>::infinity();
  for (const auto& [binding, candidate] : candidates_) {
    // The least of exponential draws falls to each in proportion to its rate, here the weight.
    const double uniform = static_cast<double>(HashNumber(hash ^ candidate.seed) >> 11) * 0x1p-53;
    // The logarithm is at least `uniform`, so most candidates lose without it.
    if (uniform / candidate.weight > best) continue;
    const double draw = -std::log1p(-uniform) / candidate.weight;
    if (draw < best) {
      best = draw;
      winner = binding;
    }
  }
  if (winner != nullptr) matches.push_back(winner);
}

}  // namespace quorate::routing
