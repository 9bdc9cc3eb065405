#include "broker/management/routes/link_routes.h"

#include <map>
#include <set>

#include "broker/links/carriers/link.h"
#include "broker/links/settings/settings.h"
#include "broker/management/monitoring/link_json.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

using proto::LinkDefinition;
using proto::LinkStatus;

catalog::LinkKey LinkInPath(const Call& call, LinkDefinition::Component component) {
  return component == LinkDefinition::BRIDGE
             ? catalog::LinkKey::OfBridge(call.vhost())
             : catalog::LinkKey{call.vhost(), component, call["name"]};
}

// Why the caller may not have a link go there. Empty if it may.
std::string ObjectTo(const Call& call, const links::Address& address) {
  if (address.is_local() && !call.principal().MayEnter(address.vhost)) {
    return Text("user \"", call.caller().name(), "\" may not connect to vhost \"", address.vhost,
                "\"");
  }
  // The node's own key would let it pass for the node.
  if (address.place.tls && !address.place.tls->files.key.empty() &&
      !call.caller().Is(Role::kAdministrator))
    return "only an administrator may name a certificate or a key on the nodes";
  return "";
}

LinkDefinition::Maker AllRightsAs(const std::string& user, const catalog::Topology& topology) {
  return session::Principal(topology,
                            std::make_shared<auth::Grants>(auth::Grants::Everything(user)))
      .AsMaker();
}

LinkDefinition NewLink(const Call& call, LinkDefinition::Component component,
                       fields::FieldView value) {
  const catalog::LinkKey key = LinkInPath(call, component);
  LinkDefinition link;
  link.set_vhost(key.vhost);
  link.set_component(component);
  link.set_name(key.name);
  // A tool may put back what it was shown.
  const LinkDefinition* current = call.topology().FindLink(key);
  links::SetValue(link, current != nullptr
                            ? links::WithStoredPasswords(value, links::ValueOf(*current)).view()
                            : value);
  return link;
}

// Changing and reporting.

Outcome AlterLink(Call& call, const catalog::LinkKey& key, proto::LinkChange change) {
  if (call.topology().FindLink(key) == nullptr) return NoSuchObject();
  change.MergeFrom(catalog::ChangeOf(key));
  call.Send(catalog::CommandOf(std::move(change)), call.AnswerWhenDone(Call::Change::kOther));
  return kLater;
}

proto::LinkChange Restart() {
  proto::LinkChange change;
  change.set_restart(true);
  return change;
}

std::vector<LinkReport> MergeLinks(const catalog::Links& definitions, const ClusterView& view) {
  std::map<catalog::LinkKey, std::map<std::string, LinkReport>> found;
  for (const ClusterView::Member& member : view.members()) {
    if (!member.answer) continue;
    for (const LinkStatus& status : member.answer->links()) {
      const catalog::LinkKey key =
          links::LinkId{.vhost = status.vhost(), .kind = status.kind(), .name = status.name()}
              .key();
      const auto definition = definitions.find(key);
      // One that has yet to notice a change is shown as that will make it.
      if (definition == definitions.end() ||
          definition->second.paused() !=
              (status.state() == LinkStatus::PAUSED && status.phase() != LinkDefinition::ENDED))
        continue;
      found[key][Text(TypeOf(status), " ", status.downstream(), "\n", status.upstream())] = {
          definition->second, status, member.name};
    }
  }
  std::vector<LinkReport> reports;
  for (const auto& [key, definition] : definitions) {
    for (auto& [order, report] : found[key]) reports.push_back(std::move(report));
    if (!found[key].empty()) continue;
    LinkStatus& status = reports.emplace_back(LinkReport{definition}).status;
    status.set_kind(key.component == LinkDefinition::BRIDGE ? LinkStatus::BRIDGE
                                                            : LinkStatus::SHOVEL);
    status.set_vhost(key.vhost);
    status.set_name(key.name);
    status.set_state(definition.paused() ? LinkStatus::PAUSED : LinkStatus::STARTING);
  }
  return reports;
}

