#include "broker/amqp091/header_fitting.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "broker/fields/strings.h"
#include "broker/message/properties.h"

namespace quorate::amqp091 {
namespace {

// In the order in which they are given up.
constexpr auto kBrokerHeaders = std::to_array<std::string_view>({
    "x-first-death-exchange",
    "x-first-death-queue",
    "x-first-death-reason",
    "x-last-death-exchange",
    "x-last-death-queue",
    "x-last-death-reason",
    "x-death",
    "x-delay",
    "x-delivery-count",
});

class Fitting {
 public:
  Fitting(const message::Properties& properties, size_t room)
      : properties_(properties),
        headers_(properties.headers.value_or(fields::TableView())),
        room_(room) {
    properties_.headers = fields::TableView();
    other_bytes_ = properties_.Encode().size();
  }

  std::string Encode() {
    properties_.headers = headers_.view();
    if (headers_.view().empty()) properties_.headers.reset();
    return properties_.Encode();
  }

  void ShortenHistory() {
    const auto deaths = headers_.view().Find("x-death").value_or(fields::FieldView()).AsArray();
    if (!deaths || deaths->empty()) return;
    std::vector<fields::FieldValue> entries;
    for (const fields::FieldView death : *deaths) entries.push_back(WithoutCopies(death));
    headers_.Set("x-death", fields::FieldValue::Array(entries));
    for (size_t freed = 0; freed < Excess() && entries.size() > 1; entries.pop_back()) {
      freed += entries.back().view().payload().size();
    }
    headers_.Set("x-death", fields::FieldValue::Array(entries));
  }

  void OmitBrokerHeaders() {
    for (const std::string_view name : kBrokerHeaders) {
      if (Excess() > 0) headers_.Erase(name);
    }
  }

  void OmitLargestHeaders() {
    if (Excess() == 0 || headers_.view().empty()) return;
    std::vector<std::string> entries;
    for (const auto& [name, value] : headers_.view()) {
      fields::PutShortString(entries.emplace_back(), name);
      value.AppendTo(entries.back());
    }
    std::vector<size_t> by_size(entries.size());
    std::iota(by_size.begin(), by_size.end(), 0);
    std::ranges::stable_sort(by_size, std::greater<>(),
                             [&](size_t i) { return entries[i].size(); });

    const size_t needed = Excess() + Tally(0).size();
    size_t omitted = 0;
    for (size_t freed = 0; freed < needed && omitted < entries.size(); ++omitted) {
      std::string& entry = entries[by_size[omitted]];
      freed += entry.size();
      entry.clear();
    }
    std::string rest;
    for (const std::string& entry : entries) rest += entry;
    headers_ = fields::Table(fields::TableView(rest + Tally(omitted)));
  }

 private:
  static fields::FieldValue WithoutCopies(fields::FieldView death) {
    const fields::TableView entry = death.AsTable().value_or(fields::TableView());
    const auto keys = entry.Find("routing-keys").value_or(fields::FieldView()).AsArray();
    if (!keys || keys->empty()) return fields::FieldValue(death);
    const fields::FieldValue first(*keys->begin());
    return fields::FieldValue::Nested(
        fields::Table(entry).Set("routing-keys", fields::FieldValue::Array({&first, 1})).view());
  }

  static std::string Tally(size_t omitted) {
    return fields::Table()
        .Set(message::kOmittedHeader, fields::FieldValue::Integer(static_cast<int64_t>(omitted)))
        .bytes();
  }

  size_t Excess() const { return std::max(other_bytes_ + headers_.bytes().size(), room_) - room_; }

  message::Properties properties_;
  fields::Table headers_;
  const size_t room_;
  size_t other_bytes_ = 0;
};

}  // namespace

size_t PublishedSize(std::string_view properties) {
  const absl::StatusOr<message::Properties> parsed = message::Properties::Parse(properties);
  if (!parsed.ok()) return properties.size();
  Fitting fitting(*parsed, /*room=*/0);
  fitting.OmitBrokerHeaders();
  return fitting.Encode().size();
}

std::string FitProperties(std::string_view properties, size_t room) {
  Fitting fitting(message::Properties::Parse(properties).value_or(message::Properties()), room);
  fitting.ShortenHistory();
  fitting.OmitBrokerHeaders();
  fitting.OmitLargestHeaders();
  return fitting.Encode();
}

}  // namespace quorate::amqp091
