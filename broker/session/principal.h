#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/on_demand.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology.h"
#include "broker/fields/field_table.h"

namespace quorate::session {

// A user who has proved who they are. With grants, those say what it may do. Otherwise it answers
// by the catalog as it is at each call, and allows nothing once the user has been deleted, even if
// another has taken the name.
class Principal {
 public:
  // `topology` is that of the loop on which it will be used.
  Principal(const catalog::Topology& topology, std::string user);
  Principal(const catalog::Topology& topology, std::shared_ptr<const auth::Grants> grants);
  // The maker of a link, for its ends in this cluster.
  Principal(const catalog::Topology& topology, const proto::LinkDefinition& link);

  proto::LinkDefinition::Maker AsMaker() const;

  const catalog::Topology& topology() const { return topology_; }
  const std::string& name() const { return name_; }
  // The catalog's user of that name, whose limits apply. Null after a deletion, and usually with
  // grants.
  const catalog::User* FindUser() const;
  bool IsDeleted() const;
  bool HasExpired(WallTime now) const { return grants_ != nullptr && grants_->HasExpired(now); }
  // They are for the same user.
  void Renew(std::shared_ptr<const auth::Grants> grants) { grants_ = std::move(grants); }
  bool HasTag(std::string_view tag) const;

  bool MayEnter(std::string_view vhost) const;
  // Whether it may publish under another's user-id. A link has to, to pass a message on as it is.
  bool MayImpersonate() const {
    return HasTag("impersonator") || (is_link_ && HasTag(catalog::kAdministratorTag));
  }
  bool is_bridge() const { return is_bridge_; }
  // `name` is that of a queue or an exchange.
  bool Allows(catalog::Right right, std::string_view vhost, std::string_view name) const;
  // Whether a topic exchange's keys need to be asked about at all.
  bool LimitsKeys(std::string_view vhost, std::string_view exchange) const;
  bool AllowsKey(catalog::Right right, std::string_view vhost, std::string_view exchange,
                 std::string_view key) const;

  // The pattern by which it answers that, if there is one.
  const auth::Pattern* FindKeyPattern(catalog::Right right, std::string_view vhost,
                                      std::string_view exchange) const;

 private:
  const catalog::Topology& topology_;
  std::string name_;
  std::optional<uint64_t> serial_;
  std::shared_ptr<const auth::Grants> grants_;
  bool is_link_ = false;
  bool is_bridge_ = false;
};

// The rights that each request needs in one virtual host, checked against a principal.
class Rights {
 public:
  using Resource = catalog::Resource;

  Rights(Principal principal, std::string vhost);
  Rights(const Rights&) = delete;
  Rights& operator=(const Rights&) = delete;

  const Principal& principal() const { return principal_; }
  const std::string& vhost() const { return vhost_; }
  void Renew(std::shared_ptr<const auth::Grants> grants);

  // From now on this is what {client_id} stands for in topic permissions.
  void SetClientId(std::string_view client_id);

  // Says so if the user or the virtual host has been deleted since this was made, even if another
  // has taken its name. Everything is refused from then on.
  std::optional<std::string> DescribeDeletion() const;
  bool MayEnter() const { return HasVhost() && principal_.MayEnter(vhost_); }

  Refusal CheckConfigure(const Resource& resource) const;
  Refusal CheckWrite(const Resource& resource) const;
  Refusal CheckRead(const Resource& resource) const;

  // These include the rights for a dead-letter or an alternate exchange. An empty queue name stands
  // for one that the broker will choose.
  Refusal CheckDeclareQueue(std::string_view name, fields::TableView arguments) const;
  Refusal CheckDeclareExchange(std::string_view name, fields::TableView arguments) const;
  // To add it or to remove it.
  Refusal CheckBinding(const proto::BindingDefinition& binding) const;
  // To add it, besides: the broker's events and log tell of every virtual host.
  Refusal CheckListening(const proto::BindingDefinition& binding) const;

  // These two remember their answers until a right changes, so that they can be asked for every
  // message. The second is for topic permissions.
  Refusal CheckPublish(std::string_view exchange);
  Refusal CheckRoutingKey(const catalog::Exchange& exchange, std::string_view key);

 private:
  struct Grant {
    bool may_publish = false;
    bool limits_keys = false;
    std::optional<std::string> last_allowed_key;
  };
  // A pattern of topic permissions, before and after the client id was put in.
  struct ClientKeys {
    std::string text;
    auth::Pattern pattern;
  };
  using Grants = std::map<std::string, Grant, std::less<>>;

  const catalog::Topology& topology() const { return principal_.topology(); }
  bool HasVhost() const;
  Refusal Check(catalog::Right right, const Resource& resource) const;
  bool AllowsKey(catalog::Right right, std::string_view exchange, std::string_view key) const;
  Refusal CheckKey(catalog::Right right, const catalog::Exchange& exchange,
                   std::string_view key) const;
  // For a declaration whose `argument` names an exchange that will get its messages.
  Refusal CheckDeclaration(const Resource& resource,
                           std::optional<fields::FieldView> argument) const;
  Grant& GrantFor(std::string_view exchange);

  Principal principal_;
  const std::string vhost_;
  // Empty unless it may stand in patterns.
  std::string client_id_;
  // The one that was needed last.
  mutable OnDemand<ClientKeys> client_keys_;
  const std::optional<uint64_t> vhost_serial_;

  // By exchange, as of `revision_`.
  OnDemand<Grants> grants_;
  Grants::value_type* last_grant_ = nullptr;
  uint64_t revision_ = 0;
};

}  // namespace quorate::session