// `then` runs in the background.
Outcome SurveyLinks(
    Call& call, absl::AnyInvocable<void(Call&, std::vector<LinkReport>, const ClusterView&)> then) {
  std::set<std::string_view> vhosts;
  for (const catalog::Vhost* vhost : call.Scope()) vhosts.insert(vhost->name);
  catalog::Links definitions;
  for (const auto& [key, link] : call.topology().links()) {
    if (key.component != LinkDefinition::UPSTREAM_SET && vhosts.contains(key.vhost))
      (definitions[key] = link).clear_maker();
  }
  proto::SurveyQuestion question;
  question.set_links(true);
  *question.mutable_scope() = call.SurveyScope();
  ClusterView::Survey(call.broker().node, question, call.broker().background,
                      [held = call.shared_from_this(), definitions = std::move(definitions),
                       then = std::move(then)](const ClusterView& view) mutable {
                        then(*held, MergeLinks(definitions, view), view);
                      });
  return kLater;
}

bool IsAnyLink(const LinkReport& /*link*/) { return true; }
bool IsShovel(const LinkReport& link) {
  return link.definition.component() == LinkDefinition::SHOVEL;
}
bool IsFederation(const LinkReport& link) { return !link.status.downstream().empty(); }
bool IsFederationDown(const LinkReport& link) {
  return IsFederation(link) && link.status.state() >= LinkStatus::FAILING;
}

template <bool (*kIsShown)(const LinkReport&), void (*kWrite)(JsonWriter&, const LinkReport&)>
Outcome ListLinks(Call& call) {
  return SurveyLinks(
      call, [](Call& held, std::vector<LinkReport> reports, const ClusterView& view) {
        std::vector<Row> rows;
        for (LinkReport& report : reports) {
          if (!kIsShown(report)) continue;
          std::string name = report.status.name();
          rows.push_back({std::move(name),
                          [link = std::move(report)](JsonWriter& out) { kWrite(out, link); }});
        }
        held.Answer(Call::WithSilentMembers(held.Render(rows), view));
      });
}

Outcome ShowShovel(Call& call) {
  const LinkDefinition* link = call.topology().FindLink(LinkInPath(call, LinkDefinition::SHOVEL));
  return link == nullptr ? NoSuchObject() : call.Show(ParameterRow(*link).write_members);
}

Outcome DeleteShovel(Call& call) { return DeleteLink(call, LinkDefinition::SHOVEL); }

Outcome RestartShovel(Call& call) {
  return AlterLink(call, LinkInPath(call, LinkDefinition::SHOVEL), Restart());
}

// All the links of its upstream start again, each once it has settled what it holds.
Outcome RestartFederationLink(Call& call) {
  return SurveyLinks(
      call, [](Call& held, const std::vector<LinkReport>& reports, const ClusterView& /*view*/) {
        const auto found = std::ranges::find_if(reports, [&](const LinkReport& link) {
          return IsFederation(link) && FederationIdOf(link.status) == held["id"];
        });
        if (found == reports.end()) return held.Answer(NoSuchObject());
        held.broker().gateway.loop().Post(
            [self = held.shared_from_this(), key = catalog::LinkKey::Of(found->definition)] {
              if (Outcome outcome = AlterLink(*self, key, Restart()))
                self->Answer(*std::move(outcome));
            });
      });
}

template <bool kPauses>
Outcome PauseLink(Call& call) {
  std::optional<LinkDefinition::Component> component = catalog::FindComponent(call["component"]);
  if (call["component"] == catalog::NameOf(LinkDefinition::BRIDGE)) {
    if (!call.caller().Is(Role::kAdministrator))
      return NotAuthorised(Caller::DescribeLack(Role::kAdministrator));
    if (kPauses) return BadRequest("a migration cannot be paused; finish it or undo it");
    component = LinkDefinition::BRIDGE;
  }
  if (!component || component == LinkDefinition::UPSTREAM_SET) return NoSuchObject();
  proto::LinkChange change;
  change.set_paused(kPauses);
  return AlterLink(call, LinkInPath(call, *component), std::move(change));
}

