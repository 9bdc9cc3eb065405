#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>

#include "base/log.h"
#include "broker/auth/grants.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/topology/link_table.h"
#include "broker/links/settings/settings.h"
#include "broker/management/definitions/format.h"
#include "broker/management/definitions/plan.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/json/json_input.h"

namespace quorate::management {
namespace {

using catalog::CleanName;
using Command = proto::TopologyCommand;

// The largest definition that the catalog takes.
constexpr size_t kMostPolicyBytes = 16 << 10;
// RabbitMQ's note to itself while it deletes an exchange, which an export may catch.
constexpr std::string_view kDeletionNoteComponent = "exchange-delete-in-progress";

// Turns the sections of a file into steps. A fault in an entry is left in its object.
class Reader {
 public:
  explicit Reader(const ImportOptions& options) : options_(options) {}

  absl::StatusOr<ImportPlan> Read(fields::TableView members) && {
    JsonObject file(members);
    const auto is_there = [&](const Section& section) {
      return file.Find(section.name).has_value();
    };
    if (std::ranges::none_of(Sections(), is_there)) {
      return absl::InvalidArgumentError(
          "the JSON holds no definitions: it has no member such as 'queues', 'exchanges', "
          "'policies' or 'users'");
    }
    ReadOrigin(members);
    for (const Section& section : Sections()) {
      if (absl::Status read = ReadSection(file, section); !read.ok()) return read;
    }
    for (const auto& [name, value] : members) {
      const auto entries = value.AsArray();
      const bool is_known = std::ranges::count(Sections(), name, &Section::name) > 0;
      if (entries && !entries->empty() && !is_known && name != "warnings") {
        Skip("section '", name, "': it is not known");
      }
    }
    OrderPolicies();
    std::ranges::move(last_steps_, std::back_inserter(plan_.steps));
    for (const auto& [vhost, count] : elsewhere_) {
      Skip(count, count == 1 ? " entry" : " entries", " of vhost '", vhost,
           "': the import is only for '", *options_.vhost, "'");
    }
    if (plan_.steps.empty() && !elsewhere_.empty()) {
      return absl::InvalidArgumentError(
          Text("the file holds nothing for vhost '", *options_.vhost,
               "': its entries name others, such as '", elsewhere_.begin()->first,
               "'. To copy a vhost under another name, export that one alone"));
    }
    return std::move(plan_);
  }

 private:
  struct Section {
    std::string_view name;
    void (Reader::*read_entry)(JsonObject&);
    bool is_global = false;
  };

  // In the order in which they depend on each other.
  static std::span<const Section> Sections() {
    static constexpr auto kSections = std::to_array<Section>({
        {"vhosts", &Reader::AddVhost, true},
        {"users", &Reader::AddUser, true},
        {"permissions", &Reader::AddPermission, true},
        {"topic_permissions", &Reader::AddTopicPermission, true},
        {"global_parameters", &Reader::AddGlobalParameter, true},
        {"parameters", &Reader::AddParameter},
        {"policies", &Reader::AddUserPolicy},
        {"exchanges", &Reader::AddExchange},
        {"queues", &Reader::AddQueue},
        {"bindings", &Reader::AddBinding},
    });
    return kSections;
  }

  void ReadOrigin(fields::TableView members) {
    JsonObject file(members);
    all_queue_types_ = file.String("product_name") == "Quorate" && !file.Find(kFormatMember);
    original_vhost_ = file.String("original_vhost_name");
  }

  // In an import into one virtual host, the other one that the entry belongs to, if any.
  std::optional<std::string_view> OtherVhostOf(JsonObject& object) const {
    const auto vhost = options_.vhost ? object.Name("vhost") : std::nullopt;
    return vhost == options_.vhost || vhost == original_vhost_ ? std::nullopt : vhost;
  }

