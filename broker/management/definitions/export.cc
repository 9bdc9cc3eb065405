#include <algorithm>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology.h"
#include "broker/links/settings/settings.h"
#include "broker/management/definitions/definitions.h"
#include "broker/management/definitions/format.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/json/json_writer.h"
#include "broker/management/monitoring/identity.h"
#include "broker/session/limits.h"
#include "broker/session/principal.h"

namespace quorate::management {
namespace {

using catalog::PolicyKind;
using catalog::Resource;

class Exporter {
 public:
  Exporter(const catalog::Topology& topology, std::optional<std::string_view> vhost,
           size_t most_bytes, JsonWriter& out)
      : topology_(topology),
        most_bytes_(most_bytes),
        out_(out),
        is_whole_(!vhost),
        vhosts_(vhost ? std::vector{topology.FindVhost(*vhost)} : topology.Vhosts()) {}

  void Write(std::string_view cluster_name) {
    out_.Member("rabbit_version", session::kRabbitMqVersion);
    out_.Member("rabbitmq_version", session::kRabbitMqVersion);
    out_.Member("product_name", "Quorate");
    out_.Member(kFormatMember, kFormat);
    out_.Member("rabbitmq_definition_format", is_whole_ ? "cluster" : "single_virtual_host");
    if (is_whole_) {
      out_.Member("original_cluster_name", cluster_name);
      out_.ArrayMember("users", [&] { WriteUsers(); });
      out_.ArrayMember("permissions", [&] { WritePermissions(); });
      out_.ArrayMember("topic_permissions", [&] { WriteTopicPermissions(); });
      out_.ArrayMember("global_parameters", [&] { WriteGlobalParameters(); });
      Section("vhosts", &Exporter::WriteVhostItself);
    } else {
      out_.Member("original_vhost_name", vhosts_.front()->name);
    }
    Section("parameters", &Exporter::WriteParameters);
    Section("policies", &Exporter::WritePolicies);
    Section("exchanges", &Exporter::WriteExchanges);
    Section("queues", &Exporter::WriteQueues);
    Section("bindings", &Exporter::WriteBindings);
    out_.Member("warnings", warnings_);
  }

 private:
  void Section(std::string_view name, void (Exporter::*write)(const catalog::Vhost&)) {
    out_.ArrayMember(name, [&] {
      for (const catalog::Vhost* vhost : vhosts_) (this->*write)(*vhost);
    });
  }

  void Entry(const catalog::Vhost& vhost, absl::FunctionRef<void()> write_members) {
    if (out_.size() > most_bytes_) return;
    out_.Value([&] {
      if (is_whole_) out_.Member("vhost", vhost.name);
      write_members();
    });
  }

  void Warn(const Resource& resource, std::string_view text) {
    warnings_.push_back(Text(resource.ToText(), ": ", text));
  }

  void WriteUsers() {
    for (const catalog::User* user : topology_.Users()) {
      if (auth::RabbitMqCanCheck(user->password)) {
        out_.Value([&] { WriteUser(out_, *user); });
        continue;
      }
      catalog::User passwordless = *user;
      passwordless.password = {std::string(auth::kRabbitMqSha256), ""};
      out_.Value([&] {
        WriteUser(out_, passwordless);
        out_.Member(kArgon2idMember, user->password.text);
      });
      warnings_.push_back(Text("user '", user->name, "' will have no password in RabbitMQ, ",
                               "which cannot check a hash made with Argon2id"));
    }
  }

  void WritePermissions() {
    for (const catalog::User* user : topology_.Users()) {
      for (const auto& entry : user->permissions) {
        out_.Value([&] { WritePermission(out_, user->name, entry.first, entry.second); });
      }
    }
  }

  void WriteTopicPermissions() {
    for (const catalog::User* user : topology_.Users()) {
      for (const auto& vhost : user->topic_permissions) {
        for (const auto& entry : vhost.second) {
          out_.Value([&] {
            WriteTopicPermission(out_, user->name, vhost.first, entry.first, entry.second);
          });
        }
      }
    }
  }

