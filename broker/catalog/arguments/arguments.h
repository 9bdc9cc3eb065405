#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string_view>

#include "broker/catalog/model/refusal.h"
#include "broker/fields/field_table.h"

namespace quorate::catalog {

// Reads the arguments of a queue or an exchange. Each read gives nothing for an argument that is
// absent or invalid; the first invalid one is remembered, so a caller reads all and checks once.
class ArgumentReader {
 public:
  ArgumentReader(const Resource& resource, std::string_view arguments);
  // A policy spells each argument without its "x-".
  static ArgumentReader OfPolicy(const Resource& resource, std::string_view definition);

  bool Has(std::string_view name) const { return arguments_.Find(Spell(name)).has_value(); }

  std::optional<bool> Bool(std::string_view name);
  std::optional<int64_t> Integer(std::string_view name);
  std::optional<uint64_t> NonNegative(std::string_view name, uint64_t max = kNoMax);
  std::optional<uint64_t> Positive(std::string_view name, uint64_t max = kNoMax);
  std::optional<std::string_view> String(std::string_view name);
  // A string that fits where AMQP puts names and routing keys.
  std::optional<std::string_view> Name(std::string_view name);
  // Gives the position in `choices`.
  std::optional<int> Choice(std::string_view name, std::initializer_list<std::string_view> choices);

  void Refuse(std::string_view name, std::string_view reason);
  void Refuse(Error error);
  const Refusal& refusal() const { return refusal_; }

 private:
  static constexpr uint64_t kNoMax = std::numeric_limits<uint64_t>::max();

  std::string_view Spell(std::string_view name) const {
    return reads_policy_ ? name.substr(2) : name;
  }
  template <typename T>
  std::optional<T> Read(std::string_view name, std::optional<T> (fields::FieldView::*as)() const,
                        std::string_view expected);

  Resource resource_;
  fields::TableView arguments_;
  bool reads_policy_ = false;
  Refusal refusal_;
};

// Compares a redeclaration with what exists, and remembers the first difference.
class Comparison {
 public:
  Comparison(const Resource& resource, std::string_view received_arguments,
             std::string_view current_arguments)
      : resource_(resource), received_(received_arguments), current_(current_arguments) {}

  void Strings(std::string_view name, std::string_view received, std::string_view current);
  void Flags(std::string_view name, bool received, bool current);
  void Argument(std::string_view name);

  const Refusal& refusal() const { return refusal_; }

 private:
  Resource resource_;
  fields::TableView received_;
  fields::TableView current_;
  Refusal refusal_;
};

// Every loop of every node holds a copy. It is what a frame of the usual size can bring.
inline constexpr size_t kMaxArgumentsSize = 128 << 10;
// Each setting is looked up among them all, whenever a queue is configured.
inline constexpr size_t kMaxArguments = 256;

// For what is about to be made; `resource` may be a binding's source. It is asked before the log,
// so that replicas need not agree on it, and what an earlier release has made stays valid.
Refusal CheckArgumentsSize(const Resource& resource, std::string_view arguments);

}  // namespace quorate::catalog
