#include "broker/amqp10/filters/expression.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <utility>

#include "base/bytes.h"

namespace quorate::amqp10 {

namespace {

using message::amqp10::Value;
using Number = Expression::Number;
using Operator = Expression::Operator;
// The first is unknown. Text, binaries and UUIDs are all bytes.
using Scalar = std::variant<std::monostate, bool, Number, std::string_view>;

Scalar ScalarOf(const Value& value) {
  if (value.is_null()) return {};
  if (const auto truth = value.AsBool()) return *truth;
  if (const auto number = value.AsUnsigned()) return Number{static_cast<long double>(*number)};
  if (const auto number = value.AsSigned() ? value.AsSigned() : value.AsTimestamp())
    return Number{static_cast<long double>(*number)};
  if (const auto number = value.AsDouble()) return Number{*number, /*is_integer=*/false};
  return value.payload;
}

bool IsKnown(const Scalar& scalar) { return !std::holds_alternative<std::monostate>(scalar); }

std::optional<bool> TruthOf(const Scalar& scalar) {
  const bool* truth = std::get_if<bool>(&scalar);
  return truth != nullptr ? std::optional(*truth) : std::nullopt;
}

std::partial_ordering Order(const Scalar& left, const Scalar& right) {
  if (left.index() != right.index()) return std::partial_ordering::unordered;
  if (const auto* number = std::get_if<Number>(&left))
    return number->value <=> std::get<Number>(right).value;
  if (const auto* text = std::get_if<std::string_view>(&left))
    return *text <=> std::get<std::string_view>(right);
  return TruthOf(left) == TruthOf(right) ? std::partial_ordering::equivalent
                                         : std::partial_ordering::unordered;
}

Scalar Compare(Operator what, const Scalar& left, const Scalar& right) {
  if (!IsKnown(left) || !IsKnown(right)) return {};
  const std::partial_ordering order = Order(left, right);
  if (what == Operator::kEqual || what == Operator::kUnequal)
    return std::is_eq(order) == (what == Operator::kEqual);
  if (TruthOf(left)) return false;
  if (what == Operator::kLess) return std::is_lt(order);
  if (what == Operator::kAtMost) return std::is_lteq(order);
  return what == Operator::kGreater ? std::is_gt(order) : std::is_gteq(order);
}

Scalar Calculate(Operator what, const Scalar& first, const Scalar& second) {
  const auto* left = std::get_if<Number>(&first);
  const auto* right = std::get_if<Number>(&second);
  if (left == nullptr || right == nullptr) return {};
  const bool are_integers = left->is_integer && right->is_integer;
  if (what == Operator::kPlus) return Number{left->value + right->value, are_integers};
  if (what == Operator::kMinus) return Number{left->value - right->value, are_integers};
  if (what == Operator::kTimes) return Number{left->value * right->value, are_integers};
  if (right->value == 0) return {};
  // Rounded as a double, so that it equals one that a publisher has computed.
  if (what == Operator::kOver)
    return Number{static_cast<double>(left->value / right->value), /*is_integer=*/false};
  return are_integers ? Scalar(Number{std::fmod(left->value, right->value)}) : Scalar();
}

size_t AfterCharacter(std::string_view text, size_t position) {
  for (++position; position < text.size() && (text[position] & 0xc0) == 0x80;) ++position;
  return position;
}

// After a mismatch, only the latest wildcard for any text needs to take more.
bool Fits(std::string_view text, std::u16string_view pattern, size_t& steps_left) {
  size_t at = 0;
  size_t next = 0;
  std::optional<std::pair<size_t, size_t>> retry;
  while (at < text.size()) {
    const size_t before = at;
    if (steps_left == 0) return false;
    if (next < pattern.size() && pattern[next] == Expression::kAnyText) {
      if (++next == pattern.size()) return true;
      retry = {at, next};
    } else if (next < pattern.size() && (pattern[next] == Expression::kAnyCharacter ||
                                         pattern[next] == static_cast<uint8_t>(text[at]))) {
      at = pattern[next++] == Expression::kAnyCharacter ? AfterCharacter(text, at) : at + 1;
    } else if (retry) {
      at = retry->first = AfterCharacter(text, retry->first);
      next = retry->second;
    } else {
      return false;
    }
    steps_left -= std::min(steps_left, at > before ? at - before : 1);
  }
  return pattern.find_first_not_of(Expression::kAnyText, next) == std::u16string_view::npos;
}

}  // namespace

// Operands come before their operators, so one pass in order gives every term its value.
class Expression::Evaluation {
 public:
  Evaluation(const Expression& expression, const message::amqp10::Sections& message, WallTime now)
      : message_(message), now_(now), named_(expression.names_.size()) {
    values_.reserve(expression.terms_.size());
    if (!named_.empty()) {
      message.application_properties.ForEachEntry([&](const Value& key, const Value& value) {
        const auto wanted = expression.names_.find(ToAbsl(key.payload));
        if (wanted != expression.names_.end()) named_[wanted->second] = ScalarOf(value);
      });
    }
    for (const Node& node : expression.terms_) values_.push_back(std::visit(*this, node));
  }