  void WriteGlobalParameters() {
    for (const catalog::GlobalParameter& parameter : topology_.GlobalParameters()) {
      out_.Value([&] { WriteGlobalParameter(out_, parameter); });
    }
  }

  void WriteVhostItself(const catalog::Vhost& vhost) {
    out_.Value([&] { WriteVhost(out_, vhost); });
  }

  void WriteParameters(const catalog::Vhost& vhost) {
    if (!vhost.limits.table.empty()) {
      Entry(vhost, [&] {
        out_.Member("component", kVhostLimitsComponent);
        out_.Member("name", "limits");
        out_.Member("value", fields::TableView(vhost.limits.table));
      });
    }
    for (const auto component :
         {proto::LinkDefinition::UPSTREAM, proto::LinkDefinition::UPSTREAM_SET,
          proto::LinkDefinition::SHOVEL}) {
      for (const proto::LinkDefinition* link :
           catalog::LinksIn(topology_.links(), vhost.name, component))
        Entry(vhost, [&] { WriteLinkDefinition(*link); });
    }
    for (const catalog::Policy* policy : topology_.Policies(PolicyKind::kOperator, vhost.name)) {
      Entry(vhost, [&] {
        out_.Member("component", kOperatorPolicyComponent);
        out_.Member("name", policy->name);
        const catalog::Policy exported = WithoutMirroring(*policy);
        out_.Member("value", [&] { WritePolicy(out_, exported); });
        // RabbitMQ refuses a value with a member that it does not know.
        WriteReach(exported);
      });
    }
  }

  // With its passwords, which a restore needs.
  void WriteLinkDefinition(const proto::LinkDefinition& link) {
    out_.Member("component", catalog::NameOf(link.component()));
    out_.Member("name", link.name());
    out_.Member("value", links::ValueOf(link));
    if (link.paused()) out_.Member(kPausedMember, true);
    // An administrator's may as well be the importer's, who may have another name.
    if (session::Principal(topology_, link).HasTag(catalog::kAdministratorTag)) return;
    out_.Member(kMakerMember, [&] {
      out_.Member("user", link.maker().user());
      if (link.maker().serial() == 0) out_.Member("scopes", link.maker().scopes());
    });
  }

  void WritePolicies(const catalog::Vhost& vhost) {
    for (const catalog::Policy* policy : topology_.Policies(PolicyKind::kUser, vhost.name)) {
      Entry(vhost, [&] {
        out_.Member("name", policy->name);
        const catalog::Policy exported = WithoutMirroring(*policy);
        WritePolicy(out_, exported);
        WriteReach(exported);
      });
    }
  }

  void WriteReach(const catalog::Policy& policy) {
    if (policy.spares_other_types || !catalog::SparingMatters(policy.apply_to, policy.definition)) {
      return;
    }
    out_.Member(kAllQueueTypesMember, true);
    Warn({"policy", policy.vhost, policy.name},
         "RabbitMQ applies it to no queue whose type lacks one of its keys");
  }

  catalog::Policy WithoutMirroring(catalog::Policy policy) {
    const auto spares_quorum = [&] {
      return policy.spares_other_types &&
             catalog::CoversQueues(policy.apply_to, catalog::QueueType::kQuorum) &&
             !catalog::KeyThatTypeLacks(policy.definition, catalog::QueueType::kQuorum).empty();
    };
    const bool spared_quorum = spares_quorum();
    policy.definition = WithoutPolicyKeys(policy.definition, [&](std::string_view key) {
      const Resource resource{"policy", policy.vhost, policy.name};
      if (key.starts_with("delayed-retry-")) Warn(resource, Text("'", key, "' needs RabbitMQ 4.3"));
      if (!key.starts_with("ha-")) return false;
      Warn(resource, Text("'", key, "' is left out, because RabbitMQ 4 refuses it"));
      return true;
    });
    if (!spared_quorum || spares_quorum()) return policy;
    // Those keys were all that kept it from quorum queues, so something else must.
    if (policy.apply_to == "queues") {
      policy.apply_to = "classic_queues";
    } else {
      policy.definition = fields::Table(fields::TableView(policy.definition))
                              .Set("queue-mode", fields::FieldValue::String("default"))
                              .bytes();
    }
    return policy;
  }

