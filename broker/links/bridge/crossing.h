#pragma once

#include <list>
#include <memory>
#include <string>

#include "broker/links/bridge/mirror.h"
#include "broker/links/client/flow.h"

namespace quorate::links {

// Pairs of connections that lead one way, each of which a number of flows share.
class Lanes {
 public:
  struct Lane {
    Lane(LinkContext& link, const std::vector<Address>& from, const std::vector<Address>& to)
        : source(link, from), destination(link, to) {}

    End source;
    End destination;
    size_t flows = 0;
  };

  Lanes(LinkContext& link, std::vector<Address> from, std::vector<Address> to)
      : link_(link), from_(std::move(from)), to_(std::move(to)) {}

  // One that has room for another flow.
  Lane& Choose();
  void Advance();
  // Call it instead, until it returns true.
  bool Close();

 private:
  LinkContext& link_;
  const std::vector<Address> from_;
  const std::vector<Address> to_;
  std::list<Lane> lanes_;
};

// One flow of a bridge.
class Crossing final : private Flow::Rules {
 public:
  enum class Way : uint8_t {
    // What clients here have published, to RabbitMQ's exchanges.
    kOut,
    // The same, to the exchanges here, once this cluster routes again.
    kHome,
    // The same before that, for what RabbitMQ cannot route.
    kDetour,
    // From a queue in RabbitMQ to its twin here.
    kIn,
    // The reverse, for what has no consumer here.
    kBack,
  };

  // Below any client's, so that it is not taken for one.
  static constexpr int64_t kBackPriority = INT64_MIN;

  // `queue` is the name here, and `there` that in RabbitMQ. All that it is given outlives it.
  Crossing(LinkContext& link, Mirror& mirror, Lanes::Lane& lane, Way way, std::string queue,
           std::string there, uint16_t prefetch);
  ~Crossing() override { --lane_.flows; }

  Way way() const { return way_; }
  // It has stopped at a message that must take the other of kOut and kDetour.
  bool wants_turn() const { return wants_turn_; }
  const std::string& there() const { return there_; }

  Flow& flow() { return flow_; }
  const Flow& flow() const { return flow_; }

 private:
  Flow::Plan MakePlan() const;
  std::string ReturnExchange() const;

  void PrepareSource(Errand& errand) override;
  void PrepareDestination(Errand& errand) override;
  uint64_t OnArrival(const Cargo& cargo) override;
  bool IsDue(const Cargo& cargo, uint64_t mark) override;
  bool Amend(Cargo& cargo) override;
  bool OnRefused(const Cargo& cargo, const Answer& reason) override;

  bool leaves() const { return way_ == Way::kOut || way_ == Way::kBack; }

  LinkContext& link_;
  Mirror& mirror_;
  Lanes::Lane& lane_;
  const Way way_;
  const std::string queue_;
  const std::string there_;
  const uint16_t prefetch_;
  bool wants_turn_ = false;
  Flow flow_;
};

}  // namespace quorate::links
