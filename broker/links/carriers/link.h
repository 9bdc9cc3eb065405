#pragma once

#include <compare>
#include <optional>
#include <string>

#include "base/lifetime.h"
#include "broker/catalog/topology/link_table.h"
#include "broker/links/client/end.h"

namespace quorate::links {

struct LinkId {
  std::string vhost;
  proto::LinkStatus::Kind kind = proto::LinkStatus::SHOVEL;
  // The exchange or queue that is federated.
  std::string downstream;
  // The shovel's, the upstream's or the bridge's.
  std::string name;
  // What it is called upstream.
  std::string upstream;

  // Of the record that it comes from.
  catalog::LinkKey key() const;
  std::string ToText() const;

  auto operator<=>(const LinkId&) const = default;
};

// One link, as it runs on a loop. It is made anew whenever its definition changes.
class Link {
 public:
  // For what is on its way to be settled, and the connections to be closed.
  static constexpr Duration kLongestStop = std::chrono::milliseconds(2500);

  Link(const Surroundings& surroundings, LinkId id, proto::LinkDefinition definition,
       std::optional<Duration> reconnect_delay);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  const proto::LinkDefinition& definition() const { return context_.definition; }

  // Call it about every 50 ms.
  void Tick();
  // What it federates may have other bindings now.
  virtual void OnTouched() {}

  // With `is_removed`, it first deletes what it has made for itself at its source. `successor` is
  // what it becomes, if anything.
  void Stop(bool is_removed, const proto::LinkDefinition* successor);
  bool stopping() const { return stop_began_at_.has_value(); }
  // It may be destroyed.
  bool stopped() const { return is_stopped_; }

  void Describe(proto::LinkStatus& status) const;

 protected:
  // While it is neither paused nor stopping: at each tick, and when something has happened.
  virtual void Work(bool is_tick) = 0;
  virtual void PlanStop(bool /*is_removed*/, const proto::LinkDefinition* /*successor*/) {}
  // The same while it is stopping. Returns true at the end.
  virtual bool WindDown(Duration elapsed) = 0;
  virtual proto::LinkStatus::State state() const = 0;
  virtual void DescribeWork(proto::LinkStatus& status) const = 0;

  // Another node, or this one before a restart, has run it as it is.
  bool is_takeover() const { return definition().claims() > 1; }
  const catalog::Topology& topology() const { return context_.surroundings.topology(); }
  // Sends a change of its own record, which does nothing if that has been replaced.
  void ChangeRecord(proto::LinkChange change);

  const LinkId id_;
  LinkContext context_;

 private:
  void Advance(bool is_tick);

  std::optional<Instant> stop_began_at_;
  bool is_stopped_ = false;
  bool is_changing_record_ = false;
  proto::LinkStatus::State state_;
  WallTime state_since_;
  Deferred advance_;
  Lifetime lifetime_;
};

}  // namespace quorate::links