  void WriteExchanges(const catalog::Vhost& vhost) {
    for (const catalog::Exchange* exchange : topology_.Exchanges(vhost.name)) {
      if (exchange->name.empty() || catalog::IsReserved(exchange->name) ||
          IsOfFederation(exchange->name, exchange->internal))
        continue;
      Entry(vhost, [&] { WriteExchange(out_, *exchange); });
      if (exchange->type.starts_with("x-")) {
        Warn(Resource::OfExchange(vhost.name, exchange->name),
             Text("RabbitMQ needs a plugin for the type '", exchange->type, "'"));
      }
    }
  }

  // Server-named queues cannot be declared again by name.
  static bool IsExported(const catalog::Queue& queue) {
    return !queue.owner() && !catalog::IsReserved(queue.name);
  }

  void WriteQueues(const catalog::Vhost& vhost) {
    for (const catalog::Queue* stored : topology_.Queues(vhost.name)) {
      if (!IsExported(*stored)) continue;
      // Or it would get the default type of the virtual host that it is imported into.
      catalog::QueueTraits traits = *stored->traits;
      traits.arguments = WithQueueType(traits.arguments, catalog::NameOf(traits.type));
      catalog::Queue queue = *stored;
      queue.traits = Shared(std::move(traits));
      Entry(vhost, [&] { WriteQueue(out_, queue); });
      WarnOfArguments(queue);
    }
  }

  void WarnOfArguments(const catalog::Queue& queue) {
    const Resource resource = Resource::OfQueue(queue.vhost(), queue.name);
    const fields::TableView arguments(queue.arguments());
    for (const auto& [name, value] : arguments) {
      if (name.starts_with("x-") && RabbitMqLacks(name.substr(2), queue.is_quorum())) {
        Warn(resource, Text("RabbitMQ lacks '", name, "' for its type"));
      }
    }
    if (queue.is_quorum() && arguments.Find("x-queue-version")) {
      Warn(resource, "RabbitMQ lacks 'x-queue-version' for its type");
    }
    if (queue.is_quorum() && queue.auto_delete())
      Warn(resource, "RabbitMQ lacks auto-delete for its type");
    if (arguments.Find("x-message-deduplication")) {
      Warn(resource, "RabbitMQ needs a plugin to deduplicate");
    }
  }

  void WriteBindings(const catalog::Vhost& vhost) {
    const auto is_federations = [&](std::string_view exchange) {
      return IsOfFederation(exchange, topology_.FindExchange(vhost.name, exchange)->internal);
    };
    for (const catalog::Binding& binding : topology_.Bindings(vhost.name)) {
      if (is_federations(binding.source) ||
          (binding.to_exchange && is_federations(binding.destination)))
        continue;
      if (binding.to_exchange ||
          IsExported(*topology_.FindQueue(vhost.name, binding.destination))) {
        Entry(vhost, [&] { WriteBinding(out_, binding); });
      }
    }
  }

  const catalog::Topology& topology_;
  const size_t most_bytes_;
  JsonWriter& out_;
  const bool is_whole_;
  const std::vector<const catalog::Vhost*> vhosts_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::string ExportDefinitions(const catalog::Topology& topology,
                              std::optional<std::string_view> vhost, std::string_view cluster_name,
                              size_t most_bytes) {
  return WriteJsonObject([&](JsonWriter& out) {
    out.Reserve(std::min(topology.bytes(), most_bytes));
    Exporter(topology, vhost, most_bytes, out).Write(cluster_name);
  });
}

}  // namespace quorate::management
