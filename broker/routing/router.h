#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shared.h"
#include "broker/fields/field_table.h"
#include "broker/message/properties.h"
#include "broker/routing/envelope.h"

namespace quorate::routing {

struct Binding {
  // The name of the queue or exchange to which it leads.
  std::string_view destination;
  std::string key;
  // The fields of an AMQP table.
  Shared<std::string> arguments;
  bool to_exchange = false;
  // These follow from the rest: see subscriptions.h.
  bool is_subscription = false;
  bool has_own_filter = false;
  bool is_not_local = false;
};

using Matches = std::vector<const Binding*>;

// What routing one message may cost. A step is about one lookup: a key at an exchange, a word at a
// node of a topic pattern, or a binding that matches. So a fanout to 100,000 queues takes a tenth.
inline constexpr size_t kMostSteps = 1'000'000;

// A message on its way through exchanges, with its budget. Its properties are parsed at most once.
class ParsedEnvelope {
 public:
  explicit ParsedEnvelope(const Envelope& envelope) : envelope_(envelope) {}

  const Envelope& envelope() const { return envelope_; }
  const message::Properties& properties();
  std::string_view encoded_properties();

  // Returns false once it has cost too much. What it has matched then means nothing.
  bool Spend(size_t steps) { return (steps_ += steps) <= kMostSteps; }
  // For looking through that many bytes of a table.
  bool SpendOnBytes(size_t bytes) { return Spend(1 + (bytes / 8)); }
  size_t steps() const { return steps_; }

 private:
  const Envelope& envelope_;
  size_t steps_ = 0;
  std::optional<message::Properties> properties_;
  std::optional<std::string> converted_;
};

// The bindings of one exchange, arranged for its type's rule. Not thread-safe.
class Router {
 public:
  virtual ~Router() = default;

  // Why Add() cannot take such a binding, if it cannot.
  virtual std::optional<std::string> FindFault(const Binding& /*binding*/) const { return {}; }

  // `binding` has no fault, and stays unchanged at its address until it is removed.
  virtual void Add(const Binding& binding) = 0;
  virtual void Remove(const Binding& binding) = 0;

  // Appends the bindings that match, in no fixed order, and once however many keys match.
  // Allocates nothing once its buffers have grown. It charges the message for any work that grows
  // faster than its keys and its matches, and stops if that cannot pay.
  virtual void Match(ParsedEnvelope& message, Matches& matches) = 0;
};

inline constexpr std::string_view kConsistentHashType = "x-consistent-hash";

// Takes an exchange's type and arguments. Returns null for an unknown type.
std::unique_ptr<Router> MakeRouter(std::string_view type, fields::TableView arguments);

}  // namespace quorate::routing
