#include "broker/catalog/access/user.h"

#include <algorithm>

namespace quorate::catalog {
namespace {

template <typename T>
const T* Find(const User::ByName<T>& items, std::string_view name) {
  const auto found = items.find(name);
  return found == items.end() ? nullptr : &found->second;
}

}  // namespace

bool Permission::Allows(Right right, std::string_view name) const {
  const auth::Pattern& pattern =
      right == Right::kConfigure ? configure : (right == Right::kWrite ? write : read);
  // RabbitMQ reads an empty pattern as "^$".
  if (pattern.text().empty()) return name.empty();
  return pattern.text() == ".*" || pattern.Matches(name);
}

bool User::HasTag(std::string_view tag) const { return std::ranges::find(tags, tag) != tags.end(); }

const Permission* User::FindPermission(std::string_view vhost) const {
  return Find(permissions, vhost);
}

const TopicPermission* User::FindTopicPermission(std::string_view vhost,
                                                 std::string_view exchange) const {
  const auto* by_exchange = Find(topic_permissions, vhost);
  return by_exchange == nullptr ? nullptr : Find(*by_exchange, exchange);
}

}  // namespace quorate::catalog