// Migrations.

Outcome PutBridge(Call& call) {
  call.body().Require({"uri"});
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  proto::TopologyCommand command;
  const fields::Table value =
      fields::Table().Set("uri", call.body().Find("uri").value_or(fields::FieldView()));
  LinkDefinition& bridge = *command.mutable_put_link() =
      NewLink(call, LinkDefinition::BRIDGE, fields::FieldValue::Nested(value.view()));
  *bridge.mutable_maker() = AllRightsAs(call.caller().name(), call.topology());
  const absl::StatusOr<links::CarrierSettings> settings = links::ReadBridge(bridge);
  if (!settings.ok()) return BadRequest(settings.status());
  if (std::ranges::any_of(settings->sources, &links::Address::is_local))
    return BadRequest("'uri' must name RabbitMQ's host");
  if (const Refusal refusal = catalog::RefusalIn(call.topology().Preview(command)))
    return Refused(*refusal);

  const catalog::QueueDeclaration outbox{
      .name = std::string(catalog::kBridgeQueue),
      .durable = true,
      .arguments =
          fields::Table().Set("x-queue-type", fields::FieldValue::String("classic")).bytes(),
      .is_brokers_own = true};
  call.broker().admin.DeclareQueue(call.vhost(), outbox, /*connection=*/0,
                                   [self = call.shared_from_this(), command = std::move(command)](
                                       const catalog::AdminResult& declared) {
                                     if (declared.error) return self->Answer(Refused(declared));
                                     self->Send(command, self->AnswerWhenDone(Call::Change::kPut));
                                   });
  return kLater;
}

Outcome SetBridgePhase(Call& call) {
  constexpr std::array kPhases = {LinkDefinition::DRAINING, LinkDefinition::HOLDING,
                                  LinkDefinition::SWITCHED, LinkDefinition::UNDOING,
                                  LinkDefinition::ENDED};
  call.body().Require({"phase"});
  const std::optional<int> choice =
      call.body().Choice("phase", {"draining", "holding", "switched", "undoing", "ended"});
  if (!choice) return BadRequest(call.body().status());
  proto::LinkChange change;
  change.set_phase(kPhases.at(*choice));
  return AlterLink(call, LinkInPath(call, LinkDefinition::BRIDGE), std::move(change));
}

Outcome DeleteBridge(Call& call) {
  const LinkDefinition* bridge = call.topology().FindLink(LinkInPath(call, LinkDefinition::BRIDGE));
  if (bridge == nullptr) return NoSuchObject();
  if (bridge->phase() != LinkDefinition::ENDED)
    return BadRequest("the migration has not ended; finish it or undo it");
  call.broker().admin.DeleteQueue(
      call.vhost(), catalog::kBridgeQueue,
      {.if_unused = true, .if_empty = true, .counts_held = true}, /*connection=*/0,
      [self = call.shared_from_this()](const catalog::AdminResult& deleted) {
        if (deleted.error) return self->Answer(Refused(deleted));
        if (Outcome outcome = DeleteLink(*self, LinkDefinition::BRIDGE))
          self->Answer(*std::move(outcome));
      });
  return kLater;
}