  absl::Status ReadSection(JsonObject& file, const Section& section) {
    const std::optional<fields::ArrayView> entries = file.Array(section.name);
    if (!entries || entries->empty()) return file.status();
    if (section.is_global && options_.vhost) {
      Skip("section '", section.name, "': it does not belong to one vhost");
      return absl::OkStatus();
    }
    size_t index = 0;
    for (const fields::FieldView entry : *entries) {
      place_ = Text(section.name, "[", index++, "]");
      const std::optional<fields::TableView> members = entry.AsTable();
      if (!members) return absl::InvalidArgumentError(Text(place_, ": expected an object"));
      if (CountEntries() >= options_.most_entries) {
        return absl::InvalidArgumentError(Text(place_, ": an import may have ",
                                               options_.most_entries,
                                               " entries at this --memory-limit; split the file"));
      }
      JsonObject object(*members);
      if (const auto other = OtherVhostOf(object)) {
        ++elsewhere_[*other];
        continue;
      }
      (this->*section.read_entry)(object);
      if (!object.status().ok()) {
        return absl::InvalidArgumentError(Text(place_, ": ", object.status().message()));
      }
    }
    return absl::OkStatus();
  }

  size_t CountEntries() const {
    return plan_.steps.size() + last_steps_.size() + elsewhere_.size() +
           plan_.report.skipped.size() + plan_.report.warnings.size();
  }

  // Policies take effect one by one. The strongest go first, so that an outranked one never gets
  // to trim a queue.
  void OrderPolicies() {
    const auto is_policy = [](const ImportStep& step) { return step.command.has_put_policy(); };
    const auto first = std::ranges::find_if(plan_.steps, is_policy);
    const auto others = std::ranges::stable_partition(first, plan_.steps.end(), is_policy);
    std::ranges::stable_sort(first, others.begin(), [](const ImportStep& a, const ImportStep& b) {
      const proto::PolicyDefinition& left = a.command.put_policy();
      const proto::PolicyDefinition& right = b.command.put_policy();
      return left.priority() != right.priority() ? left.priority() > right.priority()
                                                 : left.name() < right.name();
    });
  }

  Command& AddStep() { return plan_.steps.emplace_back(ImportStep{place_}).command; }

  template <typename... Pieces>
  void Skip(const Pieces&... pieces) {
    plan_.report.skipped.push_back(Text(pieces...));
  }

  template <typename... Pieces>
  void Warn(const Pieces&... pieces) {
    plan_.report.warnings.push_back(Text(pieces...));
  }

  std::string VhostOf(JsonObject& object) const {
    if (options_.vhost) return *options_.vhost;
    if (!object.Find("vhost")) {
      object.Refuse("vhost", "is missing; the export of one vhost must be imported into a vhost");
    }
    return std::string(object.Name("vhost").value_or(""));
  }

  void AddVhost(JsonObject& object) {
    object.Require({"name"});
    const VhostSettings vhost = ReadVhost(object);
    const std::string& name = vhost.definition.name();
    *AddStep().mutable_put_vhost() = vhost.definition;
    if (vhost.tracing == true) Skip("'tracing' of vhost '", name, "': use rabbitmqctl trace_on");
    if (vhost.protected_from_deletion) {
      auto& protect = *last_steps_.emplace_back(ImportStep{place_}).command.mutable_protect_vhost();
      protect.set_vhost(name);
      protect.set_from_deletion(*vhost.protected_from_deletion);
    }
  }

  void AddUser(JsonObject& object) {
    object.Require({"name"});
    UserSettings user = ReadUser(object);
    if (const auto hash = object.String(kArgon2idMember);
        hash && user.definition.password_hash().empty()) {
      user.definition.set_password_hash(std::string(*hash));
      user.definition.set_hashing_algorithm(std::string(auth::kArgon2idAlgorithm));
    }
    *AddStep().mutable_put_user() = user.definition;
    plan_.steps.back().password = std::move(user.password);
    Command::SetLimit limit;
    limit.set_user(user.definition.name());
    AddLimits(object, "limits", limit);
    const auto grants = object.Find("permissions").value_or(fields::FieldView()).AsTable();
    if (grants && !grants->empty()) {
      Skip("'permissions' of user '", user.definition.name(),
           "': list them in the section 'permissions'");
    }
  }

