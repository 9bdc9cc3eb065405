#include "broker/links/carriers/carrier.h"

#include <xxhash.h>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::links {
namespace {

// How often it asks for its lag, while messages move and while none do.
constexpr Duration kBusyCountPeriod = std::chrono::seconds(1);
constexpr Duration kIdleCountPeriod = std::chrono::seconds(5);
constexpr Duration kLongestClose{500};
constexpr Duration kLongestCleanUp = std::chrono::seconds(30);

Flow::Plan WithPace(Flow::Plan plan, const CarrierSettings& settings) {
  plan.prefetch = settings.prefetch;
  plan.awaits_confirms = settings.awaits_confirms;
  return plan;
}

}  // namespace

Carrier::Carrier(const Surroundings& surroundings, LinkId id, proto::LinkDefinition definition,
                 const CarrierSettings& settings, Flow::Plan plan)
    : Link(surroundings, std::move(id), std::move(definition), settings.reconnect_delay),
      source_(context_, settings.sources),
      destination_(context_, settings.destinations),
      flow_(context_, source_, destination_, WithPace(std::move(plan), settings), *this) {}

void Carrier::Work(bool is_tick) {
  source_.Advance();
  destination_.Advance();
  if (is_tick) Steer();
  flow_.Advance();

  const auto& tally = flow_.tally();
  const bool is_calm = tally && tally->waiting + tally->held == 0 &&
                       flow_.arrived() == arrived_when_counted_ &&
                       flow_.state() == proto::LinkStatus::RUNNING;
  if (flow_.is_source_prepared() &&
      context_.Now() - counted_at_ < (is_calm ? kIdleCountPeriod : kBusyCountPeriod))
    return;
  if (flow_.is_source_prepared()) counted_at_ = context_.Now();
  arrived_when_counted_ = flow_.arrived();
  flow_.Count();
}

bool Carrier::WindDown(Duration elapsed) {
  flow_.Allow(0);
  if (!flow_.idle() && elapsed < kLongestStop - kLongestClose) {
    flow_.Advance();
    return false;
  }
  flow_.Retire();
  if (!leftover_.empty() && elapsed >= kLongestCleanUp) {
    LogWarning(context_.title, " in vhost '", id_.vhost, "' has gone, and could not remove ",
               std::exchange(leftover_, ""), " at ", source_.address().shown,
               ". Remove that, or it will fill up");
    clean_up_.reset();
  }
  if (!leftover_.empty()) {
    source_.Advance();
    if (source_.client() != nullptr && clean_up_) {
      source_.client()->Run(*std::exchange(clean_up_, std::nullopt), lifetime_,
                            [this](const Answer& outcome) {
                              if (outcome.ok()) leftover_.clear();
                              context_.wake();
                            });
    }
    return false;
  }
  if (!closing_since_) closing_since_ = elapsed;
  const bool is_source_closed = source_.Close();
  return (destination_.Close() && is_source_closed) || elapsed - *closing_since_ >= kLongestClose;
}

void Carrier::DescribeWork(proto::LinkStatus& status) const {
  status.set_source_uri(source_.address().shown);
  status.set_destination_uri(destination_.address().shown);
  status.set_held(flow_.held());
  if (const auto& tally = flow_.tally()) status.set_lag(tally->waiting + flow_.held());
}

Amendment::Amendment(Cargo& cargo)
    : cargo_(cargo),
      original_(message::Properties::Parse(cargo.properties).value_or(message::Properties())),
      properties_(original_),
      headers_(original_.headers.value_or(fields::TableView())) {}

Amendment::~Amendment() {
  properties_.headers = original_.headers || !headers_.bytes().empty()
                            ? std::optional(headers_.view())
                            : std::nullopt;
  if (properties_ != original_) cargo_.properties = properties_.Encode();
}

void Prepend(fields::Table& table, std::string_view name, fields::TableView entry) {
  std::string items;
  fields::FieldValue::Nested(entry).view().AppendTo(items);
  if (const auto earlier = table.view().Find(name); earlier && earlier->AsArray())
    items += earlier->payload();
  table.Set(name, {fields::FieldType::kArray, items});
}

std::string FitName(std::string_view name, size_t most_bytes) {
  if (name.size() <= most_bytes) return std::string(name);
  const std::string hash = absl::StrCat("~", absl::Hex(XXH3_64bits(name.data(), name.size())));
  name = name.substr(0, most_bytes - hash.size());
  while (!fields::IsUtf8(name)) name.remove_suffix(1);
  return Text(name, hash);
}

}  // namespace quorate::links
