#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "broker/amqp/field_table.h"
#include "broker/catalog/refusal.h"
#include "broker/catalog/topology.h"
#include "broker/cluster/gateway.h"

namespace quorate::server {

// What one user may do in one virtual host, by the catalog as it is at each call. Refusals are 403,
// in RabbitMQ's words. Use it only from the gateway's loop.
class Access {
 public:
  using Refusal = catalog::Refusal;
  using Resource = catalog::Resource;

  Access(const cluster::Gateway& gateway, std::string user, std::string vhost);
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;

  const catalog::Topology& topology() const { return gateway_.topology(); }
  const std::string& user() const { return user_; }
  const std::string& vhost() const { return vhost_; }

  // Says so if the user or the virtual host has been deleted since this was made, even if another
  // has taken its name. Everything is refused from then on.
  std::optional<std::string> DescribeDeletion() const;

  bool MayEnter() const { return FindPermission() != nullptr; }
  // Whether it may publish under another's user-id.
  bool MayImpersonate() const;

  Refusal CheckConfigure(const Resource& resource) const;
  Refusal CheckWrite(const Resource& resource) const;
  Refusal CheckRead(const Resource& resource) const;

  // These include the rights for a dead-letter or an alternate exchange. An empty queue name stands
  // for one that the broker will choose.
  Refusal CheckDeclareQueue(std::string_view name, amqp::TableView arguments) const;
  Refusal CheckDeclareExchange(std::string_view name, amqp::TableView arguments) const;
  // To add it or to remove it.
  Refusal CheckBinding(const proto::BindingDefinition& binding) const;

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
  using Grants = std::map<std::string, Grant, std::less<>>;

  // Null after a deletion.
  const catalog::User* FindUser() const;
  const catalog::Permission* FindPermission() const;
  Refusal Check(catalog::Right right, const Resource& resource) const;
  Refusal CheckKey(catalog::Right right, const catalog::Exchange& exchange,
                   std::string_view key) const;
  // For a declaration whose `argument` names an exchange that will get its messages.
  Refusal CheckDeclaration(const Resource& resource, std::optional<amqp::FieldView> argument) const;
  Grant& GrantFor(std::string_view exchange);

  const cluster::Gateway& gateway_;
  const std::string user_;
  const std::string vhost_;
  const std::optional<uint64_t> user_serial_;
  const std::optional<uint64_t> vhost_serial_;

  // By exchange, as of `revision_`.
  Grants grants_;
  Grants::value_type* last_grant_ = nullptr;
  uint64_t revision_ = 0;
};

}  // namespace quorate::server
