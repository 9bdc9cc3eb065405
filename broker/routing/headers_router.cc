#include "broker/routing/headers_router.h"

#include <algorithm>
#include <string_view>

#include "base/log.h"

namespace quorate::routing {
namespace {

constexpr std::string_view kModeArgument = "x-match";

}  // namespace

std::optional<std::string> HeadersRouter::FindFault(const Binding& binding) const {
  const auto argument = fields::TableView(binding.arguments).Find(kModeArgument);
  if (!argument) return std::nullopt;
  const auto mode = argument->AsString();
  if (!mode) {
    return Text("Invalid x-match field type ", fields::NameOf(argument->type()), " (value ",
                argument->ToText(), "); expected longstr");
  }
  if (mode == "all" || mode == "any" || mode == "all-with-x" || mode == "any-with-x") {
    return std::nullopt;
  }
  return Text("Invalid x-match field value <<\"", *mode,
              "\">>; expected all, any, all-with-x, or any-with-x");
}

void HeadersRouter::Add(const Binding& binding) {
  const fields::TableView arguments(binding.arguments);
  const std::string_view mode =
      arguments.Find(kModeArgument).value_or(fields::FieldView()).AsString().value_or("all");
  Rule& rule = rules_[&binding];
  rule.needs_all = mode.starts_with("all");
  for (const fields::TableEntry& entry : arguments) {
    if (entry.name == kModeArgument) continue;
    if (entry.name.starts_with("x-") && !mode.ends_with("-with-x")) continue;
    rule.conditions.push_back(entry);
  }
}

void HeadersRouter::Remove(const Binding& binding) { rules_.erase(&binding); }

void HeadersRouter::Match(ParsedEnvelope& message, Matches& matches) {
  for (const auto& [name, value] : message.properties().headers.value_or(fields::TableView())) {
    headers_.emplace(name, value);
  }
  for (const auto& [binding, rule] : rules_) {
    if (rule.Accepts(headers_)) matches.push_back(binding);
  }
  headers_.clear();
}

bool HeadersRouter::Rule::Accepts(const Headers& headers) const {
  const auto holds = [&headers](const fields::TableEntry& condition) {
    const auto header = headers.find(condition.name);
    // A void value asks only that the header be present.
    return header != headers.end() && (condition.value.type() == fields::FieldType::kVoid ||
                                       header->second == condition.value);
  };
  return needs_all ? std::ranges::all_of(conditions, holds)
                   : std::ranges::any_of(conditions, holds);
}

}  // namespace quorate::routing
