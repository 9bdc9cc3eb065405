#include "broker/mqtt/codec/topics.h"

#include <algorithm>
#include <boost/locale/utf.hpp>

#include "broker/fields/strings.h"
#include "broker/routing/subscriptions.h"

namespace quorate::mqtt {

namespace {

// Moves `next` past one character, or past bytes that are none.
bool TakePlainCharacter(const char*& next, const char* end) {
  namespace utf = boost::locale::utf;
  const utf::code_point point = utf::utf_traits<char>::decode(next, end);
  const bool is_control = point < 0x20 || (point >= 0x7f && point <= 0x9f);
  const bool is_reserved = (point >= 0xfdd0 && point <= 0xfdef) || (point & 0xfffe) == 0xfffe;
  return utf::is_valid_codepoint(point) && !is_control && !is_reserved;
}

std::string_view FindTextFault(std::string_view text) {
  if (text.empty()) return "it is empty";
  if (text.size() > fields::kMaxShortString) return "it is longer than 255 bytes";
  return IsPlainText(text) ? "" : "it has a control character";
}

}  // namespace

bool IsPlainText(std::string_view text) {
  for (const char* next = text.begin(); next != text.end();) {
    if (!TakePlainCharacter(next, text.end())) return false;
  }
  return true;
}

std::string_view FindTopicFault(std::string_view topic) {
  if (topic.find_first_of("+#") != std::string_view::npos) return "it has a wildcard";
  return FindTextFault(topic);
}

std::string_view FindFilterFault(std::string_view filter) {
  if (const std::string_view fault = FindTextFault(filter); !fault.empty()) return fault;
  const std::string_view levels = WithoutGroup(filter);
  const std::string_view group = filter.substr(0, filter.size() - levels.size());
  if (levels.empty() || group == "$share//" || group.find_first_of("+#") != std::string_view::npos)
    return "a shared subscription is $share/GROUP/FILTER, with no wildcard in the group";
  for (size_t i = 0; i < levels.size(); ++i) {
    if (levels[i] != '+' && levels[i] != '#') continue;
    const bool is_last = i + 1 == levels.size();
    if ((i > 0 && levels[i - 1] != '/') || (!is_last && levels[i + 1] != '/'))
      return "a wildcard must be a whole level";
    if (levels[i] == '#' && !is_last) return "# must be its last level";
  }
  return "";
}

bool IsShared(std::string_view filter) { return filter.starts_with(routing::kSharePrefix); }

std::string_view WithoutGroup(std::string_view filter) {
  if (!IsShared(filter)) return filter;
  const size_t slash = filter.find('/', routing::kSharePrefix.size());
  return slash == std::string_view::npos ? "" : filter.substr(slash + 1);
}

std::string TopicOfKey(std::string_view key) {
  std::string topic;
  for (const char* next = key.begin(); next != key.end();) {
    const char* start = next;
    if (!TakePlainCharacter(next, key.end()) || *start == '+' || *start == '#') {
      topic += '_';
    } else if (*start == '.') {
      topic += '/';
    } else {
      topic.append(start, next);
    }
  }
  return topic.empty() ? "_" : topic;
}

}  // namespace quorate::mqtt