  void AddLimits(JsonObject& object, std::string_view member, const Command::SetLimit& subject) {
    for (const Command& command : ReadLimits(object, member, subject)) {
      last_steps_.push_back({place_, command});
      if (command.set_limit().name() == "max-queues") {
        plan_.steps.push_back({.place = place_, .command = command, .only_makes_room = true});
      }
    }
  }

  void AddPermission(JsonObject& object) {
    object.Require({"user", "vhost"});
    *AddStep().mutable_put_permission() = ReadPermission(object);
  }

  void AddTopicPermission(JsonObject& object) {
    object.Require({"user", "vhost"});
    *AddStep().mutable_put_topic_permission() = ReadTopicPermission(object);
  }

  void AddGlobalParameter(JsonObject& object) {
    object.Require({"name"});
    const std::optional<std::string_view> name = object.Name("name");
    // RabbitMQ's notes to itself, which it does not import either.
    if (name == "internal_cluster_id" || name == "imported_definition_hash_value") return;
    if (name && name->starts_with("mqtt_")) {
      Warn("global parameter '", *name,
           "' has no effect: an MQTT client's virtual host comes from its user name, or from "
           "mqtt-vhost");
    }
    *AddStep().mutable_put_global_parameter() = ReadGlobalParameter(object);
  }

  void AddParameter(JsonObject& object) {
    object.Require({"component", "name", "value"});
    const std::string_view component = object.Name("component").value_or("");
    const std::string name(object.Name("name").value_or(""));
    const std::string vhost = VhostOf(object);
    if (component == kVhostLimitsComponent) {
      Command::SetLimit limit;
      limit.set_vhost(vhost);
      AddLimits(object, "value", limit);
    } else if (component == kOperatorPolicyComponent) {
      JsonObject value(object.Table("value").value_or(fields::TableView()));
      proto::PolicyDefinition policy =
          ReadPolicy(value, object.Bool(kAllQueueTypesMember).value_or(all_queue_types_));
      if (!value.status().ok())
        object.Refuse("value", Text("is invalid: ", value.status().message()));
      policy.set_name(name);
      policy.set_is_operator(true);
      AddPolicy(vhost, std::move(policy));
    } else if (const auto kind = catalog::FindComponent(component)) {
      proto::LinkDefinition link;
      link.set_vhost(vhost);
      link.set_component(*kind);
      link.set_name(name);
      AddLink(object, std::move(link));
    } else if (component != kDeletionNoteComponent) {
      Skip(component, " '", name, "' in vhost '", vhost, "': it is not implemented");
    }
  }

  void AddLink(JsonObject& object, proto::LinkDefinition link) {
    using Paused = ImportOptions::Paused;
    links::SetValue(link, object.Find("value").value_or(fields::FieldView()));
    const absl::StatusOr<std::vector<links::Address>> addresses = links::CheckLink(link);
    if (!addresses.ok())
      return Skip(catalog::NameOf(link.component()), " '", link.name(), "' in vhost '",
                  link.vhost(), "': ", addresses.status().message());
    const bool is_remote = !std::ranges::all_of(*addresses, &links::Address::is_local);
    link.set_paused(!addresses->empty() && (object.Bool(kPausedMember).value_or(false) ||
                                            options_.paused == Paused::kAll ||
                                            (options_.paused == Paused::kRemote && is_remote)));

    // Or whoever may make a link would gain the rights of whoever imports it.
    const std::optional<fields::TableView> given = object.Table(kMakerMember);
    JsonObject maker(given.value_or(fields::TableView()));
    link.mutable_maker()->set_user(std::string(maker.Name("user").value_or(options_.user)));
    for (std::string& scope : given ? maker.Words("scopes").value_or(std::vector<std::string>())
                                    : auth::Grants::Everything("").Scopes())
      link.mutable_maker()->add_scopes(std::move(scope));
    if (!maker.status().ok())
      object.Refuse(kMakerMember, Text("is invalid: ", maker.status().message()));
    *last_steps_.emplace_back(ImportStep{place_}).command.mutable_put_link() = std::move(link);
  }

