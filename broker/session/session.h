#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/btree_map.h"
#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "base/on_demand.h"
#include "broker/catalog/model/requests.h"
#include "broker/session/clients.h"
#include "broker/session/courtesy.h"
#include "broker/session/deliveries.h"
#include "broker/session/limits.h"
#include "broker/session/principal.h"
#include "broker/session/publish_gate.h"
#include "broker/session/sluice.h"
#include "broker/session/statistics.h"
#include "broker/session/teardown.h"

namespace quorate::session {

class Channel;
class Connection;

// A principal at work in one virtual host, with an account of what it holds. It checks the rights
// for all that it is asked, in no protocol's words. Messages go through its Channels.
//
// Use it only from its loop, and only while that is serving.
class Session {
 public:
  // A request runs to its end even if the session has gone, so this must be safe to call then. For
  // a lack of rights it runs inside the call. It never runs if the client is aborted first.
  using Callback = absl::AnyInvocable<void(const catalog::AdminResult&)>;
  // The pointer lasts until the loop's current task ends.
  using FoundQueue = std::variant<const catalog::Queue*, Error>;

  // A message of a queue, as browsing names it.
  struct MessagePlace {
    uint32_t lane = 0;
    uint64_t id = 0;
  };
  // Where messages go that are taken from their queue. By default, to the queues that they died in.
  struct Fate {
    // The name of another queue.
    std::string destination;
    bool drops = false;
  };

  struct Replayed {
    uint64_t messages = 0;
    // None has moved, because too many that stay lie before them.
    bool too_deep = false;
  };

  // Without a connection it can own no queue, and shows in no count of clients.
  Session(LoopClients& clients, Principal principal, std::string vhost,
          Connection* connection = nullptr);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Its channels must have gone.
  ~Session();

  const std::string& vhost() const { return rights_.vhost(); }
  const Rights& rights() const { return rights_; }
  void SetClientId(std::string_view client_id) { rights_.SetClientId(client_id); }

  // --- Topology. The definitions need no virtual host.

  void DeclareQueue(catalog::QueueDeclaration declaration, Callback done);
  void PurgeQueue(std::string_view name, const std::optional<catalog::SeenQueue>& seen,
                  Callback done);
  void DeleteQueue(std::string_view name, const catalog::DeleteConditions& conditions,
                   Callback done);
  // Replaces its x-expires. Whoever may consume from it keeps it alive anyway, and so may do this.
  void SetQueueExpiry(std::string_view name, Duration expires, Callback done);
  void DeclareExchange(proto::ExchangeDefinition definition, bool passive, Callback done);
  void DeleteExchange(std::string_view name, bool if_unused, Callback done);
  void Bind(proto::BindingDefinition binding, Callback done);
  void Unbind(proto::BindingDefinition binding, Callback done);

  // The queue, unless it is missing or exclusive to another. It needs no right.
  FoundQueue FindQueue(std::string_view name) const;

  // --- Direct reply-to.

  // Whether it is the pseudo-queue that callers consume from, or one caller's name in that.
  static bool IsReplyQueue(std::string_view name);
  // Answers like a passive declaration. By this a server asks whether its caller is still there.
  void FindReplyQueue(std::string_view name, Callback done);

  // --- Messages.

  PublishGate& gate() { return gate_; }
  // See PublicationRouter. It publishes nothing.
  Refusal Route(Publication& publication, std::string_view reply_to = "") {
    return clients_.router().Route(rights_, reply_to, publication);
  }
  // A replay needs what it would take to get each message and publish it to its queue.
  Refusal CheckReplay(std::string_view queue);
  // After that, sends each message on exactly once. Any but the default fate needs
  // catalog::kAuditVersion.
  void Replay(QueueRef queue, std::span<const MessagePlace> messages, const Fate& fate,
              absl::AnyInvocable<void(const Replayed&)> done);

  // --- For the rest of the session layer.

  LoopClients& clients() const { return clients_; }
  // May be null.
  Connection* connection() const { return connection_; }
  Sluice& sluice();
  // As in Sluice. A session that sends next to nothing needs none for these.
  void UpdateSluice();
  void OnApplied();
  bool waits_at_sluice() const { return sluice_ && sluice_->waits(); }
  bool has_messages_at_sluice() const { return sluice_ && sluice_->holds_messages(); }
  Courtesy& courtesy() { return courtesy_; }
  Teardown& teardown() { return teardown_.Get(clients_.loop()); }
  Usage& usage() { return usage_; }
  UnwrittenDeliveries& unwritten() { return unwritten_; }
  VhostTally& tally();
  // A clock for the client's deadlines. It leaves out the spells in which it could not be heard.
  Instant HeardTime() const { return clients_.loop().Now() - unheard_; }

  void AddChannel(uint16_t number, Channel& channel);
  void RemoveChannel(uint16_t number) { channels_.erase(number); }
  // Since the last one, it has been passed over on purpose for `rested`.
  void Tick(bool serving, bool is_heard, Duration rested);
  // Whether its client has deliveries that it must settle.
  bool AwaitsSettlement() const;
  // Rights have changed.
  void CheckRights();
  void Renew(std::shared_ptr<const auth::Grants> grants);
  // Whether its messages go to the firehose.
  bool is_traced() const { return is_traced_; }
  size_t channel_count() const { return channels_.size(); }
  // Why it may not have another channel or consumer, if it may not.
  Refusal CheckRoomToGrow() const;
  bool ConsumesFrom(const absl::btree_set<QueueRef>& queues) const;
  void DescribeChannels(proto::ConnectionReport& report, bool in_detail) const;

 private:
  // The number by which it owns exclusive queues, or zero.
  uint64_t owner() const;
  bool NeedsSluice() const {
    return sluice_ || usage_.unapplied >= clients_.memory().sending.unit();
  }
  // Has a connection's request noted in the journal, unless it finds all as it asks. The HTTP API
  // notes its own.
  Callback Noted(std::string_view action, std::string_view name, bool is_fleeting, Callback done,
                 std::string detail = "") const;
  Callback Noted(std::string_view action, const proto::BindingDefinition& binding,
                 Callback done) const;
  // Whether it ends with its clients.
  bool IsFleeting(std::string_view queue) const;
  const std::string& user() const { return rights_.principal().name(); }
  // Whether the declaration is to be made passively, or why it may not be made at all.
  std::variant<bool, Error> PermitDeclaration(const catalog::Resource& resource, bool passive,
                                              absl::FunctionRef<Refusal()> check_creation,
                                              bool exists) const;

  LoopClients& clients_;
  Connection* const connection_;
  Rights rights_;
  PublishGate gate_{clients_, rights_};
  // Null until it is first needed.
  std::shared_ptr<VhostTally> tally_;
  std::optional<Share> counted_;
  Usage usage_;
  OnDemand<Sluice> sluice_;
  Courtesy courtesy_;
  OnDemand<Teardown> teardown_;
  UnwrittenDeliveries unwritten_;
  // Those that are not being released, by number.
  absl::btree_map<uint16_t, Channel*> channels_;
  Instant ticked_at_;
  Duration unheard_{};
  bool is_traced_ = false;
};

}  // namespace quorate::session
