#include "broker/amqp10/filters/filter_set.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "broker/amqp10/filters/sql.h"
#include "broker/message/conversion.h"

namespace quorate::amqp10 {

namespace {

using fields::FieldValue;

constexpr Descriptor kOffset{0, "rabbitmq:stream-offset-spec"};
constexpr Descriptor kValues{0, "rabbitmq:stream-filter"};
constexpr Descriptor kUnfiltered{0, "rabbitmq:stream-match-unfiltered"};
constexpr Descriptor kSql{0x120, "amqp:sql-filter"};
constexpr Descriptor kProperties{0x173, "amqp:properties-filter"};
constexpr Descriptor kApplicationProperties{0x174, "amqp:application-properties-filter"};
constexpr Descriptor kJmsSelector{0x468c'0000'0004, "apache.org:selector-filter:string"};

// Each message is tried against them all.
constexpr size_t kMostConditions = 3;

std::optional<FieldValue> OffsetOf(const Value& value) {
  if (const auto time = value.AsTimestamp())
    return FieldValue::Timestamp(std::max<int64_t>(*time, 0) / 1000);
  if (const auto text = value.AsText()) return FieldValue::String(*text);
  if (const auto offset = value.AsUnsigned())
    return FieldValue::Integer(static_cast<int64_t>(std::min<uint64_t>(*offset, INT64_MAX)));
  if (const auto offset = value.AsSigned(); offset && *offset >= 0)
    return FieldValue::Integer(*offset);
  return std::nullopt;
}

// Whether a message could have that value there.
bool Suits(message::amqp10::Property field, const Value& value) {
  using enum message::amqp10::Property;
  if (field == kMessageId || field == kCorrelationId)
    return value.AsText() || value.AsBinary() || value.AsUnsigned() || value.code == Code::kUuid;
  if (field == kAbsoluteExpiryTime || field == kCreationTime)
    return value.AsTimestamp().has_value();
  if (field == kGroupSequence) return value.AsUnsigned().has_value();
  return field == kUserId ? value.AsBinary().has_value() : value.AsText().has_value();
}

// "&p:" asks for a prefix and "&s:" for a suffix, and "&&" stands for "&".
std::optional<Expression::Term> Match(Expression& condition, Expression::Term field,
                                      const Value& wanted) {
  const bool is_string = wanted.code == Code::kString8 || wanted.code == Code::kString32;
  const std::string_view text = is_string ? wanted.payload : "";
  if (!text.starts_with('&'))
    return condition.Apply(Expression::Operator::kEqual, field, condition.Constant(wanted));
  if (text.starts_with("&&"))
    return condition.Apply(Expression::Operator::kEqual, field,
                           condition.Text(std::string(text.substr(1))));
  if (!text.starts_with("&p:") && !text.starts_with("&s:")) return std::nullopt;
  std::u16string pattern;
  for (const char c : text.substr(3)) pattern.push_back(static_cast<uint8_t>(c));
  pattern.insert(text[1] == 'p' ? pattern.end() : pattern.begin(), Expression::kAnyText);
  return condition.Like(field, std::move(pattern));
}

}  // namespace

FilterSet::FilterSet(const Value& map) {
  if (!map.is_map()) return;
  Writer out(in_effect_);
  out.Compound(Code::kMap32, [&] {
    size_t count = 0;
    map.ForEachEntry([&](const Value& key, const Value& filter) {
      const std::string fault = Add(key.AsText().value_or(""), filter);
      if (fault_.empty() && !fault.empty())
        fault_ = Text("the filter '", key.payload.substr(0, 100), "' has no effect: ", fault);
      if (!fault.empty()) return;
      out.Raw(key.encoded);
      out.Raw(filter.encoded);
      count += 2;
    });
    return count;
  });
}

bool FilterSet::HasJmsSelector(const Value& map) {
  bool selects = false;
  map.ForEachEntry([&](const Value& /*key*/, const Value& filter) {
    selects = selects || (filter.Is(kJmsSelector) && !filter.payload.empty());
  });
  return selects;
}

size_t FilterSet::bytes() const {
  size_t bytes = arguments_.bytes().size() + in_effect_.size();
  for (const Expression& condition : conditions_) bytes += condition.bytes();
  return bytes;
}

std::string FilterSet::Add(std::string_view name, const Value& filter) {
  // Older clients name these three without describing them.
  const auto is = [&](const Descriptor& type) {
    return filter.descriptor().is_null() ? name == type.name : filter.Is(type);
  };
  const auto set = [&](std::string_view argument,
                       const std::optional<FieldValue>& value) -> std::string {
    if (!value || arguments_.view().Find(argument))
      return "its value is of the wrong type, or it comes twice";
    arguments_.Set(argument, *value);
    return "";
  };
  if (is(kOffset)) return set("x-stream-offset", OffsetOf(filter));
  if (is(kUnfiltered))
    return set(
        "x-stream-match-unfiltered",
        filter.AsBool() ? std::optional(FieldValue::Bool(filter.AsBool() == true)) : std::nullopt);
  if (is(kValues)) {
    std::vector<FieldValue> values;
    filter.ForEachItem([&](const Value& item) {
      if (item.AsText()) values.push_back(FieldValue::String(item.payload));
    });
    return set("x-stream-filter",
               values.empty() ? std::nullopt : std::optional(FieldValue::Array(values)));
  }
  if (conditions_.size() == kMostConditions)
    return Text("a source takes ", kMostConditions, " expressions at most");
  if (filter.Is(kSql)) return AddSql(filter);
  if (filter.Is(kProperties) || filter.Is(kApplicationProperties))
    return AddFields(filter, filter.Is(kApplicationProperties));
  return "it is of an unknown type";
}

std::string FilterSet::AddSql(const Value& filter) {
  absl::StatusOr<Expression> parsed = ParseSql(filter.AsText().value_or(""));
  if (!parsed.ok()) return std::string(parsed.status().message());
  conditions_.push_back(*std::move(parsed));
  return "";
}

std::string FilterSet::AddFields(const Value& filter, bool is_of_application) {
  if (!filter.is_map() || filter.count == 0 || filter.count > 2 * kMostFields)
    return Text("it must be a map of 1 to ", kMostFields, " fields");
  Expression condition;
  Expression::Term all = condition.Truth(true);
  bool is_valid = true;
  filter.ForEachEntry([&](const Value& key, const Value& wanted) {
    const auto property = PropertyNamed(key.payload, '-');
    is_valid =
        is_valid && key.AsText() && (is_of_application || (property && Suits(*property, wanted)));
    if (!is_valid) return;
    const Expression::Term field = property && !is_of_application
                                       ? condition.Property(*property)
                                       : condition.ApplicationProperty(key.payload);
    // Null matches any value.
    const std::optional<Expression::Term> match =
        wanted.is_null() ? condition.Apply(Expression::Operator::kNot,
                                           condition.Apply(Expression::Operator::kIsNull, field))
                         : Match(condition, field, wanted);
    is_valid = match.has_value();
    all = condition.Apply(Expression::Operator::kAnd, all, match.value_or(all));
  });
  if (!is_valid)
    return "a field is unknown, or its value is of the wrong type or begins with a lone &";
  conditions_.push_back(std::move(condition));
  return "";
}

bool FilterSet::Passes(const message::Record& record, WallTime now) const {
  if (conditions_.empty()) return true;
  std::string converted;
  if (record.format != message::Format::kAmqp10)
    message::BeginAmqp10({.properties = record.properties}, {}, converted);
  const auto sections =
      message::amqp10::Sections::Split(converted.empty() ? record.body : converted);
  return sections && std::ranges::all_of(conditions_, [&](const Expression& condition) {
           return condition.Matches(*sections, now);
         });
}

}  // namespace quorate::amqp10
