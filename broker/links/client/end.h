#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/amqp091/options.h"
#include "broker/catalog/topology/topology.h"
#include "broker/links/client/client.h"
#include "broker/links/settings/settings.h"
#include "broker/net/dialer.h"
#include "broker/session/clients.h"

namespace quorate::links {

// What the links of one loop work with.
struct Surroundings {
  Loop& loop() const { return clients.loop(); }
  const catalog::Topology& topology() const { return clients.topology(); }
  uint64_t Random() const;

  session::LoopClients& clients;
  const amqp091::Options& amqp;
  net::Dialer& dialer;
  CargoBudget& budget;
  // Numbers the connections to this node, over all its loops.
  std::atomic<uint64_t>& connections;
};

// What the parts of one link share.
class LinkContext {
 public:
  // `title` names it in the log and to other brokers. `wake` has it advanced soon.
  LinkContext(const Surroundings& given, proto::LinkDefinition link, std::string its_title,
              std::optional<Duration> longest_wait, std::function<void()> on_change)
      : surroundings(given),
        definition(std::move(link)),
        title(std::move(its_title)),
        reconnect_delay(longest_wait),
        wake(std::move(on_change)) {}

  Instant Now() const { return surroundings.loop().Now(); }
  void NoteFailure(std::string error);
  void Describe(proto::LinkStatus& status) const;

  const Surroundings& surroundings;
  const proto::LinkDefinition definition;
  const std::string title;
  // See catalog::SiteName().
  const std::string site = catalog::SiteName(surroundings.topology());
  const std::optional<Duration> reconnect_delay;
  const std::function<void()> wake;
  uint64_t moved = 0;

 private:
  uint64_t failures_ = 0;
  std::string error_;
  WallTime error_at_;
  // The same failure, over and over, is logged only now and then.
  std::vector<std::string> logged_;
  Instant logged_since_;
};

// When to try again something that has failed. Each wait is twice the last, up to the link's
// reconnect-delay.
class Retry {
 public:
  explicit Retry(LinkContext& link) : Retry(link, link.reconnect_delay) {}
  Retry(LinkContext& link, std::optional<Duration> longest_wait)
      : link_(link), longest_wait_(longest_wait) {}

  // Empty since the last success.
  const std::string& fault() const { return fault_; }
  bool IsDue() const { return fault_.empty() || link_.Now() >= due_at_; }
  // `at_once` is for trying another address.
  void OnFailure(std::string fault, bool at_once = false);
  // What fails again soon after goes on from the last wait.
  void OnSuccess() { fault_.clear(); }
  // The next failure has the shortest wait.
  void Forget() {
    fault_.clear();
    wait_ = Duration(0);
  }

 private:
  LinkContext& link_;
  const std::optional<Duration> longest_wait_;
  std::string fault_;
  Duration wait_{0};
  Instant due_at_;
};

// Keeps a connection to one of several addresses. One in this cluster is served by the node's own
// front end, in memory, with the rights of the link's maker.
class End {
 public:
  End(LinkContext& link, std::vector<Address> addresses);

  // Connects, and keeps doing so. Call it often.
  void Advance();
  // Call it instead, until it returns true.
  bool Close();

  // Null unless it is open.
  Peer* peer() const { return peer_ != nullptr && peer_->open() ? peer_.get() : nullptr; }
  // The same in any state, for a channel that has not heard of its end.
  Peer& last_peer() const { return *peer_; }
  // The same two for what only AMQP 0-9-1 can do. Null in AMQP 1.0.
  Client* client() const { return peer() != nullptr ? client_ : nullptr; }
  Client& last_client() const { return *client_; }
  // Rises with each connection.
  uint64_t generation() const { return generation_; }
  const Address& address() const { return addresses_[current_]; }
  size_t address_count() const { return addresses_.size(); }
  const std::string& fault() const { return retry_.fault(); }
  // Puts its address before something that the broker has said.
  std::string Blame(std::string_view text) const;

 private:
  void Connect();
  void OnDialed(absl::StatusOr<net::Dialed> dialed);
  void Fail(std::string_view reason);

  LinkContext& link_;
  const std::vector<Address> addresses_;
  size_t current_ = 0;
  // Since the last wait.
  size_t tried_ = 0;
  Retry retry_;
  bool is_dialing_ = false;
  std::unique_ptr<Peer> peer_;
  // The same, if it speaks AMQP 0-9-1.
  Client* client_ = nullptr;
  uint64_t generation_ = 0;
  Lifetime lifetime_;
};

}  // namespace quorate::links
