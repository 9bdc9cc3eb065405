#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "broker/catalog/topology/topology.h"
#include "broker/session/consumer.h"
#include "simulation/scenario.h"
#include "simulation/workload/client_host.h"
#include "simulation/workload/queue_spec.h"
#include "simulation/workload/reader_log.h"

namespace quorate::simulation {

// Messages are numbered in the order in which they were first published.
using MessageId = Number<struct MessageTag>;

// Records what clients were told about each message, and fails the seed as soon as that
// contradicts a promise. It knows nothing that a client could not, and queues by their origins.
class Audit {
 public:
  using Outcome = session::Outcome;

  struct Publication {
    uint64_t publisher = 0;
    uint8_t priority = 0;
    std::optional<Duration> ttl;
    std::optional<Duration> delay;
    // Messages that share one which is not zero arrive together or not at all.
    uint64_t transaction = 0;
    size_t body_size = 0;
  };
  struct Destination {
    QueueRef queue;
    const QueueSpec* spec = nullptr;
    // Set if the spec has a dead-letter queue.
    QueueRef dead_letter_queue;
  };
  // What one consumer has been given so far.
  struct Reader {
    uint64_t serial = 0;
    QueueRef queue;
    std::shared_ptr<const Presence> presence;
    Micros subscribed_at{};
    // By publisher and priority, the latest first delivery.
    std::map<std::pair<uint64_t, uint8_t>, MessageId> latest;
    // By publisher, the first deliveries of delayed messages.
    std::map<uint64_t, std::vector<MessageId>> delayed;
  };

  // What a backup must hold.
  struct BackupPromise {
    struct Owed {
      MessageId id;
      QueueRef queue;
      const QueueSpec* spec = nullptr;
    };

    Micros began_at{};
    MessageId written_off;
    std::vector<Owed> owed;
  };
  // A message on the node that was restored from one.
  struct Restored {
    QueueRef queue;
    std::string body;
    bool is_leaving = false;
  };

  Audit(World& world, const Scenario& scenario) : world_(world), scenario_(scenario) {}

  MessageId OnPublished(const Publication& publication, std::span<const Destination> destinations);
  // Picks a message that was published to `queue` before, to be published again.
  std::optional<MessageId> PickForRepeat(QueueRef queue);
  std::string BodyOf(MessageId id) const;
  void OnConfirmed(MessageId id, bool refused);
  // Its transaction was rolled back, or never committed.
  void OnWithdrawn(MessageId id) { message(id).withdrawn = true; }

  ReaderLog& readers() { return readers_; }
  MessageId OnDelivered(Reader& reader, const session::Delivery& delivery);
  // When the consumer sends the outcome, and when it knows that an acknowledgement was applied.
  void OnSettled(const Reader& reader, MessageId id, Outcome outcome);
  void OnSettlementApplied(const Reader& reader, MessageId id);
  // Nothing is promised any longer of the messages published so far.
  void WriteOff() { written_off_ = MessageId(messages_.size()); }
  void OnPurging(QueueRef queue) { purged_.insert(queue); }

  // Describes a message that has yet to reach a consumer for good; empty if there is none.
  std::string FindOwedMessage(const catalog::Topology& topology) const;
  size_t CountOwedMessages() const;
  size_t CountOwedMessages(QueueRef queue) const;

  // In audit_backups.cc. Ask once the backup's moment has passed.
  BackupPromise PromiseOfBackup(Micros began_at, uint32_t cluster_version) const;
  void CheckBackup(const BackupPromise& promise, const std::vector<Restored>& restored) const;

 private:
  // A message in one queue.
  struct Copy {
    enum class State : uint8_t { kQueued, kHeld, kAcknowledged, kRejected };

    QueueRef queue;
    const QueueSpec* spec = nullptr;
    State state = State::kQueued;
    bool settlement_applied = false;
    bool was_rejected = false;
    uint32_t deliveries = 0;
    uint32_t failures = 0;
    // The shard may still have had it as reserved, and then the loss of that node counts for
    // nothing.
    bool is_last_failure_in_doubt = false;
    // In the last delivery.
    uint32_t delivery_count = 0;
    int64_t lap = 0;
    std::shared_ptr<const Presence> holder;
    std::optional<Micros> given_back_at;
  };
  struct TrackedMessage {
    Publication publication;
    Micros published_at{};
    Micros confirmed_at{};
    uint64_t elections_before = 0;
    bool confirmed = false;
    bool refused = false;
    bool withdrawn = false;
    bool repeated = false;
    // A message for a queue with dead-lettering has two: that queue's and the dead-letter queue's.
    std::vector<Copy> copies;

    Duration ttl(const QueueSpec& spec) const {
      return std::min(spec.ttl, publication.ttl.value_or(spec.ttl));
    }
    const Copy* dead_letter() const {
      return copies.front().spec->dead_letter_queue != nullptr ? &copies.back() : nullptr;
    }
  };

  Copy& FindCopy(MessageId id, QueueRef queue);
  TrackedMessage& message(MessageId id) { return messages_[id.value() - 1]; }
  [[noreturn]] void Fail(MessageId id, const Copy& copy, std::string_view what) const;
  Micros ClockError(Duration wait) const;
  uint64_t CountElections() const;
  bool IsLongExpired(const TrackedMessage& waiting, Duration ttl, Micros time) const;
  bool IsTooSoon(Micros since, Duration wait) const;
  void CheckCommit(MessageId id, bool refused);
  void OnMovedDelivered(MessageId id, Copy& copy, const message::Record& record);
  void CheckDelayedOrder(Reader& reader, MessageId id, const Copy& copy);
  void CheckIsFree(MessageId id, const Copy& copy, std::string_view event) const;
  void FollowLaps(MessageId id, Copy& copy, const message::Record& record);
  void CheckDeadLetter(MessageId id, const message::Record& record);
  void CheckTimes(const Reader& reader, MessageId id, const Copy& copy, bool redelivered);
  void CheckOrder(Reader& reader, MessageId id, const Copy& copy);
  void CheckMayBeLate(const Reader& reader, MessageId id, const Copy& copy, std::string_view what);
  bool IsOwed(const TrackedMessage& owner, const Copy& copy) const;

  World& world_;
  const Scenario& scenario_;
  ReaderLog readers_{world_};
  std::vector<TrackedMessage> messages_;
  MessageId written_off_;
  std::set<QueueRef> purged_;
  std::set<uint64_t> visible_transactions_;
  // By transaction, whether its queue refused it.
  std::map<uint64_t, bool> verdicts_;
};

}  // namespace quorate::simulation
