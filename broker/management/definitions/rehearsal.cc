#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/auth/password.h"
#include "broker/catalog/arguments/arguments.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/catalog/arguments/policy.h"
#include "broker/catalog/arguments/queue_arguments.h"
#include "broker/catalog/model/refusal.h"
#include "broker/fields/field_table.h"
#include "broker/links/settings/settings.h"
#include "broker/management/definitions/change_description.h"
#include "broker/management/definitions/format.h"
#include "broker/management/definitions/plan.h"
#include "broker/management/http/responses.h"

namespace quorate::management {
namespace {

using Command = proto::TopologyCommand;

using catalog::Resource;

// No real queue lives there.
constexpr GroupId kImaginaryShard{std::numeric_limits<uint64_t>::max()};

constexpr std::string_view kTooEarly =
    "that needs every node to run this release; import it again after the upgrade";

std::string Because(const Resource& resource, std::string_view reason) {
  return Text(resource.ToText(), ": ", reason);
}

std::optional<std::string> IfDifferent(const Resource& resource, const Refusal& refusal) {
  if (!refusal) return std::nullopt;
  return Because(resource, Text("it exists with other settings (", refusal->text, ")"));
}

// Nearly every export has it, under another salt. Only a quick hash is tried.
bool HasGuestsPassword(const catalog::User& user) {
  return auth::RabbitMqCanCheck(user.password) && auth::Matches(auth::kGuest, user.password);
}

std::string_view KindOfEntry(const proto::TopologyCommand& command) {
  switch (command.kind_case()) {
    case Command::kPutUser:
      return "users";
    case Command::kPutPermission:
      return "permissions";
    case Command::kPutTopicPermission:
      return "topic_permissions";
    case Command::kPutGlobalParameter:
      return "global_parameters";
    case Command::kPutLink:
      return "parameters";
    case Command::kSetLimit:
      return "limits";
    case Command::kPutPolicy:
      return command.put_policy().is_operator() ? "operator_policies" : "policies";
    case Command::kDeclareExchange:
      return "exchanges";
    case Command::kDeclareQueue:
      return "queues";
    case Command::kBind:
      return "bindings";
    default:
      return "vhosts";
  }
}

std::string ShellWord(std::string_view text) {
  return "'" + absl::StrReplaceAll(ToAbsl(text), {{"'", "'\\''"}}) + "'";
}

std::string AboutLink(const proto::LinkDefinition& link, std::string_view text) {
  return Because({catalog::NameOf(link.component()), link.vhost(), link.name()}, text);
}

std::string HowToStart(const proto::LinkDefinition& link) {
  return AboutLink(link, Text("it is paused, so that it takes no message before you mean it to. "
                              "Start it with: quorate links start --vhost ",
                              ShellWord(link.vhost()), " -- ", ShellWord(link.name())));
}

Refusal CheckSize(const Command& command) {
  using catalog::CheckArgumentsSize;
  if (const auto& queue = command.declare_queue(); command.has_declare_queue()) {
    return CheckArgumentsSize(Resource::OfQueue(queue.vhost(), queue.name()), queue.arguments());
  }
  if (const auto& binding = command.bind(); command.has_bind()) {
    return CheckArgumentsSize(Resource::OfExchange(binding.vhost(), binding.source()),
                              binding.arguments());
  }
  const proto::ExchangeDefinition& exchange = command.declare_exchange();
  return CheckArgumentsSize(Resource::OfExchange(exchange.vhost(), exchange.name()),
                            exchange.arguments());
}

}  // namespace

Rehearsal::Rehearsal(const catalog::Topology& topology) : copy_(topology.Copy()) {}

Rehearsal::Rehearsal(catalog::Topology copy, size_t most_bytes)
    : copy_(std::move(copy)), most_bytes_(most_bytes) {}

absl::Status Rehearsal::Try(ImportStep step, ImportPlan& plan) {
  if (step.only_makes_room && !RaisesQueueLimit(step.command.set_limit())) return absl::OkStatus();
  if (step.command.has_put_vhost()) KeepDefaultQueueType(*step.command.mutable_put_vhost());
  if (!PrepareFederation(step.command, plan.report)) return absl::OkStatus();
  proto::TopologyCommand command = step.command;
  std::optional<std::string> skipped;
  if (command.has_declare_queue()) skipped = Prepare(*command.mutable_declare_queue());
  if (command.has_declare_exchange()) skipped = Prepare(*command.mutable_declare_exchange());
  if (command.has_bind()) skipped = Prepare(command.bind());
  if (const auto& policy = command.put_policy();
      copy_.version() < catalog::kStreamsVersion && catalog::NeedsStreams(policy))
    skipped = Because({"policy", policy.vhost(), policy.name()}, kTooEarly);
  if (command.has_put_policy()) policy_vhosts_.insert(command.put_policy().vhost());
  if (command.has_put_user()) users_.insert(command.put_user().name());
  if (skipped) {
    plan.report.skipped.push_back(*std::move(skipped));
    return absl::OkStatus();
  }
  Refusal refusal = CheckSize(command);
  if (!refusal && most_bytes_) refusal = copy_.CheckAdmission(command, *most_bytes_);
  if (refusal) return absl::InvalidArgumentError(Text(step.place, ": ", refusal->text));
  const proto::TopologyResult result =
      command.has_put_policy() ? policies_.Apply(copy_, command) : copy_.Apply(command);
  if (result.code() != 0) {
    return absl::InvalidArgumentError(Text(step.place, ": ", catalog::RefusalIn(result)->text));
  }
  if (!result.changed()) return absl::OkStatus();
  const proto::QueueDefinition& queue = command.declare_queue();
  if (step.claims_quorum && !copy_.FindQueue(queue.vhost(), queue.name())->is_quorum()) {
    plan.report.warnings.push_back(
        Because(Resource::OfQueue(queue.vhost(), queue.name()),
                "it is classic, as in RabbitMQ, where only the argument 'x-queue-type' counts"));
  }
  if (command.put_link().paused()) plan.report.warnings.push_back(HowToStart(command.put_link()));
  if (++(result.created() ? plan.report.created : plan.report.changed)[KindOfEntry(command)] <=
      ImportReport::kMostChanges) {
    ImportReport::Change& change = plan.report.changes.emplace_back(DescribeChange(command));
    change.creates = result.created();
    change.kind = KindOfEntry(command);
  }
  plan.steps.push_back(std::move(step));
  return absl::OkStatus();
}

void Rehearsal::Review(const catalog::Topology& before, ImportReport& report) const {
  ReviewUsers(before, report);
  for (const std::string& vhost : policy_vhosts_) ReviewPolicies(vhost, report);
}

void Rehearsal::ReviewUsers(const catalog::Topology& before, ImportReport& report) const {
  for (const std::string& name : users_) {
    const catalog::User* was = before.FindUser(name);
    const catalog::User* is = copy_.FindUser(name);
    if (was == nullptr || is == nullptr) continue;
    const bool password = was->password.text != is->password.text &&
                          !(HasGuestsPassword(*was) && HasGuestsPassword(*is));
    const bool tags = !std::ranges::is_permutation(was->tags, is->tags);
    if (!password && !tags) continue;
    report.changed_users.push_back({name, password, tags});
    if (password) {
      report.warnings.push_back(Text("user '", name, "': the import ",
                                     is->password.text.empty() ? "removes" : "replaces",
                                     " the password"));
    }
    if (tags) {
      report.warnings.push_back(Text("user '", name, "': the import changes the tags from [",
                                     absl::StrJoin(was->tags, ", "), "] to [",
                                     absl::StrJoin(is->tags, ", "), "]"));
    }
  }
}

// Every queue has every feature here, so whoever wrote the file by hand may expect otherwise.
void Rehearsal::ReviewPolicies(const std::string& vhost, ImportReport& report) const {
  std::set<catalog::QueueType> types;
  for (const catalog::Queue* queue : copy_.Queues(vhost)) types.insert(queue->type());
  for (const catalog::PolicyKind kind :
       {catalog::PolicyKind::kUser, catalog::PolicyKind::kOperator}) {
    for (const catalog::Policy* policy : copy_.Policies(kind, vhost)) {
      for (const catalog::QueueType type : types) {
        if (!policy->spares_other_types && type != catalog::QueueType::kStream) continue;
        const std::string_view key = catalog::KeyThatTypeLacks(policy->definition, type);
        if (key.empty() || !catalog::CoversQueues(policy->apply_to, type)) continue;
        report.warnings.push_back(
            Because({"policy", vhost, policy->name},
                    Text("it passes over ", catalog::NameOf(type),
                         " queues, as in RabbitMQ, where they lack '", key, "'")));
      }
    }
  }
}

void Rehearsal::KeepDefaultQueueType(proto::VhostDefinition& vhost) const {
  const catalog::Vhost* current = copy_.FindVhost(vhost.name());
  if (current != nullptr && vhost.default_queue_type().empty()) {
    vhost.set_default_queue_type(current->default_queue_type);
  }
}

bool Rehearsal::PrepareFederation(Command& command, ImportReport& report) const {
  const bool is_too_early = copy_.version() < catalog::kLinksVersion;
  if (const proto::LinkDefinition& link = command.put_link(); command.has_put_link()) {
    if (is_too_early || (copy_.version() < catalog::kAmqp10Version && links::HasAmqp10End(link))) {
      report.skipped.push_back(AboutLink(link, kTooEarly));
      return false;
    }
    // One that is as the file has it keeps running, or stays paused.
    const proto::LinkDefinition* current = copy_.FindLink(catalog::LinkKey::Of(link));
    return current == nullptr || links::ValueOf(*current) != links::ValueOf(link);
  }
  if (is_too_early && catalog::FindFederation(command.put_policy().definition())) {
    proto::PolicyDefinition& policy = *command.mutable_put_policy();
    report.skipped.push_back(
        Because({"the federation of policy", policy.vhost(), policy.name()}, kTooEarly));
    policy.set_definition(WithoutPolicyKeys(policy.definition(), [](std::string_view key) {
      return key.starts_with(catalog::kUpstreamKey);
    }));
  }
  // RabbitMQ exports the bindings of those exchanges, and not the exchanges.
  const proto::BindingDefinition& binding = command.bind();
  for (const std::string& name :
       {binding.source(), binding.to_exchange() ? binding.destination() : ""}) {
    const catalog::Exchange* exchange = copy_.FindExchange(binding.vhost(), name);
    if (!IsOfFederation(name, exchange == nullptr || exchange->internal)) continue;
    report.skipped.push_back(Text(
        "binding from '", binding.source(), "' to '", binding.destination(), "' in vhost '",
        binding.vhost(), "': the federation link that it belongs to makes it when it connects"));
    return false;
  }
  return true;
}

std::optional<std::string> Rehearsal::Prepare(proto::QueueDefinition& queue) {
  const Resource resource = Resource::OfQueue(queue.vhost(), queue.name());
  const catalog::Queue* current = copy_.FindQueue(queue.vhost(), queue.name());
  const bool is_too_early =
      catalog::DeclaresStream(queue) && copy_.version() < catalog::kStreamsVersion;
  if (is_too_early || catalog::IsReserved(queue.name())) {
    missing_.emplace(false, queue.vhost(), queue.name());
    return Because(resource, is_too_early ? kTooEarly : "only the broker may give such a name");
  }
  catalog::AddDefaultQueueType(copy_.FindVhost(queue.vhost()), current, queue);
  if (current != nullptr) return IfDifferent(resource, catalog::CheckEquivalent(queue, *current));
  *queue.mutable_address() = NewAddress();
  return std::nullopt;
}

std::optional<std::string> Rehearsal::Prepare(proto::ExchangeDefinition& exchange) {
  const Resource resource = Resource::OfExchange(exchange.vhost(), exchange.name());
  if (const catalog::Exchange* current = copy_.FindExchange(exchange.vhost(), exchange.name())) {
    return IfDifferent(resource, catalog::CheckEquivalent(exchange, *current));
  }
  if (exchange.type() == catalog::kDelayedExchangeType) {
    *exchange.mutable_delayed_queue() = NewAddress();
    return std::nullopt;
  }
  // Plugins' types start so. Any other that is unknown is a mistake.
  const bool is_foreign =
      exchange.type().starts_with("x-") && !catalog::ReadExchangeSettings(exchange).router;
  if (!is_foreign && !catalog::IsReserved(exchange.name())) return std::nullopt;
  missing_.emplace(true, exchange.vhost(), exchange.name());
  return Because(resource, is_foreign ? Text("the type '", exchange.type(), "' is not implemented")
                                      : "only the broker may give such a name");
}

std::optional<std::string> Rehearsal::Prepare(const proto::BindingDefinition& binding) const {
  const std::string& vhost = binding.vhost();
  const catalog::Queue* queue =
      binding.to_exchange() ? nullptr : copy_.FindQueue(vhost, binding.destination());
  const bool is_locked = queue != nullptr && queue->owner();
  if (!is_locked && !missing_.contains({true, vhost, binding.source()}) &&
      !missing_.contains({binding.to_exchange(), vhost, binding.destination()})) {
    return std::nullopt;
  }
  return Text("binding from '", binding.source(), "' to '", binding.destination(), "' in vhost '",
              vhost, "': ", is_locked ? "the queue is exclusive" : "one of its ends was skipped");
}

bool Rehearsal::RaisesQueueLimit(const proto::TopologyCommand::SetLimit& limit) const {
  const catalog::Vhost* vhost = copy_.FindVhost(limit.vhost());
  if (vhost == nullptr || !vhost->limits.max_queues) return false;
  return limit.value() < 0 || std::cmp_greater(limit.value(), *vhost->limits.max_queues);
}

proto::QueueAddress Rehearsal::NewAddress() {
  return catalog::ToProto(QueueRef{kImaginaryShard, QueueId(++addresses_)});
}

}  // namespace quorate::management
