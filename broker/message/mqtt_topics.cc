#include "broker/message/mqtt_topics.h"

#include <algorithm>

namespace quorate::message {

std::string KeyOfTopic(std::string_view topic) {
  std::string key(topic);
  std::ranges::replace(key, '/', '.');
  std::ranges::replace(key, '+', '*');
  return key;
}

std::string FilterOfKey(std::string_view key) {
  std::string filter(key);
  std::ranges::replace(filter, '.', '/');
  std::ranges::replace(filter, '*', '+');
  return filter;
}

bool FilterMatches(std::string_view filter, std::string_view topic) {
  if (topic.starts_with('$') && !filter.starts_with('$')) return false;
  while (filter != "#") {
    const std::string_view wanted = filter.substr(0, filter.find('/'));
    const std::string_view level = topic.substr(0, topic.find('/'));
    if (wanted != "+" && wanted != level) return false;
    filter.remove_prefix(wanted.size());
    topic.remove_prefix(level.size());
    if (filter.empty() || topic.empty()) return topic.empty() && (filter.empty() || filter == "/#");
    filter.remove_prefix(1);
    topic.remove_prefix(1);
  }
  return true;
}

std::string_view FixedStartOf(std::string_view filter) {
  // "a/#" matches "a" too.
  if (filter.ends_with("/#")) filter.remove_suffix(2);
  return filter.substr(0, filter.find_first_of("+#"));
}

}  // namespace quorate::message
