#include "broker/message/death_history.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "broker/fields/strings.h"
#include "broker/message/properties.h"

namespace quorate::message {
namespace {

using fields::FieldType;
using fields::FieldValue;
using fields::FieldView;
using fields::TableView;

// The headers for a death's exchange, queue and reason.
using Summary = std::array<std::string_view, 3>;
constexpr Summary kFirstDeath{"x-first-death-exchange", "x-first-death-queue",
                              "x-first-death-reason"};
constexpr Summary kLastDeath{"x-last-death-exchange", "x-last-death-queue", "x-last-death-reason"};
constexpr std::string_view kDeaths = "x-death";

std::string_view NameOf(OutboxReason reason) {
  switch (reason) {
    case OutboxReason::kExpired:
      return "expired";
    case OutboxReason::kMaxLength:
      return "maxlen";
    case OutboxReason::kDeliveryLimit:
      return "delivery_limit";
    default:
      return "rejected";
  }
}

FieldView String(std::string_view text) { return {FieldType::kString, text}; }

void Append(std::string& table, std::string_view name, FieldView value) {
  fields::PutShortString(table, name);
  value.AppendTo(table);
}

std::string_view FindString(TableView table, std::string_view name) {
  return table.Find(name).value_or(FieldView()).AsString().value_or("");
}

bool IsIn(const Summary& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

void AppendSummary(std::string& headers, const Summary& names, const Death& death) {
  Append(headers, names[0], String(death.exchange));
  Append(headers, names[1], String(death.queue));
  Append(headers, names[2], String(NameOf(death.reason)));
}

std::string NewEntry(const Death& death) {
  std::string keys;
  for (const std::string_view key : death.routing_keys) String(key).AppendTo(keys);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(death.time.time_since_epoch());
  std::string entry;
  Append(entry, "count", FieldValue::Integer(1));
  Append(entry, "reason", String(NameOf(death.reason)));
  Append(entry, "queue", String(death.queue));
  Append(entry, "time", FieldValue::Timestamp(seconds.count()));
  Append(entry, "exchange", String(death.exchange));
  Append(entry, "routing-keys", {FieldType::kArray, keys});
  if (death.expiration) Append(entry, "original-expiration", String(*death.expiration));
  return entry;
}

std::string CountedAgain(TableView entry) {
  std::string counted;
  for (const auto& [name, value] : entry) {
    if (name == "count") {
      Append(counted, name, FieldValue::Integer(value.AsInteger().value_or(0) + 1));
    } else {
      Append(counted, name, value);
    }
  }
  return counted;
}

std::string_view TextOf(std::optional<fields::FieldView> field) {
  return field.value_or(fields::FieldView()).AsString().value_or("");
}

std::optional<fields::FieldView> FirstItem(std::optional<fields::FieldView> field) {
  const auto items = field.value_or(fields::FieldView()).AsArray();
  if (!items || items->empty()) return std::nullopt;
  return *items->begin();
}

}  // namespace

std::optional<Origin> OriginOf(const Record& record) {
  return record.dead_lettered ? ClaimedOriginOf(record) : std::nullopt;
}

std::optional<Origin> ClaimedOriginOf(const Record& record) {
  const absl::StatusOr<Properties> properties = Properties::Parse(record.properties);
  if (!properties.ok()) return std::nullopt;
  const auto death =
      FirstItem(properties->FindHeader("x-death")).value_or(fields::FieldView()).AsTable();
  if (!death) return std::nullopt;
  const Origin origin{TextOf(death->Find("queue")), TextOf(death->Find("exchange")),
                      TextOf(FirstItem(death->Find("routing-keys")))};
  // A publisher may have written it.
  if (std::max(origin.exchange.size(), origin.routing_key.size()) > fields::kMaxShortString)
    return std::nullopt;
  return origin;
}

void DeathHistory::Record(TableView headers, bool continues, const Death& death) {
  fields::ArrayView earlier("");
  headers_.clear();
  for (const auto& [name, value] : headers) {
    if (name == kDeaths) {
      if (continues) earlier = value.AsArray().value_or(earlier);
    } else if (!IsIn(kLastDeath, name) && (continues || !IsIn(kFirstDeath, name))) {
      Append(headers_, name, value);
    }
  }
  EncodeDeaths(earlier, death);
  Append(headers_, kDeaths, {FieldType::kArray, deaths_});
  if (!continues) AppendSummary(headers_, kFirstDeath, death);
  AppendSummary(headers_, kLastDeath, death);
}

// There is one entry for each queue and reason. It describes the first such death, counts them all,
// and moves to the front with each.
void DeathHistory::EncodeDeaths(fields::ArrayView earlier, const Death& death) {
  visits_.assign(1, {death.queue, death.reason == OutboxReason::kRejected});
  std::optional<TableView> repeated;
  std::string others;
  for (const FieldView item : earlier) {
    const TableView entry = item.AsTable().value_or(TableView());
    const std::string_view queue = FindString(entry, "queue");
    const std::string_view reason = FindString(entry, "reason");
    if (queue == death.queue && reason == NameOf(death.reason)) {
      repeated = entry;
    } else {
      visits_.push_back({queue, reason == NameOf(OutboxReason::kRejected)});
      item.AppendTo(others);
    }
  }
  const std::string latest = repeated ? CountedAgain(*repeated) : NewEntry(death);
  deaths_.clear();
  FieldView(FieldType::kTable, latest).AppendTo(deaths_);
  deaths_ += others;
}

bool DeathHistory::HasDiedIn(std::string_view queue) const {
  return std::ranges::find(visits_, queue, &Visit::queue) != visits_.end();
}

bool DeathHistory::WouldCycle(std::string_view queue) const {
  for (const Visit& visit : visits_) {
    if (visit.rejected) return false;
    if (visit.queue == queue) return true;
  }
  return false;
}

}  // namespace quorate::message
