#include "broker/auth/grants.h"

#include <algorithm>
#include <boost/url/decode_view.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/grammar/alnum_chars.hpp>
#include <boost/url/pct_string_view.hpp>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"

namespace quorate::auth {
namespace {

std::optional<Right> RightNamed(std::string_view name) {
  if (name == "configure") return Right::kConfigure;
  if (name == "write") return Right::kWrite;
  return name == "read" ? std::optional(Right::kRead) : std::nullopt;
}

bool AppendDecoded(std::string& out, std::string_view text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (encoded) out += encoded->decode();
  return encoded.has_value();
}

}  // namespace

std::optional<Wildcard> Wildcard::Parse(std::string_view text, const Variables& variables) {
  Wildcard wildcard;
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(text), '*')) {
    std::vector<std::string>& parts = wildcard.pieces_.emplace_back(1);
    std::string_view rest = FromAbsl(piece);
    for (size_t close = 0; (close = rest.find('}')) != std::string_view::npos;) {
      const size_t open = std::min(rest.rfind('{', close), close);
      const std::string_view name = rest.substr(open + 1, std::max(close, open + 1) - open - 1);
      const auto variable = variables.find(name);
      const bool is_known = name == "vhost" || variable != variables.end();
      if (!AppendDecoded(parts.back(), rest.substr(0, is_known ? open : close + 1)))
        return std::nullopt;
      if (name == "vhost") {
        parts.emplace_back();
      } else if (is_known) {
        parts.back() += variable->second;
      }
      rest.remove_prefix(close + 1);
    }
    if (!AppendDecoded(parts.back(), rest)) return std::nullopt;
  }
  return wildcard;
}

bool Wildcard::Matches(std::string_view name, std::string_view vhost) const {
  for (size_t i = 0; i < pieces_.size(); ++i) {
    const std::string piece = absl::StrJoin(pieces_[i], ToAbsl(vhost));
    if (i + 1 == pieces_.size()) return i == 0 ? name == piece : name.ends_with(piece);
    const size_t at = name.find(piece);
    if (at == std::string_view::npos || (i == 0 && at != 0)) return false;
    name.remove_prefix(at + piece.size());
  }
  return false;
}

std::string Wildcard::ToText() const {
  const auto add_part = [](std::string* out, const std::string& part) {
    *out += boost::urls::encode(part, boost::urls::grammar::alnum_chars);
  };
  return absl::StrJoin(pieces_, "*", [&](std::string* out, const std::vector<std::string>& parts) {
    *out += absl::StrJoin(parts, "{vhost}", add_part);
  });
}

Grants Grants::Everything(std::string user) {
  Grants grants(std::move(user));
  for (const char* scope :
       {"tag:administrator", "tag:impersonator", "configure:*/*", "write:*/*", "read:*/*"}) {
    grants.Add(scope, {});
  }
  return grants;
}

bool Grants::Add(std::string_view scope, const Variables& variables) {
  const std::pair<std::string, std::string> halves =
      absl::StrSplit(ToAbsl(scope), absl::MaxSplits(':', 1));
  const auto& [kind, subject] = halves;
  if (kind == "tag" && !subject.empty()) {
    if (std::ranges::count(tags_, subject) == 0) tags_.push_back(subject);
    return true;
  }
  const std::optional<Right> right = RightNamed(kind);
  std::vector<std::string> names = absl::StrSplit(subject, '/');
  if (names.size() == 2) names.emplace_back("*");
  if (!right || names.size() != 3) return false;
  auto vhost = Wildcard::Parse(names[0], variables);
  auto resource = Wildcard::Parse(names[1], variables);
  auto key = Wildcard::Parse(names[2], variables);
  if (!vhost || !resource || !key) return false;
  rules_.push_back({*right, *std::move(vhost), *std::move(resource), *std::move(key)});
  return true;
}

std::vector<std::string> Grants::Scopes() const {
  constexpr std::array kRights = {"configure", "write", "read"};
  std::vector<std::string> scopes;
  scopes.reserve(tags_.size() + rules_.size());
  for (const std::string& tag : tags_) scopes.push_back("tag:" + tag);
  for (const auto& [right, vhost, resource, key] : rules_) {
    scopes.push_back(Text(kRights.at(static_cast<size_t>(right)), ":", vhost.ToText(), "/",
                          resource.ToText(), "/", key.ToText()));
  }
  return scopes;
}

bool Grants::MayEnter(std::string_view vhost) const {
  return std::ranges::any_of(rules_,
                             [&](const Rule& rule) { return rule.vhost.Matches(vhost, vhost); });
}

bool Grants::Allows(Right right, std::string_view vhost, std::string_view resource,
                    std::optional<std::string_view> key) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.right == right && rule.vhost.Matches(vhost, vhost) &&
           rule.resource.Matches(resource, vhost) && (!key || rule.key.Matches(*key, vhost));
  });
}

}  // namespace quorate::auth
