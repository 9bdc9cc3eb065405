#include "broker/catalog/topology/link_table.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/catalog/topology/topology_records.h"
#include "broker/fields/field_table.h"

namespace quorate::catalog {
namespace {

using proto::LinkChange;
using proto::LinkDefinition;

constexpr auto kComponents = std::to_array<std::string_view>(
    {"shovel", "federation-upstream", "federation-upstream-set", "migration"});

StateRecord RecordOfLink(const LinkDefinition& link) {
  std::string key(kLinkKeyPrefix);
  fields::PutShortString(key, link.vhost());
  key.push_back(static_cast<char>(link.component()));
  return {key + link.name(), link.SerializeAsString()};
}

}  // namespace

std::string_view NameOf(LinkDefinition::Component component) { return kComponents.at(component); }

std::optional<LinkDefinition::Component> FindComponent(std::string_view name) {
  const auto position = std::ranges::find(kComponents, name) - kComponents.begin();
  return position < LinkDefinition::BRIDGE
             ? std::optional(static_cast<LinkDefinition::Component>(position))
             : std::nullopt;
}

std::vector<const LinkDefinition*> LinksIn(const Links& links, std::string_view vhost,
                                           LinkDefinition::Component component) {
  std::vector<const LinkDefinition*> found;
  for (auto link = links.lower_bound({std::string(vhost), component});
       link != links.end() && link->first.vhost == vhost && link->first.component == component;
       ++link) {
    found.push_back(&link->second);
  }
  return found;
}

LinkChange ChangeOf(const LinkKey& key) {
  LinkChange change;
  change.set_vhost(key.vhost);
  change.set_component(key.component);
  change.set_name(key.name);
  return change;
}

proto::TopologyCommand CommandOf(LinkChange change) {
  proto::TopologyCommand command;
  *command.mutable_change_link() = std::move(change);
  return command;
}

const LinkDefinition* LinkTable::Find(const LinkKey& key) const {
  const auto found = links_.find(key);
  return found == links_.end() ? nullptr : &found->second;
}

proto::TopologyResult LinkTable::Judge(const LinkDefinition& put) const {
  if (!IsName(put.name()) || !LinkDefinition::Component_IsValid(put.component()))
    return BadName("parameter");
  // Behind an empty name, a value is a table.
  if (put.ByteSizeLong() > kLargestLink || !fields::TableView('\0' + put.value()).Validate().ok()) {
    return Refused(PreconditionFailed(Text("the value is malformed, or larger than ", kLargestLink,
                                           " bytes with its maker's scopes")));
  }
  const LinkDefinition* current = Find(LinkKey::Of(put));
  if (current == nullptr) {
    return links_.size() < kMostLinks
               ? Created()
               : Refused(PreconditionFailed(Text("a cluster may have ", kMostLinks,
                                                 " shovels, upstreams and upstream sets")));
  }
  return Accepted(current->value() != put.value() || current->paused() != put.paused() ||
                  current->maker().SerializeAsString() != put.maker().SerializeAsString());
}

proto::TopologyResult LinkTable::Judge(const LinkChange& change) const {
  const LinkDefinition* link = Find(LinkKey::Of(change));
  if (link == nullptr || (change.has_revision() && change.revision() != link->revision()))
    return Accepted(false);
  switch (change.kind_case()) {
    case LinkChange::kPaused:
      return Accepted(change.paused() != link->paused());
    case LinkChange::kClaim:
      return Accepted(change.claim().from() == link->runner() &&
                      change.claim().to() != link->runner());
    case LinkChange::kPhase:
      if (link->phase() == LinkDefinition::SWITCHED && change.phase() == LinkDefinition::UNDOING)
        return Refused(PreconditionFailed(
            "this cluster has taken over, so the migration can only be finished"));
      return Accepted(change.phase() > link->phase() &&
                      LinkDefinition::Phase_IsValid(change.phase()));
    default:
      return Accepted(change.remove() || change.restart());
  }
}

void LinkTable::Put(const LinkDefinition& put, uint64_t serial) {
  const LinkDefinition* found = Find(LinkKey::Of(put));
  const LinkDefinition& current = found != nullptr ? *found : LinkDefinition::default_instance();
  LinkDefinition link = put;
  link.set_revision(serial);
  link.set_runner(current.runner());
  link.set_claims(current.runner() != 0 ? 1 : 0);
  // One that comes paused may name what belongs to another cluster.
  link.set_has_started(!put.paused() || (current.has_started() && current.value() == put.value()));
  link.set_phase(current.phase());
  Store(std::move(link));
}

void LinkTable::Change(const LinkChange& change, uint64_t serial) {
  const LinkKey key = LinkKey::Of(change);
  if (change.remove()) return Remove(key);
  LinkDefinition link = links_.at(key);
  if (change.has_paused()) link.set_paused(change.paused());
  if (!link.paused()) link.set_has_started(true);
  if (change.restart()) link.set_revision(serial);
  if (change.has_claim()) link.set_runner(change.claim().to());
  if (change.claim().to() != 0) link.set_claims(link.claims() + 1);
  if (change.has_phase()) link.set_phase(change.phase());
  Store(std::move(link));
}

void LinkTable::Store(LinkDefinition link) {
  LinkKey key = LinkKey::Of(link);
  Remove(key);
  tracker_.Add(RecordOfLink(link));
  links_.emplace(std::move(key), std::move(link));
}

void LinkTable::Remove(const LinkKey& key) {
  if (const auto removed = links_.extract(key)) tracker_.Remove(RecordOfLink(removed.mapped()));
}

void LinkTable::RemoveAllIn(const std::string& vhost) {
  for (auto link = links_.lower_bound({vhost}); link != links_.end() && link->first.vhost == vhost;
       link = links_.erase(link)) {
    tracker_.Remove(RecordOfLink(link->second));
  }
}

void LinkTable::PauseAll() {
  for (auto& [key, link] : links_) {
    tracker_.Remove(RecordOfLink(link));
    link.set_paused(key.component != LinkDefinition::UPSTREAM_SET);
    link.set_has_started(false);
    tracker_.Add(RecordOfLink(link));
  }
}

void LinkTable::AppendRecords(std::vector<StateRecord>& records) const {
  for (const auto& [key, link] : links_) records.push_back(RecordOfLink(link));
}

}  // namespace quorate::catalog
