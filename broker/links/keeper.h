#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "broker/links/assignments.h"
#include "broker/links/carriers/demand.h"

namespace quorate::links {

// Runs one loop's share of the links that its node has claimed, and claims those whose runner has
// gone. Use it only from that loop.
class Keeper {
 public:
  // For one virtual host. Federation can ask for any number.
  static constexpr size_t kMostLinksOfVhost = 5000;

  Keeper(cluster::Node& node, Surroundings surroundings, size_t loop, size_t loops);
  ~Keeper();

  void Start();
  // Gives up every link. `done` runs when they have stopped, within Link::kLongestStop.
  void Stop(Task done);
  void Describe(std::vector<proto::LinkStatus>& statuses) const;

 private:
  struct Entry {
    // Null until it has been made.
    std::unique_ptr<Link> link;
    // What follows once that has stopped.
    std::optional<proto::LinkDefinition> next;
  };
  using Entries = std::map<LinkId, Entry>;

  const catalog::Topology& topology() const { return surroundings_.topology(); }
  void Tick();
  bool IsForThisLoop(const catalog::LinkKey& key) const;
  bool IsMine(const proto::LinkDefinition& link) const;

  void ReviewClaims();
  void Claim(const proto::LinkDefinition& link, Incarnation runner);

  void FollowChanges();
  void ReviewRecord(const catalog::LinkKey& key);
  void ReviewFederation(const std::string& vhost);
  void ReviewObject(const catalog::Touched& touched);
  // Makes the entries from `first` on that are `covered` agree with `wanted`.
  void Reconcile(const LinkId& first, absl::FunctionRef<bool(const LinkId&)> covered,
                 Assignments wanted);
  void AdvanceLinks();
  std::unique_ptr<Link> NewLink(const LinkId& id, const proto::LinkDefinition& definition);

  cluster::Node& node_;
  const Surroundings surroundings_;
  const size_t loop_;
  const size_t loops_;
  Demand demand_;

  Incarnation incarnation_;
  Instant served_at_;
  catalog::ChangeCursor cursor_;
  Entries entries_;
  // How many of those each has.
  std::map<std::string, size_t> counts_;
  // Those that want more than they may have.
  std::set<std::string> crowded_vhosts_;

  Instant claims_reviewed_at_;
  // Since when each has lacked a runner.
  std::map<catalog::LinkKey, Instant> orphans_;
  size_t claims_under_way_ = 0;
  bool is_leaving_ = false;
  Task on_stopped_;
  Lifetime claims_;
  Lifetime lifetime_;
};

// The links of one node, on all its loops.
//
// Make it before the loops run, and destroy it after they have stopped and before the clients.
// Methods are thread-safe, and a callback runs on any of the loops.
class Keepers {
 public:
  // There is a dialer for each loop.
  Keepers(cluster::Node& node, session::Clients& clients, const amqp091::Options& amqp,
          std::vector<std::unique_ptr<net::Dialer>> dialers);

  // Once the node takes clients.
  void Start();
  // Lets what is on its way arrive, so that a clean stop doubles nothing.
  void Stop(Task done);
  void Report(absl::AnyInvocable<void(std::vector<proto::LinkStatus>)> done);

 private:
  void Report(size_t loop, std::vector<proto::LinkStatus> statuses,
              absl::AnyInvocable<void(std::vector<proto::LinkStatus>)> done);

  session::Clients& clients_;
  const std::vector<std::unique_ptr<net::Dialer>> dialers_;
  CargoBudget budget_;
  std::atomic<uint64_t> connections_ = 0;
  std::vector<std::unique_ptr<Keeper>> keepers_;
};

}  // namespace quorate::links
