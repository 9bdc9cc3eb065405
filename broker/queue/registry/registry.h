#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/queue/registry/retained_table.h"
#include "broker/queue/registry/session_table.h"
#include "proto/shard.pb.h"

namespace quorate::queue {

// The sums over the registries of a shard.
struct RegistryBytes {
  size_t sessions = 0;
  size_t retained = 0;
};

// The rules of proto/registry.proto: who has a session, how long that lasts, and when its will is
// sent.
class Registry {
 public:
  using Command = proto::RegistryCommand;
  using Status = proto::ShardReply::Status;

  // The shard's time in its three forms.
  struct Clock {
    WallTime now;
    // Without the pauses.
    WallTime served;
    WallTime wall;
  };

  Registry(QueueId queue, ChangeTracker& tracker, RegistryBytes& shard_bytes)
      : sessions_(queue, tracker, shard_bytes.sessions),
        retained_(queue, tracker, shard_bytes.retained) {}

  size_t bytes() const { return sessions_.bytes() + retained_.bytes(); }
  RegistryStats Stats() const {
    return {sessions_.size(), sessions_.bytes(), retained_.size(), retained_.bytes()};
  }

  // A Claim takes three steps: this, Release() of any HolderOf() the client, and Claim().
  bool HasRoomFor(const Command& claim) const;
  std::optional<Holder> HolderOf(std::string_view client) const;
  void Claim(const Command::Claim& claim, Holder holder, const Clock& clock,
             proto::RegistryReply& reply);
  // That connection has ended.
  void Release(Holder holder, const Clock& clock);
  Status Amend(const Command& command, Holder holder, proto::RegistryReply& reply);
  Status Admit(const Command& command, Holder holder, const Clock& clock,
               proto::RegistryReply& reply);

  // Does what is due, as far as `budget` goes. Returns when there is more, by the clock's `now`.
  WallTime Advance(const Clock& clock, uint64_t& budget);
  // The records of those that are to be sent now. Call it after Claim() and Advance().
  std::vector<std::string> TakeWills() { return std::exchange(wills_, {}); }
  void Clear();

  SessionTable& sessions() { return sessions_; }
  RetainedTable& retained() { return retained_; }
  uint64_t last_number() const { return last_number_; }
  void set_last_number(uint64_t number) { last_number_ = number; }

 private:
  void SendWill(const ClientSession& session, const Clock& clock);

  SessionTable sessions_;
  RetainedTable retained_;
  uint64_t last_number_ = 0;
  std::vector<std::string> wills_;
};

}  // namespace quorate::queue
