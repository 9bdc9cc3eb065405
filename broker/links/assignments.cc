#include "broker/links/assignments.h"

#include "broker/catalog/arguments/policy.h"
#include "broker/routing/federation.h"

namespace quorate::links {

using proto::LinkDefinition;
using proto::LinkStatus;

void FederationPlanner::AddUpstream(std::string_view name, fields::TableView overrides,
                                    std::vector<LinkDefinition>& found) const {
  const LinkDefinition* upstream =
      topology_.FindLink({vhost_, LinkDefinition::UPSTREAM, std::string(name)});
  if (upstream == nullptr || !filter_(*upstream)) return;
  fields::Table value(ValueOf(*upstream).AsTable().value_or(fields::TableView()));
  for (const auto& [key, member] : overrides) {
    if (key != "upstream") value.Set(key, member);
  }
  SetValue(found.emplace_back(*upstream), fields::FieldValue::Nested(value.view()));
}

const std::vector<LinkDefinition>& FederationPlanner::UpstreamsOf(const fields::TableEntry& rule) {
  const std::string value(rule.value.AsString().value_or(""));
  const auto [entry, is_new] = upstreams_.try_emplace({std::string(rule.name), value});
  std::vector<LinkDefinition>& found = entry->second;
  if (!is_new) return found;

  if (rule.name == catalog::kUpstreamKey) {
    AddUpstream(value, {}, found);
  } else if (rule.name == catalog::kUpstreamPatternKey || value == "all") {
    const auth::Pattern pattern =
        auth::Pattern::Compile(rule.name == catalog::kUpstreamPatternKey ? value : "")
            .value_or(auth::Pattern());
    for (const LinkDefinition* upstream :
         catalog::LinksIn(topology_.links(), vhost_, LinkDefinition::UPSTREAM)) {
      if (filter_(*upstream) && pattern.Matches(upstream->name()))
        AddUpstream(upstream->name(), {}, found);
    }
  } else if (const LinkDefinition* set =
                 topology_.FindLink({vhost_, LinkDefinition::UPSTREAM_SET, value})) {
    for (const fields::FieldView member : ValueOf(*set).AsArray().value_or(fields::ArrayView(""))) {
      const fields::TableView settings = member.AsTable().value_or(fields::TableView());
      AddUpstream(settings.Find("upstream").value_or(fields::FieldView()).AsString().value_or(""),
                  settings, found);
    }
  }
  return found;
}

void FederationPlanner::AddOne(LinkStatus::Kind kind, const std::string& name, size_t most,
                               Assignments& assignments) {
  const bool is_queue = kind == LinkStatus::QUEUE;
  std::optional<fields::TableEntry> rule;
  if (const catalog::Queue* queue = is_queue ? topology_.FindQueue(vhost_, name) : nullptr) {
    // A link's own queue is not federated in its turn.
    if (!queue->owner() && !fields::TableView(queue->arguments()).Find(routing::kPurposeArgument))
      rule = catalog::FindFederation(queue->policies().definition);
  } else if (const catalog::Exchange* exchange =
                 is_queue ? nullptr : topology_.FindExchange(vhost_, name)) {
    if (!exchange->internal && !name.empty())
      rule = catalog::FindFederation(exchange->policies.definition);
  }
  if (!rule) return;
  for (const LinkDefinition& upstream : UpstreamsOf(*rule)) {
    if (assignments.size() >= most) return;
    const fields::TableView settings = ValueOf(upstream).AsTable().value_or(fields::TableView());
    const std::string other_name(settings.Find(is_queue ? "queue" : "exchange")
                                     .value_or(fields::FieldView())
                                     .AsString()
                                     .value_or(""));
    assignments.try_emplace(
        {vhost_, kind, name, upstream.name(), other_name.empty() ? name : other_name}, upstream);
  }
}

void FederationPlanner::AddAll(size_t most, Assignments& assignments) {
  const auto upstreams = catalog::LinksIn(topology_.links(), vhost_, LinkDefinition::UPSTREAM);
  if (std::ranges::none_of(upstreams,
                           [this](const LinkDefinition* upstream) { return filter_(*upstream); }))
    return;
  for (const catalog::Exchange* exchange : topology_.Exchanges(vhost_))
    AddOne(LinkStatus::EXCHANGE, exchange->name, most, assignments);
  for (const catalog::Queue* queue : topology_.Queues(vhost_)) {
    if (!queue->policies().definition.empty())
      AddOne(LinkStatus::QUEUE, queue->name, most, assignments);
  }
}

}  // namespace quorate::links
