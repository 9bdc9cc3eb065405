#include "broker/amqp10/filters/sql.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/amqp10/filters/sql_tokens.h"
#include "broker/fields/strings.h"

namespace quorate::amqp10 {

namespace {

using Kind = SqlToken::Kind;
using Operator = Expression::Operator;
using Term = Expression::Term;

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xc0) != 0x80; });
}

// Descends by precedence. The limit on tokens bounds how deep. After a fault it takes no more
// tokens. NOLINTBEGIN(misc-no-recursion)
class SqlParser {
 public:
  explicit SqlParser(std::vector<SqlToken> tokens) : tokens_(std::move(tokens)) {}

  absl::StatusOr<Expression> Parse() && {
    Disjunction();
    if (next_ < tokens_.size()) Unexpected();
    if (!fault_.empty()) return absl::InvalidArgumentError(fault_);
    return std::move(built_);
  }

 private:
  using Signs = std::initializer_list<std::pair<std::string_view, Operator>>;

  void Fail(std::string fault) {
    if (fault_.empty()) fault_ = std::move(fault);
    next_ = tokens_.size();
  }

  void Unexpected() {
    Fail(next_ < tokens_.size() ? Text("'", tokens_[next_].text, "' is not expected there")
                                : "it ends too soon");
  }

  const SqlToken* Take(Kind kind) {
    return next_ < tokens_.size() && tokens_[next_].kind == kind ? &tokens_[next_++] : nullptr;
  }

  bool Take(std::string_view sign) {
    return next_ < tokens_.size() && tokens_[next_].text == sign && Take(Kind::kSign) != nullptr;
  }

  std::optional<Operator> TakeOneOf(Signs signs) {
    for (const auto& [sign, meaning] : signs) {
      if (Take(sign)) return meaning;
    }
    return std::nullopt;
  }

  void Expect(std::string_view sign) {
    if (!Take(sign)) Unexpected();
  }

  std::string ExpectString() {
    const SqlToken* token = Take(Kind::kString);
    if (token == nullptr) Unexpected();
    return token != nullptr ? token->text : "";
  }

  Term Chain(Term (SqlParser::*operand)(), Signs signs) {
    Term left = (this->*operand)();
    while (const std::optional<Operator> what = TakeOneOf(signs))
      left = built_.Apply(*what, left, (this->*operand)());
    return left;
  }

  Term Disjunction() { return Chain(&SqlParser::Conjunction, {{"OR", Operator::kOr}}); }
  Term Conjunction() { return Chain(&SqlParser::Negation, {{"AND", Operator::kAnd}}); }
  Term Negation() { return Take("NOT") ? built_.Apply(Operator::kNot, Negation()) : Comparison(); }
  Term Sum() {
    return Chain(&SqlParser::Product, {{"+", Operator::kPlus}, {"-", Operator::kMinus}});
  }
  Term Product() {
    return Chain(&SqlParser::Signed,
                 {{"*", Operator::kTimes}, {"/", Operator::kOver}, {"%", Operator::kRemainder}});
  }

  Term Comparison() {
    const Term left = Sum();
    if (const auto what = TakeOneOf({{"=", Operator::kEqual},
                                     {"<>", Operator::kUnequal},
                                     {"!=", Operator::kUnequal},
                                     {"<", Operator::kLess},
                                     {"<=", Operator::kAtMost},
                                     {">", Operator::kGreater},
                                     {">=", Operator::kAtLeast}})) {
      return built_.Apply(*what, left, Sum());
    }
    const bool asks_for_null = Take("IS");
    const bool is_negated = Take("NOT");
    Term test = left;
    if (asks_for_null) {
      Expect("NULL");
      test = built_.Apply(Operator::kIsNull, left);
    } else if (Take("LIKE")) {
      test = built_.Like(left, Pattern());
    } else if (Take("IN")) {
      test = built_.In(left, Choices());
    } else if (is_negated) {
      Unexpected();
    }
    return is_negated ? built_.Apply(Operator::kNot, test) : test;
  }

