#include "broker/amqp10/filters/sql_tokens.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/bytes.h"
#include "base/log.h"

namespace quorate::amqp10 {

namespace {

using Kind = SqlToken::Kind;

// The longer before those that they begin with.
constexpr auto kOperators = std::to_array<std::string_view>(
    {"<>", "!=", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ","});
// The parser knows only the first eleven, so the others cannot be taken for names.
constexpr auto kKeywords = std::to_array<std::string_view>(
    {"AND", "OR",     "NOT", "LIKE", "IN",    "IS",    "NULL", "ESCAPE", "TRUE",      "FALSE",
     "UTC", "EXISTS", "NAN", "INF",  "LOWER", "UPPER", "LEFT", "RIGHT",  "SUBSTRING", "DATE"});

// Each of these takes what it reads from the front of `rest`, and gives nothing if that is
// malformed.

template <typename Predicate>
std::string_view TakeWhile(std::string_view& rest, Predicate fits) {
  const std::string_view taken(rest.begin(), std::ranges::find_if_not(rest, fits));
  rest.remove_prefix(taken.size());
  return taken;
}

// Within it, either mark is written twice.
std::optional<SqlToken> TakeQuoted(std::string_view& rest, Kind kind, char closing) {
  const char opening = rest.front();
  SqlToken token{kind};
  for (size_t i = 1; i < rest.size(); ++i) {
    const char c = rest[i];
    const bool is_doubled =
        (c == opening || c == closing) && i + 1 < rest.size() && rest[i + 1] == c;
    if (c == closing && !is_doubled) {
      rest.remove_prefix(i + 1);
      return token;
    }
    if (c == opening && !is_doubled) break;
    token.text.push_back(c);
    i += is_doubled ? 1 : 0;
  }
  return std::nullopt;
}

std::optional<SqlToken> TakeNumber(std::string_view& rest) {
  if (rest.starts_with("0x")) {
    rest.remove_prefix(2);
    const std::string_view digits = TakeWhile(rest, absl::ascii_isxdigit);
    if (digits.empty() || digits.size() % 2 != 0) return std::nullopt;
    return SqlToken{Kind::kBinary, absl::HexStringToBytes(ToAbsl(digits))};
  }
  const std::string_view text = TakeWhile(rest, [before = '\0'](char c) mutable {
    const bool is_sign = (c == '+' || c == '-') && absl::ascii_toupper(before) == 'E';
    before = c;
    return absl::ascii_isalnum(c) || c == '.' || is_sign;
  });
  SqlToken token{Kind::kNumber, std::string(text)};
  if (uint64_t whole = 0; absl::SimpleAtoi(ToAbsl(text), &whole)) {
    token.number = {static_cast<long double>(whole)};
  } else if (double real = 0; absl::SimpleAtod(ToAbsl(text), &real)) {
    token.number = {real, /*is_integer=*/false};
  } else {
    return std::nullopt;
  }
  return token;
}

std::optional<SqlToken> TakeToken(std::string_view& rest) {
  const char first = rest.front();
  if (first == '\'' || first == '"') return TakeQuoted(rest, Kind::kString, first);
  if (first == '[') return TakeQuoted(rest, Kind::kQuotedName, ']');
  if (absl::ascii_isdigit(first)) return TakeNumber(rest);
  if (absl::ascii_isalpha(first)) {
    const std::string word(
        TakeWhile(rest, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }));
    const std::string capitals = absl::AsciiStrToUpper(word);
    return std::ranges::count(kKeywords, capitals) > 0 ? SqlToken{Kind::kSign, capitals}
                                                       : SqlToken{Kind::kName, word};
  }
  for (const std::string_view sign : kOperators) {
    if (!rest.starts_with(sign)) continue;
    rest.remove_prefix(sign.size());
    return SqlToken{Kind::kSign, std::string(sign)};
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::vector<SqlToken>> SplitSql(std::string_view sql, size_t most) {
  std::vector<SqlToken> tokens;
  for (std::string_view rest = sql; TakeWhile(rest, absl::ascii_isspace), !rest.empty();) {
    const size_t position = sql.size() - rest.size();
    std::optional<SqlToken> token = TakeToken(rest);
    if (!token)
      return absl::InvalidArgumentError(Text("it cannot be read from byte ", position + 1, " on"));
    if (tokens.size() == most)
      return absl::InvalidArgumentError(Text("it has more than ", most, " tokens"));
    tokens.push_back(*std::move(token));
  }
  return tokens;
}

}  // namespace quorate::amqp10
