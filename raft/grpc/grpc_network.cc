#include "raft/grpc/grpc_network.h"

#include <grpc/support/log.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <pthread.h>

#include <chrono>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "base/log.h"
#include "raft/grpc/addresses.h"
#include "raft/grpc/doorway.h"
#include "raft/grpc/hub.h"
#include "raft/grpc/inbound.h"
#include "raft/grpc/link.h"

namespace quorate::raft {
namespace {

constexpr Clock::duration kStopGrace = std::chrono::milliseconds(250);

// Whatever matters in gRPC's own log also arrives as a status or an event, except this.
void OnGrpcLog(gpr_log_func_args* line) {
  static Throttle throttle;
  // A peer that answers in clear text is normal in an upgrade, and otherwise its link reports it.
  if (absl::StartsWith(line->message, "Handshake failed with fatal error") &&
      !absl::StrContains(line->message, "wrong version number") && throttle.IsDue()) {
    LogWarning("TLS failed on a cluster connection; check --cluster-tls-* on both nodes: ",
               line->message);
  } else {
    LogDebug("gRPC: ", line->message);
  }
}

// A proxy may bring other hosts to a port on loopback, but the advertised address then shows it.
bool IsLocal(const GrpcNetworkOptions& options, const Doorway& doorway) {
  return doorway.is_loopback() &&
         (options.advertised_address.empty() || IsLoopback(options.advertised_address));
}

class Transport final : public GrpcNetwork {
 public:
  Transport(const GrpcNetworkOptions& options, std::unique_ptr<Doorway> doorway)
      : hub_{.authenticator = PeerAuthenticator(options, IsLocal(options, *doorway)),
             .advertised_address = options.advertised_address},
        port_(doorway->port()),
        doorway_(std::move(doorway)),
        thread_count_(options.threads) {
    grpc::ServerBuilder builder;
    constexpr auto kFromSocket =
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD;
    encrypted_ = builder.experimental().AddExternalConnectionAcceptor(
        kFromSocket, hub_.authenticator.ForListening());
    clear_ = builder.experimental().AddExternalConnectionAcceptor(
        kFromSocket, grpc::InsecureServerCredentials());
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    // Frees the streams of peers that vanished.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.SetMaxReceiveMessageSize(kMaxWaitingBytes);
    builder.RegisterAsyncGenericService(&hub_.service);
    hub_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    CHECK(server_ != nullptr);
  }
  ~Transport() override { Stop(); }

  void Start(NetworkListener& listener) override {
    CHECK(threads_.empty() && !hub_.stopping);
    hub_.listener = &listener;
    AcceptStreams(hub_);
    doorway_->Start([this](Doorway::Visitor visitor) { Receive(std::move(visitor)); });
    while (threads_.size() < thread_count_) AddThread();
  }

  void Stop() override {
    {
      const std::lock_guard lock(links_mutex_);
      if (hub_.stopping.exchange(true)) return;
    }
    // From here on nobody changes `links_`.
    if (threads_.empty()) AddThread();
    for (auto& [key, link] : links_) link.Drain();
    hub_.outbound.AwaitNone(Clock::now() + kStopGrace);
    for (auto& [key, link] : links_) link.Cancel();
    doorway_.reset();
    server_->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
    hub_.outbound.AwaitNone();
    hub_.inbound.AwaitNone();
    hub_.queue->Shutdown();
    threads_.clear();
    server_.reset();
  }

  void SetSecrets(const std::vector<std::string>& secrets) override {
    hub_.authenticator.SetSecrets(secrets);
  }

  void SetCertificates(PeerCertificates certificates) override {
    hub_.authenticator.SetCertificates(std::move(certificates));
  }

  void Expect(OldPeers old_peers) override { hub_.authenticator.Expect(old_peers); }

  uint16_t port() const override { return port_; }

  void Send(const std::string& address, Track track, std::vector<Packet> packets) override {
    const std::pair key(address, track);
    {
      const std::shared_lock lock(links_mutex_);
      if (hub_.stopping) return;
      if (const auto found = links_.find(key); found != links_.end()) {
        return found->second.Send(std::move(packets));
      }
    }
    const std::lock_guard lock(links_mutex_);
    if (hub_.stopping) return;
    links_.try_emplace(key, hub_, address, track.traffic).first->second.Send(std::move(packets));
  }

 private:
  using LinkKey = std::pair<std::string, Track>;
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;

  void Receive(Doorway::Visitor visitor) {
    if (visitor.speaks_tls || hub_.authenticator.AcceptsClearText()) {
      Acceptor::NewConnectionParameters connection{.fd = visitor.socket.Release()};
      (visitor.speaks_tls ? encrypted_ : clear_)->HandleNewConnection(&connection);
    } else if (clear_text_warnings_.IsDue()) {
      LogWarning("refused a cluster connection in clear text from ", visitor.source,
                 ": a node there runs an older release, or differs in --cluster-encryption or "
                 "--cluster-tls-*");
    }
  }

  void AddThread() {
    const std::string name = Text("network-", threads_.size());
    pthread_setname_np(threads_.emplace_back([this] { Run(); }).native_handle(), name.c_str());
  }

  void Run() {
    for (;;) {
      const Clock::time_point now = Clock::now();
      if (hub_.upkeep.TakeIfDue(now, kRedialPeriod)) Upkeep(now);
      const auto wait = std::chrono::ceil<std::chrono::milliseconds>(hub_.upkeep.time() - now);
      void* tag = nullptr;
      bool ok = false;
      const auto result =
          hub_.queue->AsyncNext(&tag, &ok, gpr_time_from_millis(wait.count(), GPR_TIMESPAN));
      if (result == grpc::CompletionQueue::SHUTDOWN) return;
      if (result == grpc::CompletionQueue::GOT_EVENT) (*static_cast<Completion*>(tag))(ok);
    }
  }

  void Upkeep(Clock::time_point now) {
    std::vector<LinkKey> forgotten;
    {
      const std::shared_lock lock(links_mutex_);
      if (hub_.stopping) return;
      if (beats_.TakeIfDue(now, kBeatPeriod)) SendBeats(hub_);
      for (auto& [key, link] : links_) {
        if (!link.Upkeep(now)) forgotten.push_back(key);
      }
    }
    if (forgotten.empty()) return;
    const std::lock_guard lock(links_mutex_);
    if (hub_.stopping) return;
    for (const LinkKey& key : forgotten) {
      // A sender may have used it between the two locks.
      const auto found = links_.find(key);
      if (found != links_.end() && !found->second.Upkeep(now)) links_.erase(found);
    }
  }

  Hub hub_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> encrypted_;
  std::unique_ptr<Acceptor> clear_;
  const uint16_t port_;
  std::unique_ptr<Doorway> doorway_;
  Throttle clear_text_warnings_;
  Appointment beats_;
  std::shared_mutex links_mutex_;
  std::map<LinkKey, Link> links_;
  const size_t thread_count_;
  std::vector<std::jthread> threads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcNetwork>> GrpcNetwork::Listen(
    const GrpcNetworkOptions& options) {
  static std::once_flag once;
  std::call_once(once, [] {
    // Debian leaves detection on, which costs 15% on small messages.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    gpr_set_log_function(OnGrpcLog);
  });
  absl::StatusOr<std::unique_ptr<Doorway>> doorway = Doorway::Open(options.listen_address);
  if (!doorway.ok()) return doorway.status();
  return std::make_unique<Transport>(options, *std::move(doorway));
}

}  // namespace quorate::raft