constexpr auto kLinkRoutes = std::to_array<Route>({
    InTurn({"GET", "links", Role::kMonitor, ListLinks<IsAnyLink, WriteLink>}),
    InTurn({"GET", "links/{vhost}", Role::kMonitor, ListLinks<IsAnyLink, WriteLink>}),
    {"POST", "links/{vhost}/{component}/{name}/start", Role::kPolicyMaker, PauseLink<false>},
    {"POST", "links/{vhost}/{component}/{name}/pause", Role::kPolicyMaker, PauseLink<true>},
    InTurn({"GET", "shovels", Role::kMonitor, ListLinks<IsShovel, WriteShovelStatus>}),
    InTurn({"GET", "shovels/{vhost}", Role::kMonitor, ListLinks<IsShovel, WriteShovelStatus>}),
    {"GET", "shovels/vhost/{vhost}/{name}", Role::kMonitor, ShowShovel},
    {"DELETE", "shovels/vhost/{vhost}/{name}", Role::kPolicyMaker, DeleteShovel},
    {"DELETE", "shovels/vhost/{vhost}/{name}/restart", Role::kPolicyMaker, RestartShovel},
    InTurn({"GET", "federation-links", Role::kMonitor,
            ListLinks<IsFederation, WriteFederationStatus>}),
    InTurn({"GET", "federation-links/{vhost}", Role::kMonitor,
            ListLinks<IsFederation, WriteFederationStatus>}),
    InTurn({"GET", "federation-links/state/down", Role::kMonitor,
            ListLinks<IsFederationDown, WriteFederationStatus>}),
    InTurn({"GET", "federation-links/{vhost}/state/down", Role::kMonitor,
            ListLinks<IsFederationDown, WriteFederationStatus>}),
    InTurn({"DELETE", "federation-links/vhost/{vhost}/{id}/{node}/restart", Role::kPolicyMaker,
            RestartFederationLink}),
    {"PUT", "migrations/{vhost}", Role::kAdministrator, PutBridge},
    {"POST", "migrations/{vhost}/phase", Role::kAdministrator, SetBridgePhase},
    {"DELETE", "migrations/{vhost}", Role::kAdministrator, DeleteBridge},
});

}  // namespace

std::span<const Route> LinkRoutes() { return kLinkRoutes; }

Row ParameterRow(const LinkDefinition& link) {
  return {link.name(),
          [key = catalog::LinkKey::Of(link), value = links::WithoutPasswords(links::ValueOf(link)),
           is_paused = link.paused()](JsonWriter& out) {
            out.Member("value", value);
            out.Member("vhost", key.vhost);
            out.Member("component", catalog::NameOf(key.component));
            out.Member("name", key.name);
            if (is_paused) out.Member("paused", true);
          }};
}

Outcome PutLink(Call& call, LinkDefinition::Component component) {
  call.body().Require({"value"});
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  proto::TopologyCommand command;
  LinkDefinition& link = *command.mutable_put_link() =
      NewLink(call, component, call.body().Find("value").value_or(fields::FieldView()));
  const auto invalid = [&](std::string_view why) {
    return BadRequest(Text("invalid ", catalog::NameOf(component), " '", link.name(), "': ", why));
  };
  absl::StatusOr<std::vector<links::Address>> addresses = links::CheckLink(link);
  if (!addresses.ok()) return invalid(FromAbsl(addresses.status().message()));

  // An older node could be given it to run.
  if (call.topology().version() < catalog::kAmqp10Version && links::HasAmqp10End(link))
    return invalid("AMQP 1.0 needs every node to run this release; finish the upgrade first");

  // As in RabbitMQ, an administrator needs no rights in a virtual host to federate it.
  const bool is_outsider =
      component == LinkDefinition::UPSTREAM && !call.principal().MayEnter(call.vhost());
  if (is_outsider) addresses->pop_back();
  for (const links::Address& address : *addresses) {
    if (const std::string objection = ObjectTo(call, address); !objection.empty())
      return invalid(objection);
    if (address.password == links::kHiddenPassword)
      return invalid("a password is **** as the API shows it; give the real one");
  }
  *link.mutable_maker() = call.principal().AsMaker();
  if (is_outsider)
    *link.mutable_maker()->mutable_scopes() =
        AllRightsAs(call.caller().name(), call.topology()).scopes();
  call.Send(std::move(command), call.AnswerWhenDone(Call::Change::kPut));
  return kLater;
}

Outcome DeleteLink(Call& call, LinkDefinition::Component component) {
  proto::LinkChange change;
  change.set_remove(true);
  return AlterLink(call, LinkInPath(call, component), std::move(change));
}

}  // namespace quorate::management
