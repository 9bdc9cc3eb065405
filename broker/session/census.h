#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/any_invocable.h"
#include "base/bytes.h"
#include "base/loop.h"
#include "proto/clients.pb.h"

namespace quorate::session {

// Counts a node's connections and channels by user and virtual host, and asks the other nodes for
// theirs when a limit applies. Thread-safe.
//
// A newcomer takes its seat before it asks, so two that race on different nodes may both be turned
// away, but are never both let past a limit. A node that does not answer counts as empty.
class Census {
 public:
  // Has every member's census Answer() the question.
  using OnAnswers = absl::AnyInvocable<void(const std::vector<SharedBytes>&)>;
  using Ask = std::function<void(std::string question, OnAnswers)>;

  // A newcomer. Its seat fills in what this node had once that was taken.
  struct Arrival {
    std::string user;
    std::string vhost;
    proto::CensusAnswer counts;
    uint64_t node_connections = 0;
  };

  // Is counted for as long as it lives.
  class Seat {
   public:
    enum class Kind { kConnection, kChannel };

    Seat(Census& census, Kind kind, Arrival& arrival);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

   private:
    using Count = std::pair<const std::string, uint64_t>;

    Census& census_;
    Count* of_user_ = nullptr;
    // Null for a channel.
    Count* of_vhost_ = nullptr;
  };

  // `identity` differs from that of every other node.
  Census(uint64_t identity, Ask ask) : identity_(identity), ask_(std::move(ask)) {}

  std::string Answer(std::string_view encoded_question);
  // On this node.
  uint64_t CountConnections();
  // Counts the newcomer, those before it on this node, and all on the others. `done` runs on
  // `loop`.
  void CountCluster(const Arrival& arrival, Loop& loop,
                    absl::AnyInvocable<void(const proto::CensusAnswer&)> done) const;

 private:
  // Has no zeros. Seats point to its entries.
  using Counts = absl::node_hash_map<std::string, uint64_t>;

  // Needs the mutex.
  proto::CensusAnswer CountsOf(const std::string& user, const std::string& vhost) const;

  const uint64_t identity_;
  const Ask ask_;

  std::mutex mutex_;
  Counts user_connections_;
  Counts user_channels_;
  Counts vhost_connections_;
  uint64_t connections_ = 0;
};

}  // namespace quorate::session
