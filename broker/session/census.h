#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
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

  // Is counted for as long as it lives.
  class Seat {
   public:
    enum class Kind { kConnection, kChannel };

    Seat(Census& census, Kind kind, std::string user, std::string vhost);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    // How many this node had once the seat was taken.
    uint64_t node_connections() const { return node_connections_; }

    // Counts this seat, those before it on this node, and all on the others. `done` runs on `loop`.
    void CountCluster(Loop& loop, absl::AnyInvocable<void(const proto::CensusAnswer&)> done) const;

   private:
    void Count(int change);

    Census& census_;
    const Kind kind_;
    const std::string user_;
    const std::string vhost_;
    proto::CensusAnswer counts_here_;
    uint64_t node_connections_ = 0;
  };

  // `identity` differs from that of every other node.
  Census(uint64_t identity, Ask ask) : identity_(identity), ask_(std::move(ask)) {}

  std::string Answer(std::string_view encoded_question);
  // On this node.
  uint64_t CountConnections();

 private:
  // Has no zeros.
  using Counts = absl::flat_hash_map<std::string, uint64_t>;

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
