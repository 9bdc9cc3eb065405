#include "broker/session/principal.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_replace.h"
#include "base/log.h"

namespace quorate::session {
namespace {

using catalog::Right;

constexpr size_t kMaxGrants = 1024;
constexpr std::string_view kDefaultExchangeAlias = "amq.default";
// Has the form of the names that the broker gives.
constexpr std::string_view kGeneratedName = "amq.gen-0000000000000000000000";

template <typename Entity>
std::optional<uint64_t> SerialOf(const Entity* entity) {
  return entity != nullptr ? std::optional(entity->serial) : std::nullopt;
}

Error AccessRefused(Right right, std::string_view what, std::string_view user) {
  const std::string_view changing = right == Right::kWrite ? "write" : "configure";
  return {Error::Kind::kAccessRefused, Text(right == Right::kRead ? "read" : changing,
                                            " access to ", what, " refused for user '", user, "'")};
}

}  // namespace

Principal::Principal(const catalog::Topology& topology, std::string user)
    : topology_(topology), name_(std::move(user)), serial_(SerialOf(topology.FindUser(name_))) {}

Principal::Principal(const catalog::Topology& topology, std::shared_ptr<const auth::Grants> grants)
    : Principal(topology, grants->user()) {
  grants_ = std::move(grants);
}

Principal::Principal(const catalog::Topology& topology, const proto::LinkDefinition& link)
    : topology_(topology),
      name_(link.maker().user()),
      serial_(link.maker().serial()),
      is_link_(true),
      is_bridge_(link.component() == proto::LinkDefinition::BRIDGE) {
  if (serial_ != 0U && link.maker().scopes().empty()) return;
  auth::Grants grants(name_);
  for (const std::string& scope : link.maker().scopes()) grants.Add(scope, {});
  grants_ = std::make_shared<auth::Grants>(std::move(grants));
}

proto::LinkDefinition::Maker Principal::AsMaker() const {
  proto::LinkDefinition::Maker maker;
  maker.set_user(name_);
  if (grants_ == nullptr) {
    maker.set_serial(serial_.value_or(0));
  } else {
    for (std::string& scope : grants_->Scopes()) maker.add_scopes(std::move(scope));
  }
  return maker;
}

const catalog::User* Principal::FindUser() const {
  const catalog::User* user = topology_.FindUser(name_);
  return grants_ != nullptr || SerialOf(user) == serial_ ? user : nullptr;
}

bool Principal::IsDeleted() const {
  if (is_link_ && serial_ != 0U) return SerialOf(topology_.FindUser(name_)) != serial_;
  return grants_ == nullptr && FindUser() == nullptr;
}

bool Principal::MayEnter(std::string_view vhost) const {
  if (grants_ != nullptr) return grants_->MayEnter(vhost);
  const catalog::User* user = FindUser();
  return user != nullptr && user->FindPermission(vhost) != nullptr;
}

bool Principal::HasTag(std::string_view tag) const {
  if (grants_ != nullptr) return std::ranges::count(grants_->tags(), tag) > 0;
  const catalog::User* user = FindUser();
  return user != nullptr && user->HasTag(tag);
}

bool Principal::Allows(Right right, std::string_view vhost, std::string_view name) const {
  if (grants_ != nullptr) return grants_->Allows(right, vhost, name);
  const catalog::User* user = FindUser();
  const catalog::Permission* permission = user != nullptr ? user->FindPermission(vhost) : nullptr;
  return permission != nullptr && permission->Allows(right, name);
}

bool Principal::LimitsKeys(std::string_view vhost, std::string_view exchange) const {
  const catalog::User* user = FindUser();
  return grants_ != nullptr || user == nullptr ||
         user->FindTopicPermission(vhost, exchange) != nullptr;
}

bool Principal::AllowsKey(Right right, std::string_view vhost, std::string_view exchange,
                          std::string_view key) const {
  if (grants_ != nullptr) return grants_->Allows(right, vhost, exchange, key);
  const catalog::User* user = FindUser();
  if (user == nullptr) return false;
  const catalog::TopicPermission* permission = user->FindTopicPermission(vhost, exchange);
  return permission == nullptr || permission->keys.Allows(right, key);
}

const auth::Pattern* Principal::FindKeyPattern(Right right, std::string_view vhost,
                                               std::string_view exchange) const {
  const catalog::User* user = grants_ == nullptr ? FindUser() : nullptr;
  const auto* permission = user != nullptr ? user->FindTopicPermission(vhost, exchange) : nullptr;
  if (permission == nullptr) return nullptr;
  return right == Right::kRead ? &permission->keys.read : &permission->keys.write;
}

Rights::Rights(Principal principal, std::string vhost)
    : principal_(std::move(principal)),
      vhost_(std::move(vhost)),
      vhost_serial_(SerialOf(topology().FindVhost(vhost_))) {}

void Rights::Renew(std::shared_ptr<const auth::Grants> grants) {
  principal_.Renew(std::move(grants));
  revision_ = 0;
}

void Rights::SetClientId(std::string_view client_id) {
  // In a binding key these are wildcards, which would give it the topics of all clients.
  if (client_id.find_first_of("*#") != std::string_view::npos) return;
  client_id_ = client_id;
  client_keys_ = {};
  revision_ = 0;
}

bool Rights::AllowsKey(Right right, std::string_view exchange, std::string_view key) const {
  constexpr char kVariable[] = "{client_id}";
  const auth::Pattern* general =
      !client_id_.empty() ? principal_.FindKeyPattern(right, vhost_, exchange) : nullptr;
  if (general == nullptr || general->text().find(kVariable) == std::string::npos)
    return principal_.AllowsKey(right, vhost_, exchange, key);
  if (client_keys_.Get().text != general->text()) {
    client_keys_->text = general->text();
    const std::string quoted = auth::Pattern::Quote(client_id_);
    client_keys_->pattern =
        auth::Pattern::Compile(absl::StrReplaceAll(general->text(), {{kVariable, quoted}}))
            .value_or(auth::Pattern());
  }
  return client_keys_->pattern.Matches(key);
}

bool Rights::HasVhost() const { return SerialOf(topology().FindVhost(vhost_)) == vhost_serial_; }

std::optional<std::string> Rights::DescribeDeletion() const {
  if (!HasVhost()) return Text("vhost '", vhost_, "' is deleted");
  if (principal_.IsDeleted()) return Text("user '", principal_.name(), "' is deleted");
  return std::nullopt;
}

Refusal Rights::Check(Right right, const Resource& resource) const {
  // A line break that will be dropped must not take a name past a pattern.
  std::string name = catalog::CleanName(resource.name);
  if (name.empty()) name = resource.kind == "queue" ? kGeneratedName : kDefaultExchangeAlias;
  const bool is_guarded =
      name == catalog::kBridgeQueue && !principal_.HasTag(catalog::kAdministratorTag);
  if (HasVhost() && !is_guarded && principal_.Allows(right, vhost_, name)) return std::nullopt;
  return AccessRefused(right, Resource{resource.kind, vhost_, name}.ToText(), principal_.name());
}

Refusal Rights::CheckConfigure(const Resource& resource) const {
  return Check(Right::kConfigure, resource);
}

Refusal Rights::CheckWrite(const Resource& resource) const {
  return Check(Right::kWrite, resource);
}

Refusal Rights::CheckRead(const Resource& resource) const { return Check(Right::kRead, resource); }

Refusal Rights::CheckDeclareQueue(std::string_view name, fields::TableView arguments) const {
  return CheckDeclaration(Resource::OfQueue(vhost_, name),
                          arguments.Find("x-dead-letter-exchange"));
}

Refusal Rights::CheckDeclareExchange(std::string_view name, fields::TableView arguments) const {
  return CheckDeclaration(Resource::OfExchange(vhost_, name), arguments.Find("alternate-exchange"));
}

Refusal Rights::CheckDeclaration(const Resource& resource,
                                 std::optional<fields::FieldView> argument) const {
  if (Refusal refusal = CheckConfigure(resource)) return refusal;
  const std::optional<std::string_view> target = argument ? argument->AsString() : std::nullopt;
  if (!target) return std::nullopt;
  if (Refusal refusal = CheckRead(resource)) return refusal;
  return CheckWrite(Resource::OfExchange(vhost_, *target));
}

Refusal Rights::CheckBinding(const proto::BindingDefinition& binding) const {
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

Refusal Rights::CheckListening(const proto::BindingDefinition& binding) const {
  const std::string source = catalog::CleanName(binding.source());
  if (vhost_ != catalog::kDefaultVhost ||
      (source != catalog::kEventExchange && source != catalog::kLogExchange) ||
      principal_.HasTag(catalog::kAdministratorTag) || principal_.HasTag("monitoring")) {
    return std::nullopt;
  }
  Error error =
      AccessRefused(Right::kRead, Resource::OfExchange(vhost_, source).ToText(), principal_.name());
  error.text += ": it needs the tag monitoring or administrator";
  return error;
}

Refusal Rights::CheckKey(Right right, const catalog::Exchange& exchange,
                         std::string_view key) const {
  if (exchange.type != "topic") return std::nullopt;
  if (HasVhost() && AllowsKey(right, exchange.name, key)) return std::nullopt;
  return AccessRefused(
      right, Text("topic '", key, "' in ", Resource::OfExchange(vhost_, exchange.name).ToText()),
      principal_.name());
}

Refusal Rights::CheckPublish(std::string_view exchange) {
  if (GrantFor(exchange).may_publish) return std::nullopt;
  return CheckWrite(Resource::OfExchange(vhost_, exchange));
}

Refusal Rights::CheckRoutingKey(const catalog::Exchange& exchange, std::string_view key) {
  Grant& grant = GrantFor(exchange.name);
  if (!grant.limits_keys || exchange.type != "topic" || grant.last_allowed_key == key) {
    return std::nullopt;
  }
  Refusal refusal = CheckKey(Right::kWrite, exchange, key);
  if (!refusal) grant.last_allowed_key = key;
  return refusal;
}

Rights::Grant& Rights::GrantFor(std::string_view exchange) {
  const uint64_t revision = topology().access_revision();
  if (revision == revision_ && last_grant_->first == exchange) return last_grant_->second;
  Grants& grants = grants_.Get();
  if (std::exchange(revision_, revision) != revision || grants.size() > kMaxGrants) {
    grants.clear();
  }
  auto found = grants.find(exchange);
  if (found == grants.end()) {
    Grant grant{.may_publish = !CheckWrite(Resource::OfExchange(vhost_, exchange)),
                .limits_keys = !HasVhost() || principal_.LimitsKeys(vhost_, exchange)};
    found = grants.emplace(exchange, std::move(grant)).first;
  }
  last_grant_ = &*found;
  return found->second;
}

}  // namespace quorate::session