  std::u16string Pattern() {
    const std::string text = ExpectString();
    const bool has_escape = Take("ESCAPE");
    const std::string escape = has_escape ? ExpectString() : "";
    if (has_escape && CountCharacters(escape) != 1) Fail("ESCAPE takes one character");
    std::u16string pattern;
    for (size_t i = 0; i < text.size(); ++i) {
      const bool is_escaped = has_escape && std::string_view(text).substr(i).starts_with(escape);
      if (is_escaped) i += escape.size();
      if (i == text.size()) Fail("a pattern ends with its escape character");
      const bool is_wildcard = !is_escaped && (text[i] == '%' || text[i] == '_');
      const char16_t wildcard = text[i] == '%' ? Expression::kAnyText : Expression::kAnyCharacter;
      pattern.push_back(is_wildcard ? wildcard : static_cast<uint8_t>(text[i]));
    }
    return pattern;
  }

  std::vector<Term> Choices() {
    Expect("(");
    std::vector<Term> choices{Sum()};
    while (Take(",")) choices.push_back(Sum());
    Expect(")");
    return choices;
  }

  Term Signed() {
    const std::optional<Operator> sign =
        TakeOneOf({{"+", Operator::kPlus}, {"-", Operator::kMinus}});
    if (!sign) return Primary();
    const Term zero = built_.Constant(Expression::Number());
    return built_.Apply(*sign, zero, Primary());
  }

  Term Primary() {
    if (const SqlToken* token = Take(Kind::kNumber)) return built_.Constant(token->number);
    if (const SqlToken* token = Take(Kind::kString)) return built_.Text(token->text);
    if (const SqlToken* token = Take(Kind::kBinary)) return built_.Text(token->text);
    if (const SqlToken* token = Take(Kind::kQuotedName))
      return built_.ApplicationProperty(token->text);
    if (const SqlToken* token = Take(Kind::kName)) return Field(token->text);
    if (Take("TRUE")) return built_.Truth(true);
    if (Take("FALSE")) return built_.Truth(false);
    const bool is_call = Take("UTC");
    if (!Take("(")) {
      Unexpected();
      return 0;
    }
    const Term inner = is_call ? built_.Apply(Operator::kNow) : Disjunction();
    Expect(")");
    return inner;
  }

  Term Field(std::string_view name) {
    const size_t dot = name.find('.');
    if (dot == std::string_view::npos) return built_.ApplicationProperty(name);
    const std::string_view section = name.substr(0, dot);
    const std::string_view field = name.substr(dot + 1);
    if ((section == "a" || section == "application_properties") && !field.empty() &&
        field.find('.') == std::string_view::npos)
      return built_.ApplicationProperty(field);
    if ((section == "h" || section == "header") && field == "priority")
      return built_.Apply(Operator::kPriority);
    if (const auto property = PropertyNamed(field, '_');
        property && (section == "p" || section == "properties"))
      return built_.Property(*property);
    Fail(Text("there is no field '", name, "'"));
    return 0;
  }

  const std::vector<SqlToken> tokens_;
  size_t next_ = 0;
  Expression built_;
  std::string fault_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

absl::StatusOr<Expression> ParseSql(std::string_view sql) {
  if (!fields::IsUtf8(sql) || CountCharacters(sql) > kMostSqlCharacters) {
    return absl::InvalidArgumentError(
        Text("it must be UTF-8, of up to ", kMostSqlCharacters, " characters"));
  }
  absl::StatusOr<std::vector<SqlToken>> tokens = SplitSql(sql, kMostSqlTokens);
  if (!tokens.ok()) return tokens.status();
  return SqlParser(*std::move(tokens)).Parse();
}

std::optional<message::amqp10::Property> PropertyNamed(std::string_view name, char separator) {
  constexpr std::array<std::string_view, message::amqp10::kPropertyCount> kNames{
      "message id",       "user id",          "to",
      "subject",          "reply to",         "correlation id",
      "content type",     "content encoding", "absolute expiry time",
      "creation time",    "group id",         "group sequence",
      "reply to group id"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    const auto spells = [separator](char wanted, char given) {
      return given == (wanted == ' ' ? separator : wanted);
    };
    if (std::ranges::equal(kNames[i], name, spells))
      return static_cast<message::amqp10::Property>(i);
  }
  return std::nullopt;
}

}  // namespace quorate::amqp10
