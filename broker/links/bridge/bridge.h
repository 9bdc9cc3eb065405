#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/links/bridge/crossing.h"
#include "broker/links/carriers/demand.h"
#include "broker/links/carriers/link.h"

namespace quorate::links {

// Joins a virtual host to its twin in RabbitMQ, so that clients can be on either side.
//
// One side must route each message, or it would be doubled or missed. That is RabbitMQ, which alone
// knows its clients' exclusive queues: all that is published here goes to its exchanges. Each
// queue's messages are then fetched to where its consumers are. So nothing is routed twice, and
// nothing can loop.
class Bridge final : public Link {
 public:
  Bridge(const Surroundings& surroundings, Demand& demand, const LinkId& id,
         const proto::LinkDefinition& definition, const CarrierSettings& settings);

 private:
  using Way = Crossing::Way;

  // A queue that both sides have.
  struct Twin {
    std::unique_ptr<Crossing> crossing;
    // When its crossing was last seen to consume, and to do that in RabbitMQ.
    Instant active_at;
    Instant fetching_at;
    Appetite appetite;
    std::optional<Interest> interest;
    // What RabbitMQ last said of it, and when that was asked.
    uint64_t left = 0;
    uint64_t consumers = 0;
    Instant counted_at;
    bool needs_count = false;
    uint64_t fetched_before = 0;
    // Its first count for the finish, and what had been fetched by then.
    std::optional<std::pair<uint64_t, uint64_t>> found;

    uint64_t fetched() const {
      return fetched_before +
             (crossing != nullptr && crossing->way() == Way::kIn ? crossing->flow().moved() : 0);
    }
  };

  struct Wish {
    Way way = Way::kIn;
    uint64_t allowance = 0;
  };

  // One pass over the queues whose counts in RabbitMQ are needed.
  struct Sweep {
    Instant began_at;
    // The last that was asked about.
    std::string after;
    uint64_t left = 0;
    uint64_t consumers = 0;
    // Some queue could not be counted.
    bool is_in_doubt = false;
    // Nothing was on its way at the start.
    bool is_quiet = false;
  };

  void Work(bool is_tick) override;
  bool WindDown(Duration elapsed) override;
  proto::LinkStatus::State state() const override;
  void DescribeWork(proto::LinkStatus& status) const override;

  bool is_finishing() const {
    return phase_ >= proto::LinkDefinition::DRAINING && phase_ <= proto::LinkDefinition::SWITCHED;
  }
  void VisitFlows(absl::FunctionRef<void(Flow&)> visit) const;
  void FollowMirror();
  void WorkAfterEnd(bool is_tick);

  void FollowPhase();
  bool HasHeldEnough() const;
  // If so, `quorate migrate` begins and ends the hold, since it must copy them meanwhile.
  bool HasStreams() const;
  void EnterPhase(proto::LinkDefinition::Phase phase);
  void SteerOutbox();
  // Nothing if that is not known as of `since`.
  std::optional<uint64_t> OutboxSize(Instant since) const;

  void ReviewTwins();
  // Nothing leaves it as it is.
  std::optional<Wish> WishOf(const std::string& name, Twin& twin, bool is_new_round);
  void Grant(const std::string& name, Twin& twin, std::optional<Wish> wish);
  bool IsQuiet() const;

  void AdvanceSweep();
  void NoteCount(const std::string& name, Instant asked_at, const Answer& answer);
  void ConcludeSweep();

  Demand& demand_;
  End rabbitmq_;
  Mirror mirror_;
  Lanes out_;
  Lanes home_;
  Lanes in_;
  Lanes back_;
  std::unique_ptr<Crossing> outbox_;
  // While that is stopping, to go another way.
  std::optional<Instant> turning_since_;
  std::map<std::string, Twin> twins_;
  // Those of the twins.
  std::vector<Crossing*> crossings_;

  proto::LinkDefinition::Phase phase_ = proto::LinkDefinition::PREPARING;
  Instant phase_since_;
  uint64_t round_ = 0;
  uint64_t known_names_ = 0;
  Sweep sweep_;
  // The connection on which a part of the sweep is under way, or zero.
  uint64_t sweeping_on_ = 0;
  // In this phase: how many sweeps in a row have found nothing left to move, and what the last
  // found.
  int clean_sweeps_ = 0;
  std::optional<uint64_t> left_;
  uint64_t consumers_ = 0;
  Instant outbox_counted_at_;
  Lifetime lifetime_;
};

}  // namespace quorate::links
