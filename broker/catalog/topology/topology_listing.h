#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "base/state_record.h"
#include "broker/catalog/topology/topology.h"

// Ways to go through a large topology without holding up its loop. It may change between steps:
// what is there all along is met once, and what comes or goes meanwhile may be missed.

namespace quorate::catalog {

// Both take constant time, and a virtual host that is still in its topology.
size_t CountExchanges(const Vhost& vhost);
// Its part of Topology::bytes().
size_t BytesOf(const Vhost& vhost);

proto::BindingDefinition DefinitionOf(const Binding& binding);

// Those that differ from `like` only in their arguments. The source is the exchange given.
std::vector<Binding> BindingsLike(const Exchange& source, const Binding& like);

// The bindings from some exchanges, in the order of Topology::Bindings().
class BindingCursor {
 public:
  // From the one exchange, or from all.
  BindingCursor(const Topology& topology, std::string vhost,
                std::optional<std::string> source = std::nullopt);

  // Visits a few. Returns false if none is left.
  bool Step(const Topology& topology, absl::FunctionRef<void(const Binding&)> visit);

 private:
  struct Position {
    bool to_exchange = false;
    std::string destination;
    std::string key;
    std::string arguments;
  };

  std::string vhost_;
  // The next is last.
  std::vector<std::string> sources_;
  // The last that was visited, if it is from that one.
  std::optional<Position> visited_;
};

// Copies a topology by way of records, which one thread reads and another may load.
class TopologyCopier {
 public:
  // Users, rights, parameters and the virtual hosts themselves are always copied.
  struct Scope {
    enum class Depth { kNothing, kQueues, kEverything };

    // The only one whose contents are copied.
    std::optional<std::string> vhost;
    // Policies come with queues.
    Depth depth = Depth::kEverything;
  };

  explicit TopologyCopier(Scope scope) : scope_(std::move(scope)) {}

  // Reads a few records. Returns false if none is left.
  bool Read(const Topology& original);
  // Adds those to the copy, apart from any that rests on something that was missed.
  void Load();
  // It tracks no changes, and has no record of imports.
  Topology Finish() && { return *std::move(copy_); }

 private:
  enum class Stage { kFrame, kQueues, kExchanges, kBindings, kDone };

  void ReadFrame(const Topology& original);
  // Each returns false at the end of its stage.
  bool ReadQueues(const Topology& original);
  bool ReadExchanges(const Topology& original);
  bool ReadBindings(const Topology& original);

  const Scope scope_;
  Stage stage_ = Stage::kFrame;
  uint32_t version_ = 0;
  std::vector<std::string> vhosts_;
  QueueRef last_queue_;
  // Into `vhosts_`, for exchanges and again for bindings.
  size_t next_vhost_ = 0;
  // Those left of the virtual host before that.
  std::vector<std::string> exchanges_;
  std::optional<BindingCursor> bindings_;

  std::vector<StateRecord> frame_;
  std::vector<StateRecord> contents_;
  std::optional<Topology> copy_;
};

}  // namespace quorate::catalog
