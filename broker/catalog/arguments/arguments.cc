#include "broker/catalog/arguments/arguments.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::catalog {
namespace {

std::string Quoted(std::string_view text) { return Text("'", text, "'"); }

std::string WithType(const std::optional<fields::FieldView>& value) {
  if (!value) return "none";
  return Text("the value ", Quoted(value->ToText()), " of type ",
              Quoted(fields::NameOf(value->type())));
}

}  // namespace

ArgumentReader::ArgumentReader(const Resource& resource, std::string_view arguments)
    : resource_(resource), arguments_(arguments) {
  if (!arguments_.Validate().ok()) {
    Refuse(PreconditionFailed(Text("malformed arguments for ", resource.ToText())));
  }
}

ArgumentReader ArgumentReader::OfPolicy(const Resource& resource, std::string_view definition) {
  ArgumentReader reader(resource, definition);
  reader.reads_policy_ = true;
  return reader;
}

template <typename T>
std::optional<T> ArgumentReader::Read(std::string_view name,
                                      std::optional<T> (fields::FieldView::*as)() const,
                                      std::string_view expected) {
  const auto field = arguments_.Find(Spell(name));
  if (!field) return std::nullopt;
  const std::optional<T> value = (*field.*as)();
  if (!value) Refuse(name, Text("expected ", expected, ", got ", fields::NameOf(field->type())));
  return value;
}

std::optional<bool> ArgumentReader::Bool(std::string_view name) {
  return Read(name, &fields::FieldView::AsBool, "boolean");
}

std::optional<int64_t> ArgumentReader::Integer(std::string_view name) {
  return Read(name, &fields::FieldView::AsInteger, "integer");
}

std::optional<std::string_view> ArgumentReader::String(std::string_view name) {
  return Read(name, &fields::FieldView::AsString, "string");
}

std::optional<uint64_t> ArgumentReader::NonNegative(std::string_view name, uint64_t max) {
  const auto value = Integer(name);
  if (!value) return std::nullopt;
  if (*value >= 0 && std::cmp_less_equal(*value, max)) return *value;
  Refuse(name, *value < 0 ? Text(*value, " is negative")
                          : Text(*value, " is too large, the maximum is ", max));
  return std::nullopt;
}

std::optional<uint64_t> ArgumentReader::Positive(std::string_view name, uint64_t max) {
  const auto value = NonNegative(name, max);
  if (value != 0U) return value;
  Refuse(name, "it must be more than 0");
  return std::nullopt;
}

std::optional<std::string_view> ArgumentReader::Name(std::string_view name) {
  const auto value = String(name);
  if (!value || value->size() <= fields::kMaxShortString) return value;
  Refuse(name, Text("longer than ", fields::kMaxShortString, " bytes"));
  return std::nullopt;
}

std::optional<int> ArgumentReader::Choice(std::string_view name,
                                          std::initializer_list<std::string_view> choices) {
  const auto value = String(name);
  if (!value) return std::nullopt;
  const auto* found = std::ranges::find(choices, *value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string expected;
  for (const std::string_view choice : choices) {
    expected += Text(expected.empty() ? "" : ", ", choice);
  }
  Refuse(name, Text("unsupported value ", Quoted(*value), ", expected one of ", expected));
  return std::nullopt;
}

void ArgumentReader::Refuse(std::string_view name, std::string_view reason) {
  Refuse(InvalidArgument(resource_, Spell(name), reason));
}

void ArgumentReader::Refuse(Error error) {
  if (!refusal_) refusal_ = std::move(error);
}

void Comparison::Strings(std::string_view name, std::string_view received,
                         std::string_view current) {
  if (refusal_ || received == current) return;
  refusal_ = Inequivalent(resource_, name, Quoted(received), Quoted(current));
}

void Comparison::Flags(std::string_view name, bool received, bool current) {
  Strings(name, received ? "true" : "false", current ? "true" : "false");
}

void Comparison::Argument(std::string_view name) {
  const auto received = received_.Find(name);
  const auto current = current_.Find(name);
  if (refusal_ || received == current) return;
  if (received && current) Strings(name, received->ToText(), current->ToText());
  // One is missing, or they read the same and differ in type.
  if (!refusal_) refusal_ = Inequivalent(resource_, name, WithType(received), WithType(current));
}

Refusal CheckArgumentsSize(const Resource& resource, std::string_view arguments) {
  if (arguments.size() <= kMaxArgumentsSize) {
    size_t count = 0;
    for ([[maybe_unused]] const fields::TableEntry& entry : fields::TableView(arguments)) ++count;
    if (count <= kMaxArguments) return std::nullopt;
    return PreconditionFailed(Text(count, " arguments are more than the limit of ", kMaxArguments,
                                   ", for ", resource.ToText()));
  }
  return PreconditionFailed(Text("arguments of ", arguments.size(), " bytes for ",
                                 resource.ToText(), " are larger than the limit of ",
                                 kMaxArgumentsSize));
}

}  // namespace quorate::catalog
