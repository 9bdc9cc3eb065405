#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/functional/function_ref.h"
#include "base/by_name.h"
#include "base/ids.h"
#include "base/shared.h"
#include "broker/queue/model/change_tracker.h"
#include "broker/queue/model/shard_types.h"
#include "proto/registry.pb.h"

namespace quorate::queue {

// A connection, as a consumer of a registry. The sender is as in a RecordKey.
struct Holder {
  uint64_t sender = 0;
  uint64_t consumer = 0;

  auto operator<=>(const Holder&) const = default;
};

// What a registry keeps of one client of MQTT. Its subscriptions and messages are in its queues.
struct ClientSession {
  // Few sessions have any of these.
  struct Extras {
    absl::btree_map<std::string, proto::SharedSubscription> shares;
    // By packet id.
    absl::btree_map<uint32_t, proto::OpenPacket> sent;
    absl::btree_map<uint32_t, std::pair<uint64_t, uint64_t>> received;
    size_t share_bytes = 0;
  };

  bool is_held() const { return holder != Holder(); }
  // Both are for a session whose client is away.
  WallTime end() const { return After(left_at, expiry_ms); }
  WallTime will_time() const {
    return will ? std::min(end(), After(left_at, will->delay_ms())) : kNever;
  }
  Extras& ChangeExtras();
  // About the memory that it takes.
  size_t Cost() const;
  void Describe(proto::SessionNotes& notes) const;

  // The client id.
  std::string name;
  // Of its last connection.
  Shared<std::string> user;
  // That of its first claim.
  uint64_t number = 0;
  uint64_t expiry_ms = 0;
  Holder holder;
  WallTime left_at;
  uint32_t queues = 0;
  bool must_discard = false;
  std::unique_ptr<proto::Will> will;
  std::unique_ptr<Extras> extras;
};

// The sessions of one virtual host, in step with their indexes, their timers and their records.
// Its times leave out the shard's pauses.
class SessionTable {
 public:
  // `shard_bytes` is the sum of bytes() over the shard, which this keeps up.
  SessionTable(QueueId queue, ChangeTracker& tracker, size_t& shard_bytes)
      : queue_(queue), tracker_(tracker), shard_bytes_(shard_bytes) {}

  size_t size() const { return by_number_.size(); }
  size_t bytes() const { return bytes_; }
  // The last quarter of the limit is kept for the users who have little.
  bool Fits(const std::string& user, size_t growth, uint64_t limit) const;

  // Each is null if there is none.
  const ClientSession* Find(std::string_view client) const;
  const ClientSession* Find(Holder holder) const;
  // The one whose will or end comes first, and when.
  std::pair<WallTime, const ClientSession*> NextDue() const;

  const ClientSession& Add(std::string_view client, uint64_t number);
  // Use the next three to change its `user` and its `shares`.
  void Change(const ClientSession& session, absl::FunctionRef<void(ClientSession&)> change);
  void SetUser(ClientSession& session, const std::string& user) {
    session.user = users_.Share(user, user);
  }
  void Join(ClientSession& session, const proto::SharedSubscription& share);
  // Returns whether other sessions have that subscription.
  bool Leave(ClientSession& session, const std::string& filter);
  void Remove(const ClientSession& session);
  void Clear();

  std::optional<std::string> Save(uint64_t number) const;
  // Returns false if it cannot be true.
  bool Restore(uint64_t number, const proto::SavedSession& saved);

 private:
  struct ByHolder {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)

    static Holder Of(Holder holder) { return holder; }
    static Holder Of(const ClientSession* session) { return session->holder; }
    bool operator()(const auto& left, const auto& right) const { return Of(left) < Of(right); }
  };

  void List(const ClientSession& session);
  void Unlist(const ClientSession& session);

  const QueueId queue_;
  ChangeTracker& tracker_;
  size_t& shard_bytes_;
  size_t bytes_ = 0;
  absl::btree_map<uint64_t, std::unique_ptr<ClientSession>> by_number_;
  // Its order differs between replicas.
  SetByName<const ClientSession*> by_client_;
  absl::btree_set<const ClientSession*, ByHolder> by_holder_;
  absl::btree_set<std::pair<WallTime, uint64_t>> timers_;
  // How many sessions have each shared subscription.
  absl::btree_map<std::string, size_t> sharers_;
  absl::btree_map<std::string, size_t> bytes_by_user_;
  Sharer<std::string> users_;
};

}  // namespace quorate::queue
