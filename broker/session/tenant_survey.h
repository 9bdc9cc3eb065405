#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "base/bytes.h"
#include "base/loop.h"
#include "base/time.h"
#include "broker/session/tenants.h"
#include "proto/clients.pb.h"

namespace quorate::cluster {
class Node;
}  // namespace quorate::cluster

namespace quorate::session {

// Keeps a node's Tenants up to date, by asking every member at intervals, and answers the others.
// While no tenant has a limit on its messages it asks nobody. It runs on the first loop.
//
// Make it before the loops run, and destroy it after they have stopped.
class TenantSurvey {
 public:
  // While a publisher waits for it, and otherwise. Both grow with the number of queues.
  static constexpr Duration kShortestPeriod{50};
  static constexpr Duration kUsualPeriod{250};

  TenantSurvey(cluster::Node& node, size_t loops, Tenants& tenants);

 private:
  using Reply = absl::AnyInvocable<void(std::string)>;

  void Tick();
  void FollowLimits();
  void Conclude(const std::vector<proto::TenantReport>& reports);
  void NoteOverflows();
  // Adds the shards of this loop and of those after it.
  void Answer(size_t loop, proto::TenantReport report, Reply reply);

  cluster::Node& node_;
  const size_t loops_;
  Tenants& tenants_;
  Loop& loop_;

  uint64_t access_revision_ = 0;
  bool has_limits_ = false;
  // Those with a limit on their stored bytes, and those of them that are far beyond it.
  std::vector<std::string> limited_vhosts_;
  std::vector<std::string> overflowing_;
  bool is_asking_ = false;
  Instant asked_at_;
};

}  // namespace quorate::session
