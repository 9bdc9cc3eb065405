#include "broker/server/access.h"

#include <utility>

#include "base/log.h"

namespace quorate::server {
namespace {

using catalog::Refusal;
using catalog::Right;

constexpr size_t kMaxGrants = 1024;
constexpr std::string_view kDefaultExchangeAlias = "amq.default";
// Has the form of the names that the broker gives.
constexpr std::string_view kGeneratedName = "amq.gen-0000000000000000000000";

template <typename Entity>
std::optional<uint64_t> SerialOf(const Entity* entity) {
  return entity != nullptr ? std::optional(entity->serial) : std::nullopt;
}

amqp::Error Refused(Right right, std::string_view what, std::string_view user) {
  const std::string_view changing = right == Right::kWrite ? "write" : "configure";
  return {amqp::ReplyCode::kAccessRefused,
          Text(right == Right::kRead ? "read" : changing, " access to ", what,
               " refused for user '", user, "'")};
}

}  // namespace

Access::Access(const cluster::Gateway& gateway, std::string user, std::string vhost)
    : gateway_(gateway),
      user_(std::move(user)),
      vhost_(std::move(vhost)),
      user_serial_(SerialOf(topology().FindUser(user_))),
      vhost_serial_(SerialOf(topology().FindVhost(vhost_))) {}

std::optional<std::string> Access::DescribeDeletion() const {
  if (SerialOf(topology().FindVhost(vhost_)) != vhost_serial_) {
    return Text("vhost '", vhost_, "' is deleted");
  }
  if (SerialOf(topology().FindUser(user_)) != user_serial_) {
    return Text("user '", user_, "' is deleted");
  }
  return std::nullopt;
}

const catalog::User* Access::FindUser() const {
  return DescribeDeletion() ? nullptr : topology().FindUser(user_);
}

const catalog::Permission* Access::FindPermission() const {
  const catalog::User* user = FindUser();
  return user != nullptr ? user->FindPermission(vhost_) : nullptr;
}

bool Access::MayImpersonate() const {
  const catalog::User* user = FindUser();
  return user != nullptr && user->HasTag("impersonator");
}

Refusal Access::Check(Right right, const Resource& resource) const {
  // A line break that will be dropped must not take a name past a pattern.
  std::string name = catalog::CleanName(resource.name);
  if (name.empty()) name = resource.kind == "queue" ? kGeneratedName : kDefaultExchangeAlias;
  const catalog::Permission* permission = FindPermission();
  if (permission != nullptr && permission->Allows(right, name)) return std::nullopt;
  return Refused(right, Resource{resource.kind, vhost_, name}.ToText(), user_);
}

Refusal Access::CheckConfigure(const Resource& resource) const {
  return Check(Right::kConfigure, resource);
}

Refusal Access::CheckWrite(const Resource& resource) const {
  return Check(Right::kWrite, resource);
}

Refusal Access::CheckRead(const Resource& resource) const { return Check(Right::kRead, resource); }

Refusal Access::CheckDeclareQueue(std::string_view name, amqp::TableView arguments) const {
  return CheckDeclaration(Resource::OfQueue(vhost_, name),
                          arguments.Find("x-dead-letter-exchange"));
}

Refusal Access::CheckDeclareExchange(std::string_view name, amqp::TableView arguments) const {
  return CheckDeclaration(Resource::OfExchange(vhost_, name), arguments.Find("alternate-exchange"));
}

Refusal Access::CheckDeclaration(const Resource& resource,
                                 std::optional<amqp::FieldView> argument) const {
  if (Refusal refusal = CheckConfigure(resource)) return refusal;
  const std::optional<std::string_view> target = argument ? argument->AsString() : std::nullopt;
  if (!target) return std::nullopt;
  if (Refusal refusal = CheckRead(resource)) return refusal;
  return CheckWrite(Resource::OfExchange(vhost_, *target));
}

Refusal Access::CheckBinding(const proto::BindingDefinition& binding) const {
  const auto of_kind = binding.to_exchange() ? Resource::OfExchange : Resource::OfQueue;
  if (Refusal refusal = CheckWrite(of_kind(vhost_, binding.destination()))) return refusal;
  if (Refusal refusal = CheckRead(Resource::OfExchange(vhost_, binding.source()))) return refusal;
  const std::string name = catalog::CleanName(binding.source());
  if (const catalog::Exchange* source = topology().FindExchange(vhost_, name)) {
    return CheckKey(Right::kRead, *source, binding.routing_key());
  }
  // It may be declared while the binding is on its way.
  return CheckKey(Right::kRead, {.name = name, .type = "topic"}, binding.routing_key());
}

Refusal Access::CheckKey(Right right, const catalog::Exchange& exchange,
                         std::string_view key) const {
  if (exchange.type != "topic") return std::nullopt;
  if (const catalog::User* user = FindUser()) {
    const catalog::TopicPermission* permission = user->FindTopicPermission(vhost_, exchange.name);
    if (permission == nullptr || permission->keys.Allows(right, key)) return std::nullopt;
  }
  return Refused(
      right, Text("topic '", key, "' in ", Resource::OfExchange(vhost_, exchange.name).ToText()),
      user_);
}

Refusal Access::CheckPublish(std::string_view exchange) {
  if (GrantFor(exchange).may_publish) return std::nullopt;
  return CheckWrite(Resource::OfExchange(vhost_, exchange));
}

Refusal Access::CheckRoutingKey(const catalog::Exchange& exchange, std::string_view key) {
  Grant& grant = GrantFor(exchange.name);
  if (!grant.limits_keys || exchange.type != "topic" || grant.last_allowed_key == key) {
    return std::nullopt;
  }
  Refusal refusal = CheckKey(Right::kWrite, exchange, key);
  if (!refusal) grant.last_allowed_key = key;
  return refusal;
}

Access::Grant& Access::GrantFor(std::string_view exchange) {
  const uint64_t revision = topology().access_revision();
  if (revision == revision_ && last_grant_->first == exchange) return last_grant_->second;
  if (std::exchange(revision_, revision) != revision || grants_.size() > kMaxGrants) {
    grants_.clear();
  }
  auto found = grants_.find(exchange);
  if (found == grants_.end()) {
    const catalog::User* user = FindUser();
    Grant grant{
        .may_publish = !CheckWrite(Resource::OfExchange(vhost_, exchange)),
        .limits_keys = user == nullptr || user->FindTopicPermission(vhost_, exchange) != nullptr};
    found = grants_.emplace(exchange, std::move(grant)).first;
  }
  last_grant_ = &*found;
  return found->second;
}

}  // namespace quorate::server
