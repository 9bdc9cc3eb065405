#include "broker/session/connection.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/session/herald.h"
#include "broker/session/login.h"

namespace quorate::session {
namespace {

// Most connections of a fleet are idle, and reaching their sessions costs many misses of the cache.
// This is still often enough for their rates.
constexpr uint8_t kMostRestedTicks = (RecentPast<int>::kPeriod / LoopClients::kTick) - 1;

Error NotAllowed(std::string text) { return {Error::Kind::kNotAllowed, std::move(text)}; }

}  // namespace

// Leaves some sockets for clients that are being told that there is no room.
size_t MaxConnections(const Options& options) {
  const size_t possible = net::MaxSockets() / 16 * 15;
  return options.max_connections == 0 ? possible : std::min(possible, options.max_connections);
}

std::string ClientInfo::name() const {
  return Text(link.peer.ToText(), " -> ", link.local.ToText());
}

Connection::Connection(LoopClients& clients, net::Link link)
    : Client(clients),
      info_{.link = std::move(link), .connected_at = clients.loop().WallNow()},
      memory_(clients.memory(), clients.loop(), [this] { RequestTurn(); }) {}

std::string_view Connection::Mechanisms() const { return MechanismsFor(info_.tls.get()); }

void Connection::OpenSession(std::string vhost, Callback done) {
  info_.vhost = std::move(vhost);
  // Nothing is counted yet, so this finds only what has nothing to do with limits.
  if (const Refusal obstacle = FindObstacle({})) return done(obstacle);

  Census::Arrival arrival{.user = info_.user, .vhost = info_.vhost};
  seat_.emplace(clients().census(), Census::Seat::Kind::kConnection, arrival);
  if (const size_t limit = MaxConnections(clients().options()); arrival.node_connections > limit) {
    return done(
        NotAllowed(Text("connection refused: node connection limit (", limit, ") is reached")));
  }
  const catalog::User* user = identification_.principal().FindUser();
  if ((user == nullptr || !user->limits.max_connections) &&
      !clients().topology().FindVhost(info_.vhost)->limits.max_connections) {
    return Admit({}, std::move(done));
  }
  clients().census().CountCluster(
      arrival, clients().loop(),
      waiting_.Get().Guard(
          [this, done = std::move(done)](const proto::CensusAnswer& counts) mutable {
            Admit(counts, std::move(done));
          }));
}

void Connection::Admit(const proto::CensusAnswer& counts, Callback done) {
  if (const Refusal obstacle = FindObstacle(counts)) return done(obstacle);
  LogDebug("connection ", info_.name(), " opened by user '", info_.user, "' in vhost '",
           info_.vhost, "'");
  session_ = std::make_unique<Session>(clients(), identification_.principal(), info_.vhost, this);
  identification_.HandOver();
  access_revision_ = clients().topology().access_revision();
  open_ = true;
  clients().herald().AnnounceConnection(info_, "created");
  done(std::nullopt);
}

Refusal Connection::FindObstacle(const proto::CensusAnswer& counts) const {
  const catalog::Vhost* vhost = clients().topology().FindVhost(info_.vhost);
  if (vhost == nullptr) return NotAllowed(Text("vhost ", info_.vhost, " not found"));
  const auto refused = [&](const auto&... reason) {
    return NotAllowed(
        Text("access to vhost '", info_.vhost, "' refused for user '", info_.user, "'", reason...));
  };
  if (!identification_.principal().MayEnter(info_.vhost)) return refused();
  if (const auto limit = vhost->limits.max_connections;
      limit && counts.vhost_connections() > *limit) {
    return refused(": connection limit (", *limit, ") is reached");
  }
  const catalog::User* user = identification_.principal().FindUser();
  if (const auto limit = user != nullptr ? user->limits.max_connections : std::nullopt;
      limit && counts.user_connections() > *limit) {
    return NotAllowed(Text("connection refused for user '", info_.user,
                           "': user connection limit (", *limit, ") is reached"));
  }
  return std::nullopt;
}

bool Connection::MayHandleRequests() const {
  return MayTakeInput() && unwindowed_output() < kMaxUnwindowedOutput;
}

bool Connection::MayTakeInput() const {
  return !IsTooFarAhead() && !memory_.waits_to_publish() &&
         (session_ == nullptr || !session_->waits_at_sluice()) && clients().serving();
}

size_t Connection::unwindowed_output() const {
  const size_t unwritten = output_size().unwritten;
  if (session_ == nullptr) return unwritten;
  return unwritten - std::min(unwritten, session_->usage().windowed_output);
}

void Connection::OnWritten() {
  if (session_ != nullptr) session_->unwritten().OnWritten(output_size().written);
}

void Connection::CountMemory() {
  may_rest_ = false;
  if (session_ != nullptr) {
    session_->UpdateSluice();
    session_->courtesy().Update(session_->usage(), clients().gateway());
  }
  memory_.CountObjects(session_ != nullptr ? session_->channel_count() : 0,
                       session_ != nullptr ? session_->usage() : Usage());
  const std::optional<std::string> fault =
      memory_.Update(session_ != nullptr ? session_->usage() : Usage(), output_size().unwritten);
  if (fault && open_) Expel(*fault);
}

bool Connection::HoldsPublish(uint64_t messages) {
  block_reason_ = session_->gate().WhyBlocked();
  if (holds_publish()) return true;
  const Duration wait = session_->gate().Admit(messages);
  if (wait == Duration(0)) return false;
  is_paced_ = true;
  // The limit may be lifted meanwhile.
  clients().loop().PostAfter(std::min(wait, LoopClients::kTick), waiting_.Get().Guard([this] {
    is_paced_ = false;
    RequestTurn();
  }));
  return true;
}

bool Connection::Unblock() {
  if (!blocked() || !open_ || !session_->gate().WhyBlocked().empty()) return false;
  block_reason_.clear();
  return true;
}

void Connection::NoticeChangedRights() {
  const uint64_t revision = clients().topology().access_revision();
  if (!open_ || std::exchange(access_revision_, revision) == revision) return;
  if (const auto deletion = session_->rights().DescribeDeletion()) return Expel(*deletion);
  session_->CheckRights();
}

// Acknowledgements may be waiting in the socket of a node that has only paused.
void Connection::TickSession(bool is_heard, uint64_t bytes_received) {
  if (session_ == nullptr) return;
  if (open_) identification_.Tick();
  if (may_rest_ && rested_ticks_ < kMostRestedTicks) {
    ++rested_ticks_;
    return;
  }
  past_.Follow(clients().loop().Now(), {bytes_received, output_size().written});
  const bool serving = open_ && clients().serving();
  session_->Tick(serving, is_heard, std::exchange(rested_ticks_, 0) * LoopClients::kTick);
  // A client that is not heard because it does not read has only itself to blame.
  const bool is_free = (is_heard || unwindowed_output() >= kMaxUnwindowedOutput) &&
                       !session_->has_messages_at_sluice() && !holds_publish();
  const std::optional<std::string> fault =
      memory_.Tick(serving && is_free ? LoopClients::kTick : Duration(0), bytes_received);
  may_rest_ = !session_->AwaitsSettlement() && !memory_.needs_ticks();
  if (fault && open_) Expel(*fault);
}

void Connection::BeginClosing() {
  if (open_) clients().herald().AnnounceConnection(info_, "closed");
  open_ = is_paced_ = false;
  identification_.End();
  waiting_ = {};
  memory_.StopWaiting();
  seat_.reset();
}

void Connection::GiveUpOnClient() {
  if (session_ != nullptr) session_->sluice().Hurry();
}

void Connection::ReleaseSession(Task done) {
  clients().admin().ReleaseConnection(number(), waiting_.Get().Guard(std::move(done)));
}

void Connection::DropSession() {
  BeginClosing();
  session_.reset();
}

void Connection::Describe(proto::ConnectionReport& report, bool with_channels) const {
  report.set_name(info_.name());
  report.set_peer_host(info_.link.peer.host);
  report.set_peer_port(info_.link.peer.port);
  report.set_host(info_.link.local.host);
  report.set_port(info_.link.local.port);
  report.set_user(info_.user);
  report.set_vhost(info_.vhost);
  report.set_mechanism(info_.mechanism);
  report.set_client_properties(info_.properties);
  report.set_connected_at_ms(info_.connected_at.time_since_epoch().count());
  const SenderId sender = clients().gateway().sender();
  report.set_incarnation(sender.incarnation.value());
  report.set_loop(sender.loop);
  report.set_number(number());
  report.set_bytes_sent(output_size().written);
  report.set_earlier_bytes_received(past_.counts().first);
  report.set_earlier_bytes_sent(past_.counts().second);
  report.set_earlier_ms(past_.AgeAt(clients().loop().Now()).count());
  const Usage& usage = session_->usage();
  report.set_held_bytes(usage.unfinished + usage.unapplied + output_size().unwritten);
  if (info_.tls) {
    proto::ConnectionReport::Tls& tls = *report.mutable_tls();
    tls.set_protocol(info_.tls->protocol);
    tls.set_cipher(info_.tls->cipher);
    tls.set_peer_subject(info_.tls->peer_subject);
    tls.set_peer_issuer(info_.tls->peer_issuer);
  }
  DescribeProtocol(report);
  if (blocked() || !clients().alarm().empty()) {
    report.set_state(blocked() ? proto::ConnectionReport::BLOCKED
                               : proto::ConnectionReport::BLOCKING);
  }
  if (!report.speaks_streams()) session_->DescribeChannels(report, with_channels);
  if (!report.speaks_amqp10()) return;
  report.set_channel_count(report.sessions_size());
  if (!with_channels) report.clear_sessions();
}

}  // namespace quorate::session
