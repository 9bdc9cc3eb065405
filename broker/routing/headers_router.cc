#include "broker/routing/headers_router.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/hash/hash.h"
#include "base/log.h"

namespace quorate::routing {
namespace {

constexpr std::string_view kModeArgument = "x-match";
// Where the bindings are filed that match every message.
constexpr size_t kUnconditional = 0;

// A condition that holds has the key of its header, or of that header's name with a void value.
// Keys may coincide, which only makes a message try more bindings.
size_t KeyOf(std::string_view name, fields::FieldView value) {
  if (const auto number = value.AsInteger()) return absl::HashOf(name, *number);
  if (const auto text = value.AsString()) return absl::HashOf(name, *text);
  if (const auto flag = value.AsBool()) return absl::HashOf(name, *flag);
  if (const auto real = value.AsDouble()) return absl::HashOf(name, *real);
  return absl::HashOf(value.type(), name);
}

}  // namespace

std::optional<std::string> HeadersRouter::FindFault(const Binding& binding) const {
  const auto argument = fields::TableView(*binding.arguments).Find(kModeArgument);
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
  const fields::TableView arguments(*binding.arguments);
  const std::string_view mode =
      arguments.Find(kModeArgument).value_or(fields::FieldView()).AsString().value_or("all");
  Rule& rule = rules_[&binding];
  rule.binding = &binding;
  rule.needs_all = mode.starts_with("all");
  for (const fields::TableEntry& entry : arguments) {
    if (entry.name == kModeArgument) continue;
    if (entry.name.starts_with("x-") && !mode.ends_with("-with-x")) continue;
    rule.conditions.push_back(entry);
    rule.keys.push_back(KeyOf(entry.name, entry.value));
  }
  if (rule.needs_all) {
    // The condition that the fewest other bindings share tells the most.
    const auto rarest =
        std::ranges::min_element(rule.keys, {}, [this](size_t key) { return CountFiled(key); });
    rule.keys = {rarest != rule.keys.end() ? *rarest : kUnconditional};
    rule.keys.shrink_to_fit();
  }
  for (const size_t key : rule.keys) filed_[key].insert(&rule);
}

size_t HeadersRouter::CountFiled(size_t key) const {
  const auto found = filed_.find(key);
  return found == filed_.end() ? 0 : found->second.size();
}

void HeadersRouter::Remove(const Binding& binding) {
  Rule& rule = rules_.at(&binding);
  for (const size_t key : rule.keys) {
    filed_[key].erase(&rule);
    if (filed_[key].empty()) filed_.erase(key);
  }
  rules_.erase(&binding);
}

void HeadersRouter::Match(ParsedEnvelope& message, Matches& matches) {
  if (rules_.empty() || !message.SpendOnBytes(message.encoded_properties().size())) return;
  ++message_;
  for (const auto& [name, value] : message.properties().headers.value_or(fields::TableView())) {
    headers_.emplace(name, value);
  }
  Try(kUnconditional, message, matches);
  for (const auto& [name, value] : headers_) {
    Try(KeyOf(name, value), message, matches);
    Try(KeyOf(name, fields::FieldView()), message, matches);
  }
  headers_.clear();
}

void HeadersRouter::Try(size_t key, ParsedEnvelope& message, Matches& matches) {
  const auto found = filed_.find(key);
  if (found == filed_.end()) return;
  for (Rule* rule : found->second) {
    if (!message.Spend(1)) return;
    if (std::exchange(rule->message, message_) == message_) continue;
    if (!message.SpendOnBytes(rule->binding->arguments->size())) return;
    if (rule->Accepts(headers_)) matches.push_back(rule->binding);
  }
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
