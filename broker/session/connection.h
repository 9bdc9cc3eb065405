#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "base/error.h"
#include "base/lifetime.h"
#include "base/on_demand.h"
#include "broker/net/socket.h"
#include "broker/session/census.h"
#include "broker/session/clients.h"
#include "broker/session/deliveries.h"
#include "broker/session/identification.h"
#include "broker/session/memory_account.h"
#include "broker/session/recent_past.h"
#include "broker/session/session.h"

namespace quorate::session {

// How many the node takes.
size_t MaxConnections(const Options& options);

// Who is at the other end of a connection.
struct ClientInfo {
  // "127.0.0.1:40312 -> 127.0.0.1:5672"
  std::string name() const;

  net::Link link;
  WallTime connected_at;
  // Null for a plain socket.
  std::unique_ptr<const tls::SessionInfo> tls;
  // What the client says of itself: the fields of a valid table.
  std::string properties;
  std::string mechanism;
  std::string user;
  std::string vhost;
};

// What a connection is in every protocol: a login, a session, a place among the limits, and an end.
// A front end derives from it, and adds the bytes on the wire.
//
// Its life is a login, OpenSession(), BeginClosing(), ReleaseSession() and DropSession(). It may
// begin to close at any point.
class Connection : public Client {
 public:
  // May run inside the call that gave it, and does not run after BeginClosing().
  using Callback = absl::AnyInvocable<void(const Refusal&)>;

  Connection(LoopClients& clients, net::Link link);

  // --- What a front end provides.

  // Every LoopClients::kTick. It should call TickSession().
  virtual void Tick() = 0;
  // These close it, once what the client has sent so far is applied. The node is stopping, or an
  // operator or a revoked right has removed an open connection.
  virtual void Shutdown() = 0;
  virtual void Expel(std::string_view reason) = 0;
  virtual OutputSize output_size() const = 0;
  // What the protocol's handshake agreed, and whether input is held back.
  virtual void DescribeProtocol(proto::ConnectionReport& report) const = 0;
  // For the audit trail.
  virtual std::string_view protocol() const { return "amqp"; }
  virtual bool ConsumesFrom(const absl::btree_set<QueueRef>& queues) const {
    return session_->ConsumesFrom(queues);
  }

  // --- What it may use.

  const ClientInfo& info() const { return info_; }
  void set_tls(std::optional<tls::SessionInfo> tls) {
    info_.tls = tls ? std::make_unique<const tls::SessionInfo>(*std::move(tls)) : nullptr;
  }
  void set_properties(std::string_view properties) { info_.properties = properties; }

  // The SASL mechanisms that the client can use, separated by spaces.
  std::string_view Mechanisms() const;
  Identification& identification() { return identification_; }
  // After the login. It counts the connection toward the limits of its node, user and virtual host.
  void OpenSession(std::string vhost, Callback done);

  // From the success of OpenSession() until BeginClosing().
  bool open() const { return open_; }
  // From the same success until DropSession().
  Session& session() const { return *session_; }

  // Whether the cluster serves, and the client has not made the broker hold too much.
  bool MayHandleRequests() const;
  // The same, whatever the client has left unread.
  bool MayTakeInput() const;
  // The part of those which one request can change by much, so ask between any two.
  bool IsTooFarAhead() const {
    return session_ != nullptr &&
           (session_->usage().pending_gets >= kMaxPendingGets ||
            session_->usage().unapplied >= session_->courtesy().most_unapplied());
  }
  // Roughly, the part of the output that nothing else bounds.
  size_t unwindowed_output() const;
  // Call it when the socket has taken bytes.
  void OnWritten();
  // Call it in each turn, after handling input and writing. It may change MayHandleRequests(), or
  // expel the connection.
  void CountMemory();
  // Whether a client that has taken none of its output for that long keeps memory from others.
  bool MustDropReader(Duration silence) const { return memory_.MustDropReader(silence); }

  // Call it before a publish. If it returns true, input must wait while holds_publish(), and then
  // that publish must ask again.
  bool HoldsPublish(uint64_t messages = 1);
  bool holds_publish() const { return blocked() || is_paced_; }
  // The hold is for an alarm or a limit that may last, and the client should be told why.
  bool blocked() const { return !block_reason_.empty(); }
  const std::string& block_reason() const { return block_reason_; }
  // Call it in each turn. Returns whether that has just ended a block.
  bool Unblock();

  // Call it before handling input. It may expel the connection, or fail channels.
  void NoticeChangedRights();
  // `is_heard` tells whether the client's input is being read.
  void TickSession(bool is_heard, uint64_t bytes_received);
  // Whether the last of those passed over the session, in which nothing has happened.
  bool has_rested() const { return rested_ticks_ > 0; }

  // It is no longer listed, and counts toward no limit.
  void BeginClosing();
  // The client will not be told that all it sent was applied, so closing need not outlast an alarm.
  void GiveUpOnClient();
  // Deletes its exclusive queues. Call it once its channels have gone.
  void ReleaseSession(Task done);
  void DropSession();

  // --- For the rest of the session layer.

  MemoryAccount& memory() { return memory_; }
  void Describe(proto::ConnectionReport& report, bool with_channels) const;

 private:
  friend class Identification;

  // `counts` is of the whole cluster.
  void Admit(const proto::CensusAnswer& counts, Callback done);
  Refusal FindObstacle(const proto::CensusAnswer& counts) const;

  ClientInfo info_;
  Identification identification_{*this};
  std::optional<Census::Seat> seat_;
  MemoryAccount memory_;
  std::unique_ptr<Session> session_;
  bool open_ = false;
  std::string block_reason_;
  bool is_paced_ = false;
  // It has had no turn since a tick that left nothing to time.
  bool may_rest_ = false;
  uint8_t rested_ticks_ = 0;
  uint64_t access_revision_ = 0;
  // Bytes received and sent.
  RecentPast<std::pair<uint64_t, uint64_t>> past_{clients().loop().Now()};
  // Of the step that it is waiting for.
  OnDemand<Lifetime> waiting_;
};

}  // namespace quorate::session
