#pragma once

#include <map>
#include <set>
#include <string>

#include "base/time.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// What one stream has promised, and what its readers have seen. A message's body is its writer's
// letter, its number, and padding.
class StreamLedger {
 public:
  // Only this writer sends a message again, so only its numbers may have no gap.
  static constexpr char kNamedWriter = 'n';

  StreamLedger(World& world, std::string name, bool forgets)
      : world_(world), name_(std::move(name)), forgets_(forgets) {}

  const std::string& name() const { return name_; }
  // Whether it has a retention limit.
  bool forgets() const { return forgets_; }
  uint64_t end() const { return seen_.empty() ? 0 : seen_.rbegin()->first + 1; }
  // Of a message that was seen, if there is one at that offset or later.
  std::optional<WallTime> TimeAt(uint64_t offset) const;

  std::string NewBody(char writer, uint64_t number);
  void Confirm(std::string_view body);
  void See(uint64_t offset, WallTime time, std::string_view body);
  // A reader that asked for `time` got `offset` first.
  void CheckSeek(WallTime time, uint64_t offset) const;

  // Describes a confirmed message that no reader has seen; empty if there is none.
  std::string FindUnseen() const;
  void CheckOrder() const;

 private:
  struct Seen {
    WallTime time;
    std::string body;
  };
  using Name = std::pair<char, uint64_t>;

  static Name NameOf(std::string_view body);

  World& world_;
  const std::string name_;
  const bool forgets_;
  std::set<Name> confirmed_;
  std::map<uint64_t, Seen> seen_;
  std::map<Name, uint64_t> offsets_;
};

}  // namespace quorate::simulation
