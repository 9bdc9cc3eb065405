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
#include "raft/grpc/hub.h"
#include "raft/grpc/inbound.h"
#include "raft/grpc/link.h"
#include "raft/grpc/name_lookup.h"

namespace quorate::raft {
namespace {

constexpr Clock::duration kStopGrace = std::chrono::milliseconds(250);

// Whatever matters in gRPC's own log also arrives as a status or an event, except this.
void OnGrpcLog(gpr_log_func_args* line) {
  static Throttle throttle;
  if (absl::StartsWith(line->message, "Handshake failed with fatal error") && throttle.IsDue()) {
    LogWarning("TLS failed on a cluster connection; check --cluster-tls-* on both nodes: ",
               line->message);
  } else {
    LogDebug("gRPC: ", line->message);
  }
}

class Transport final : public GrpcNetwork {
 public:
  explicit Transport(const GrpcNetworkOptions& options)
      : hub_{.admission = Admission(options),
             .tls = options.tls ? std::make_unique<MutualTls>(*options.tls) : nullptr,
             .advertised_address = options.advertised_address} {}
  ~Transport() override { Stop(); }

  bool Bind(const std::string& address) {
    grpc::ServerBuilder builder;
    builder.AddListeningPort(
        address, hub_.tls ? hub_.tls->ForListening() : grpc::InsecureServerCredentials(), &port_);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    // Frees the streams of peers that vanished.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.SetMaxReceiveMessageSize(kMaxWaitingBytes);
    builder.RegisterAsyncGenericService(&hub_.service);
    hub_.queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    return server_ != nullptr;
  }

  void Start(NetworkListener& listener) override {
    CHECK(!thread_.joinable() && !hub_.stopping);
    hub_.listener = &listener;
    AcceptStreams(hub_);
    thread_ = std::thread(&Transport::Run, this);
  }

  void Stop() override {
    {
      const std::lock_guard lock(links_mutex_);
      if (hub_.stopping.exchange(true)) return;
    }
    // From here on nobody changes `links_`.
    if (!thread_.joinable()) thread_ = std::thread(&Transport::Run, this);
    for (auto& [key, link] : links_) link.Drain();
    hub_.outbound.AwaitNone(Clock::now() + kStopGrace);
    for (auto& [key, link] : links_) link.Cancel();
    if (server_ != nullptr) server_->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
    hub_.outbound.AwaitNone();
    hub_.inbound.AwaitNone();
    hub_.queue->Shutdown();
    thread_.join();
    server_.reset();
  }

  void SetSecrets(const std::vector<std::string>& secrets) override {
    hub_.admission.SetSecrets(secrets);
  }

  void SetCertificates(PeerCertificates certificates) override {
    CHECK(hub_.tls != nullptr);
    hub_.tls->Replace(std::move(certificates));
  }

  uint16_t port() const override { return static_cast<uint16_t>(port_); }

  void Send(const std::string& address, Traffic traffic, std::vector<Packet> packets) override {
    const std::pair key(address, traffic);
    {
      const std::shared_lock lock(links_mutex_);
      if (hub_.stopping) return;
      if (const auto found = links_.find(key); found != links_.end()) {
        return found->second.Send(std::move(packets));
      }
    }
    const std::lock_guard lock(links_mutex_);
    if (hub_.stopping) return;
    links_.try_emplace(key, hub_, address, traffic).first->second.Send(std::move(packets));
  }

 private:
  using LinkKey = std::pair<std::string, Traffic>;

  void Run() {
    pthread_setname_np(pthread_self(), "network");
    for (;;) {
      const Clock::time_point now = Clock::now();
      if (now >= hub_.next_upkeep) Upkeep(now);
      const auto wait = std::chrono::ceil<std::chrono::milliseconds>(hub_.next_upkeep - now);
      void* tag = nullptr;
      bool ok = false;
      const auto result =
          hub_.queue->AsyncNext(&tag, &ok, gpr_time_from_millis(wait.count(), GPR_TIMESPAN));
      if (result == grpc::CompletionQueue::SHUTDOWN) return;
      if (result == grpc::CompletionQueue::GOT_EVENT) (*static_cast<Completion*>(tag))(ok);
    }
  }

  void Upkeep(Clock::time_point now) {
    hub_.next_upkeep = now + kRedialPeriod;
    std::vector<LinkKey> forgotten;
    {
      const std::shared_lock lock(links_mutex_);
      if (hub_.stopping) return;
      for (auto& [key, link] : links_) {
        if (!link.Upkeep(now)) forgotten.push_back(key);
      }
    }
    if (forgotten.empty()) return;
    const std::lock_guard lock(links_mutex_);
    if (hub_.stopping) return;
    for (const LinkKey& key : forgotten) {
      // A sender may have used it between the two locks.
      if (!links_.at(key).Upkeep(now)) links_.erase(key);
    }
  }

  Hub hub_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
  std::shared_mutex links_mutex_;
  std::map<LinkKey, Link> links_;
  std::thread thread_;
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
  if (absl::Status status = CheckCanListen(options.listen_address); !status.ok()) return status;
  auto transport = std::make_unique<Transport>(options);
  if (!transport->Bind(options.listen_address)) {
    return absl::UnavailableError(Text("cannot listen for peers on ", options.listen_address));
  }
  return transport;
}

}  // namespace quorate::raft