  void AddUserPolicy(JsonObject& object) {
    object.Require({"name"});
    AddPolicy(VhostOf(object), ReadPolicy(object, all_queue_types_));
  }

  void AddPolicy(const std::string& vhost, proto::PolicyDefinition policy) {
    policy.set_vhost(vhost);
    // Dropping keys takes time by the square of their number, and the rehearsal refuses it anyway.
    if (policy.definition().size() > kMostPolicyBytes) {
      *AddStep().mutable_put_policy() = std::move(policy);
      return;
    }
    const std::string subject = Text("policy '", policy.name(), "' in vhost '", vhost, "'");
    policy.set_definition(WithoutPolicyKeys(policy.definition(), [&](std::string_view key) {
      if (const std::string_view why = catalog::WhyPolicyKeyIsIdle(key); !why.empty()) {
        Warn("'", key, "' of ", subject, " is unnecessary: ", why);
      }
      const std::string_view why = catalog::WhyPolicyKeyIsUnimplemented(key);
      if (!why.empty()) Skip("'", key, "' of ", subject, ": ", why);
      return !why.empty();
    }));
    *AddStep().mutable_put_policy() = std::move(policy);
  }

  void AddExchange(JsonObject& object) {
    object.Require({"name", "type"});
    proto::ExchangeDefinition exchange = ReadExchange(object);
    exchange.set_vhost(VhostOf(object));
    exchange.set_name(CleanName(exchange.name()));
    exchange.set_durable(object.Bool("durable").value_or(true));
    if (!exchange.name().empty() && !IsOfFederation(exchange.name(), exchange.internal()))
      *AddStep().mutable_declare_exchange() = std::move(exchange);
  }

  void AddQueue(JsonObject& object) {
    object.Require({"name"});
    proto::QueueDefinition queue = ReadQueue(object);
    queue.set_vhost(VhostOf(object));
    queue.set_name(CleanName(queue.name()));
    queue.set_durable(object.Bool("durable").value_or(true));
    const auto type = object.String("type");
    // An application that names no type can declare a classic queue under any default, but a
    // quorum queue only where that is the default.
    if (type && type != "quorum") queue.set_arguments(WithQueueType(queue.arguments(), *type));
    const auto replicas = fields::TableView(queue.arguments()).Find("x-quorum-initial-group-size");
    if (replicas && replicas->AsInteger() > int64_t{catalog::kMostReplicas}) {
      Warn("'x-quorum-initial-group-size' of queue '", queue.name(), "' in vhost '", queue.vhost(),
           "' is too high: a queue has at most ", catalog::kMostReplicas, " replicas");
    }
    *AddStep().mutable_declare_queue() = std::move(queue);
    plan_.steps.back().claims_quorum = type == "quorum";
  }

  void AddBinding(JsonObject& object) {
    object.Require({"source", "destination", "destination_type"});
    proto::BindingDefinition binding = ReadBinding(object);
    binding.set_vhost(VhostOf(object));
    binding.set_source(CleanName(binding.source()));
    binding.set_destination(CleanName(binding.destination()));
    // Every queue has this one already.
    if (binding.source().empty() && binding.routing_key() == binding.destination()) return;
    *AddStep().mutable_bind() = std::move(binding);
  }

  const ImportOptions& options_;
  std::string place_;
  ImportPlan plan_;
  // Protections; limits, since a virtual host may have more queues than its limit allows; and
  // links,
  // which would declare queues of their own and publish where nothing is bound yet.
  std::vector<ImportStep> last_steps_;
  // For the policies that do not say.
  bool all_queue_types_ = false;
  // If the file is the export of one virtual host.
  std::optional<std::string_view> original_vhost_;
  // How many entries of each other virtual host were skipped.
  std::map<std::string_view, size_t> elsewhere_;
};

}  // namespace

absl::StatusOr<ImportPlan> ReadDefinitions(std::string_view text, const ImportOptions& options) {
  const absl::StatusOr<fields::Table> file = ParseJsonObject(text);
  if (!file.ok()) return file.status();
  return Reader(options).Read(file->view());
}

}  // namespace quorate::management
