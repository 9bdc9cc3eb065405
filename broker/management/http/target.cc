#include "broker/management/http/target.h"

#include <boost/url/encode.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"

namespace quorate::management {

// It is split here, because a URL parser would refuse what people type into curl: `name=^a|b$`.
absl::StatusOr<Target> Target::Parse(std::string_view encoded) {
  if (!boost::urls::make_pct_string_view(encoded)) {
    return absl::InvalidArgumentError("in a URL, % must be followed by two hexadecimal digits");
  }
  const auto decode = [](absl::string_view text, bool in_query) {
    return boost::urls::pct_string_view(FromAbsl(text)).decode({/*space_as_plus_=*/in_query});
  };
  const auto split = [](absl::string_view text, char separator) {
    return std::pair<absl::string_view, absl::string_view>(
        absl::StrSplit(text, absl::MaxSplits(separator, 1)));
  };

  Target target;
  const auto [path, query] = split(ToAbsl(encoded), '?');
  for (const absl::string_view segment :
       absl::StrSplit(absl::StripSuffix(absl::StripPrefix(path, "/"), "/"), '/')) {
    target.segments.push_back(decode(segment, /*in_query=*/false));
  }
  for (const absl::string_view parameter : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const auto [name, value] = split(parameter, '=');
    target.parameters.emplace(decode(name, /*in_query=*/true), decode(value, /*in_query=*/true));
  }
  return target;
}

std::optional<std::string_view> Target::Parameter(std::string_view name) const {
  const auto [found, end] = parameters.equal_range(name);
  if (found == end) return std::nullopt;
  return found->second;
}

std::optional<std::string> PercentDecode(std::string_view text, bool plus_is_space) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  if (!encoded) return std::nullopt;
  return encoded->decode({plus_is_space});
}

std::string PercentEncode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace quorate::management