  bool is_true() const { return TruthOf(values_.back()) == true; }

  Scalar operator()(std::monostate unknown) const { return unknown; }
  Scalar operator()(bool truth) const { return truth; }
  Scalar operator()(const Number& number) const { return number; }
  Scalar operator()(const std::string& text) const { return std::string_view(text); }
  Scalar operator()(message::amqp10::Property field) const {
    return ScalarOf(message_.property(field));
  }
  Scalar operator()(const Lookup& lookup) const { return named_[lookup.name]; }

  Scalar operator()(const Pattern& like) {
    const auto* text = std::get_if<std::string_view>(&values_[like.text]);
    return text != nullptr ? Scalar(Fits(*text, like.pattern, steps_left_)) : Scalar();
  }

  Scalar operator()(const Membership& in) const {
    if (!IsKnown(values_[in.item])) return {};
    return std::ranges::any_of(in.choices, [&](Term choice) {
      return std::is_eq(Order(values_[in.item], values_[choice]));
    });
  }

  Scalar operator()(const Application& applied) const {
    constexpr uint64_t kUsualPriority = 4;
    if (applied.what == Operator::kNow)
      return Number{static_cast<long double>(now_.time_since_epoch().count())};
    if (applied.what == Operator::kPriority)
      return Number{static_cast<long double>(
          message_.header.Items<2>()[1].AsUnsigned().value_or(kUsualPriority))};
    const Scalar& left = values_[applied.left];
    const Scalar& right = values_[applied.right];
    if (applied.what == Operator::kIsNull) return !IsKnown(left);
    if (applied.what == Operator::kNot)
      return TruthOf(left) ? Scalar(TruthOf(left) == false) : Scalar();
    if (applied.what >= Operator::kPlus) return Calculate(applied.what, left, right);
    if (applied.what >= Operator::kEqual) return Compare(applied.what, left, right);
    const bool decisive = applied.what == Operator::kOr;
    if (TruthOf(left) == decisive || TruthOf(right) == decisive) return decisive;
    return TruthOf(left) && TruthOf(right) ? Scalar(!decisive) : Scalar();
  }

 private:
  const message::amqp10::Sections& message_;
  const WallTime now_;
  std::vector<Scalar> named_;
  std::vector<Scalar> values_;
  size_t steps_left_ = kMostSteps;
};

Expression::Term Expression::Add(Node node) {
  bytes_ += sizeof node;
  terms_.push_back(std::move(node));
  return terms_.size() - 1;
}

Expression::Term Expression::Constant(const Value& value) {
  const Scalar scalar = ScalarOf(value);
  if (const auto* text = std::get_if<std::string_view>(&scalar)) return Text(std::string(*text));
  if (const auto* number = std::get_if<Number>(&scalar)) return Constant(*number);
  return IsKnown(scalar) ? Truth(std::get<bool>(scalar)) : Add({});
}

Expression::Term Expression::Text(std::string text) {
  bytes_ += text.size();
  return Add(std::move(text));
}

Expression::Term Expression::ApplicationProperty(std::string_view name) {
  bytes_ += name.size();
  return Add(Lookup{names_.emplace(name, names_.size()).first->second});
}

Expression::Term Expression::Like(Term text, std::u16string pattern) {
  bytes_ += 2 * pattern.size();
  return Add(Pattern{text, std::move(pattern)});
}

Expression::Term Expression::In(Term item, std::vector<Term> choices) {
  return Add(Membership{item, std::move(choices)});
}

bool Expression::Matches(const message::amqp10::Sections& message, WallTime now) const {
  return empty() || Evaluation(*this, message, now).is_true();
}

}  // namespace quorate::amqp10
