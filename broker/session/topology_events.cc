#include "broker/session/topology_events.h"

#include <algorithm>

#include "broker/cluster/client/gateway.h"
#include "broker/session/clients.h"
#include "broker/session/herald.h"

namespace quorate::session {
namespace {

// As RabbitMQ calls itself.
constexpr char kInternalActor[] = "rmq-internal";

fields::Table With(std::string_view name, fields::FieldView value) {
  return fields::Table().Set(name, value);
}

fields::FieldValue ArrayOf(const auto& texts) {
  std::vector<fields::FieldValue> items;
  items.reserve(texts.size());
  for (const std::string& text : texts) items.push_back(fields::FieldValue::String(text));
  return fields::FieldValue::Array(items);
}

fields::Table WithFlags(const auto& traits) {
  return With("arguments", fields::FieldValue::Nested(fields::TableView(traits.arguments)))
      .Set("durable", fields::FieldValue::Bool(traits.durable))
      .Set("auto_delete", fields::FieldValue::Bool(traits.auto_delete));
}

}  // namespace

bool TopologyEvents::Follows(SenderId sender) const {
  return sender == clients_.gateway().sender() && clients_.herald().wants_events();
}

void TopologyEvents::Announce(std::string key, Texts texts, fields::Table more) {
  for (const auto& [name, text] : texts) more.Set(name, fields::FieldValue::String(text));
  more.Set("user_who_performed_action", fields::FieldValue::String(actor_));
  clients_.herald().Announce(std::move(key), std::move(more));
}

void TopologyEvents::OnLink(std::string key, const catalog::LinkKey& link) {
  Announce(
      std::move(key),
      {{"vhost", link.vhost}, {"name", link.name}, {"component", catalog::NameOf(link.component)}});
}

void TopologyEvents::OnCommand(const proto::TopologyCommand& command, bool creates) {
  using Command = proto::TopologyCommand;
  actor_ = command.has_declare_queue() ? command.declare_queue().declared_by() : command.actor();
  if (actor_.empty()) actor_ = kInternalActor;
  switch (command.kind_case()) {
    case Command::kPutVhost:
      return Announce(creates ? "vhost.created" : "vhost.updated",
                      {{"name", command.put_vhost().name()},
                       {"description", command.put_vhost().description()}},
                      With("tags", ArrayOf(command.put_vhost().tags())));
      // The value is left out, since it holds passwords.
    case Command::kPutLink:
      return OnLink("parameter.set", catalog::LinkKey::Of(command.put_link()));
    case Command::kChangeLink:
      if (command.change_link().remove())
        OnLink("parameter.cleared", catalog::LinkKey::Of(command.change_link()));
      return;
    case Command::kDeleteVhost:
      return Announce("vhost.deleted", {{"name", command.delete_vhost()}});
    case Command::kPutUser:
      return OnUser(command.put_user(), creates);
    case Command::kDeleteUser:
      return Announce("user.deleted", {{"name", command.delete_user()}});
    case Command::kPutPermission: {
      const proto::PermissionDefinition& given = command.put_permission();
      return Announce("permission.created", {{"user", given.user()},
                                             {"vhost", given.vhost()},
                                             {"configure", given.configure()},
                                             {"write", given.write()},
                                             {"read", given.read()}});
    }
    case Command::kDeletePermission:
      return Announce("permission.deleted", {{"user", command.delete_permission().user()},
                                             {"vhost", command.delete_permission().vhost()}});
    case Command::kPutTopicPermission: {
      const proto::TopicPermissionDefinition& given = command.put_topic_permission();
      return Announce("topic.permission.created", {{"user", given.user()},
                                                   {"vhost", given.vhost()},
                                                   {"exchange", given.exchange()},
                                                   {"write", given.write()},
                                                   {"read", given.read()}});
    }
    case Command::kDeleteTopicPermission:
      return Announce("topic.permission.deleted",
                      {{"user", command.delete_topic_permission().user()},
                       {"vhost", command.delete_topic_permission().vhost()}});
    case Command::kPutPolicy:
      return OnPolicy(command.put_policy(), true);
    case Command::kDeletePolicy:
      return OnPolicy(command.delete_policy(), false);
    case Command::kSetLimit:
      return OnLimit(command.set_limit());
    case Command::kPutGlobalParameter: {
      ByteReader value(command.put_global_parameter().value());
      return Announce("parameter.set",
                      {{"component", "global"}, {"name", command.put_global_parameter().name()}},
                      With("value", fields::FieldView::Read(value)));
    }
    case Command::kDeleteGlobalParameter:
      return Announce("parameter.cleared",
                      {{"component", "global"}, {"name", command.delete_global_parameter()}});
    default:
      return;
  }
}

void TopologyEvents::OnUser(const proto::UserDefinition& user, bool creates) {
  const catalog::User* current = clients_.topology().FindUser(user.name());
  if (creates) Announce("user.created", {{"name", user.name()}});
  if (current != nullptr && user.has_password_hash() &&
      user.password_hash() != current->password.text) {
    Announce(user.password_hash().empty() ? "user.password.cleared" : "user.password.changed",
             {{"name", user.name()}});
  }
  if (current != nullptr ? !std::ranges::equal(user.tags(), current->tags) : !user.tags().empty()) {
    Announce("user.tags.set", {{"name", user.name()}}, With("tags", ArrayOf(user.tags())));
  }
}

void TopologyEvents::OnPolicy(const proto::PolicyDefinition& policy, bool exists) {
  if (!exists)
    return Announce("policy.cleared", {{"name", policy.name()}, {"vhost", policy.vhost()}});
  Announce("policy.set",
           {{"name", policy.name()},
            {"vhost", policy.vhost()},
            {"pattern", policy.pattern()},
            {"apply-to", policy.apply_to().empty() ? std::string_view("all") : policy.apply_to()}},
           With("definition", fields::FieldValue::Nested(fields::TableView(policy.definition())))
               .Set("priority", fields::FieldValue::Integer(policy.priority())));
}

void TopologyEvents::OnLimit(const proto::TopologyCommand::SetLimit& limit) {
  const std::string_view kind = limit.has_user() ? "user" : "vhost";
  Announce(Text(kind, limit.has_value() ? ".limits.set" : ".limits.cleared"),
           {{"name", "limits"}, {kind, limit.has_user() ? limit.user() : limit.vhost()}},
           limit.has_value() ? With(limit.name(), fields::FieldValue::Integer(limit.value()))
                             : fields::Table());
}

void TopologyEvents::OnQueue(const catalog::Queue& queue, bool exists) {
  if (queue.hidden()) return;
  Announce(exists ? "queue.created" : "queue.deleted",
           {{"name", queue.name},
            {"vhost", queue.vhost()},
            {"type", Text("rabbit_", catalog::NameOf(queue.type()), "_queue")}},
           WithFlags(*queue.traits)
               .Set("exclusive", fields::FieldValue::Bool(queue.owner().has_value())));
}

void TopologyEvents::OnExchange(const catalog::Exchange& exchange, bool exists) {
  Announce(exists ? "exchange.created" : "exchange.deleted",
           {{"name", exchange.name}, {"vhost", exchange.vhost}, {"type", exchange.type}},
           WithFlags(exchange).Set("internal", fields::FieldValue::Bool(exchange.internal)));
}

void TopologyEvents::OnBinding(const catalog::Binding& binding, bool exists) {
  Announce(exists ? "binding.created" : "binding.deleted",
           {{"vhost", binding.vhost},
            {"source_name", binding.source},
            {"source_kind", "exchange"},
            {"destination_name", binding.destination},
            {"destination_kind", binding.to_exchange ? "exchange" : "queue"},
            {"routing_key", binding.routing_key}},
           With("arguments", fields::FieldValue::Nested(fields::TableView(binding.arguments))));
}

}  // namespace quorate::session
