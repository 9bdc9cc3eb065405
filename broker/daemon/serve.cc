#include "broker/daemon/serve.h"

#include <sys/resource.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/log_format.h"
#include "base/random_seed.h"
#include "broker/auth/gatekeeper.h"
#include "broker/cli/settings/local_socket.h"
#include "broker/cluster/node.h"
#include "broker/daemon/asio_loop.h"
#include "broker/daemon/data_keeper.h"
#include "broker/daemon/front_ends.h"
#include "broker/daemon/provisioner.h"
#include "broker/daemon/resource_monitor.h"
#include "broker/daemon/stopping.h"
#include "broker/daemon/web_client.h"
#include "broker/links/keeper.h"
#include "broker/management/http/http_server.h"
#include "broker/management/monitoring/metrics.h"
#include "broker/management/service.h"
#include "broker/net/dialer.h"
#include "broker/net/listener.h"
#include "broker/session/clients.h"
#include "broker/session/herald.h"
#include "broker/session/registration.h"
#include "raft/grpc/grpc_network.h"
#include "storage/rocks/rocks_disk.h"

namespace quorate::daemon {
namespace {

// For each step of a clean stop. A node that is cut off from the others can finish none of them.
constexpr Duration kStopStepLimit = std::chrono::seconds(3);

constexpr Duration kProvisionCheckPeriod{5};

// No destructor runs, because other threads are still at work. The disk is made to survive that.
[[noreturn]] void Fail(const absl::Status& status) {
  LogError(status.message());
  std::_Exit(EXIT_FAILURE);
}

template <typename Value>
Value OrFail(absl::StatusOr<Value> result) {
  if (!result.ok()) Fail(result.status());
  return *std::move(result);
}

void OnNodeExit(const absl::Status& status) {
  if (absl::IsAborted(status)) {
    LogWarning("restarting, to set this node's data aside: ", status.message());
    Fail(RestartProcess());
  }
  if (!status.ok()) Fail(status);
  RequestStop();
}

// Each client takes a file descriptor, and the usual soft limit is 1024.
void RaiseFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

management::Identity IdentityOf(const cli::Configuration& configuration) {
  management::Identity identity{configuration.node.name, QUORATE_VERSION};
  for (const cli::ClientPort& port : cli::kClientPorts) {
    if (const auto& address = configuration.*port.address)
      identity.listeners.push_back({std::string(port.api_name), address->host, address->port});
  }
  for (const auto& [protocol, address] :
       {std::pair("http", configuration.http_listen),
        std::pair("https", configuration.https_listen),
        std::pair(configuration.metrics_tls ? "https/prometheus" : "http/prometheus",
                  configuration.metrics_listen),
        std::pair("clustering", configuration.cluster_listen)}) {
    if (address) identity.listeners.push_back({protocol, address->host, address->port});
  }
  identity.replaces_guest = ReplacesGuest(configuration);
  return identity;
}

std::string DescribeListeners(const cli::Configuration& configuration) {
  std::vector<std::string> listeners;
  for (const cli::ClientPort& port : cli::kClientPorts) {
    if (const auto& address = configuration.*port.address)
      listeners.push_back(Text(port.title, " on ", address->ToString()));
  }
  for (const auto& [what, address] : {std::pair("HTTP", configuration.http_listen),
                                      std::pair("HTTPS", configuration.https_listen),
                                      std::pair("scrapes", configuration.metrics_listen),
                                      std::pair("peers", configuration.cluster_listen)}) {
    if (address) listeners.push_back(Text(what, " on ", address->ToString()));
  }
  return absl::StrJoin(listeners, ", ");
}

// Calls `step` on `target`, and returns what becomes ready when the step says that it is done.
template <typename Target>
std::future<void> Begin(Target& target, void (Target::*step)(Task)) {
  std::promise<void> done;
  std::future<void> finished = done.get_future();
  (target.*step)([done = std::move(done)]() mutable { done.set_value(); });
  return finished;
}

void Await(const std::future<void>& step, std::string_view name) {
  if (step.wait_for(kStopStepLimit) == std::future_status::timeout) {
    LogWarning("gave up on ", name, "; nothing that was confirmed is lost");
  }
}

// The parts of a running node. It is never destroyed.
class Process {
 public:
  Process(const cli::Configuration& configuration, Keyring& keyring)
      : configuration_(configuration),
        keyring_(keyring),
        loops_(configuration.loops.value()),
        api_(IdentityOf(configuration), api_loop_) {}

  // It comes first, so that a port in use leaves no new data directory behind.
  void BindPorts() {
    listener_ =
        OrFail(net::Listener::Bind(loops_.front().context(), front_ends_.Ports(keyring_.amqps())));
    const management::HttpLimits limits = management::ApiLimits(
        MemoryLimit(configuration_.memory_limit), configuration_.clients.max_message_size);
    if (const auto& http = configuration_.http_listen) {
      http_.push_back(OrFail(management::HttpServer::Listen(http->host, http->port, limits)));
    }
    if (const auto& https = configuration_.https_listen) {
      http_.push_back(OrFail(
          management::HttpServer::Listen(https->host, https->port, limits, &keyring_.https())));
    }
    if (auto local = OpenLocalSocket(limits)) http_.push_back(std::move(local));
    if (const auto& metrics = configuration_.metrics_listen) {
      // A scrape has no body.
      metrics_ = OrFail(management::HttpServer::Listen(
          metrics->host, metrics->port,
          {.connections = 32, .body_bytes = 1 << 10, .held_bytes = limits.held_bytes},
          configuration_.metrics_tls ? &keyring_.https() : nullptr));
    }
    if (configuration_.cluster_listen) {
      raft::GrpcNetworkOptions network = keyring_.network_options();
      network.threads = HelpingThreads();
      network_ = OrFail(raft::GrpcNetwork::Listen(network));
    }
    keyring_.StartReloading(network_.get());
    api_loop_.Start("api");
    for (const auto& server : http_) {
      server->Start(std::bind_front(&management::Service::Handle, &api_));
    }
  }

  void OpenNode() {
    const double scale = BufferScale(configuration_.data_directory, configuration_.memory_limit);
    storage::RocksDiskOptions disk{.directory = configuration_.data_directory};
    disk.buffer_bytes = std::llround(scale * static_cast<double>(disk.buffer_bytes));
    disk.bulk_file_bytes = std::lround(BufferScale(configuration_.data_directory, UINT64_MAX) *
                                       static_cast<double>(disk.bulk_file_bytes));
    disk.writers = HelpingThreads();
    disk.on_sync = [this](std::chrono::nanoseconds time) { syncs_.Add(time); };
    cluster::NodeOptions options = configuration_.node;
    options.seed = RandomSeed();
    options.checkpoint_bytes = std::llround(scale * static_cast<double>(options.checkpoint_bytes));
    options.snapshot_chunk_bytes = options.checkpoint_bytes / 2;
    options.definition_bytes =
        DefinitionBytes(MemoryLimit(configuration_.memory_limit), loops_.size());
    options.boot_id = ReadFile("/proc/sys/kernel/random/boot_id", 64).value_or("");
    const auto open = [&] {
      disk_ = OrFail(storage::OpenRocksDisk(disk));
      options.must_join = data_.HasSetAside();
      return cluster::Node::Open(options, Loops(), *disk_, OnNodeExit);
    };
    absl::StatusOr<std::unique_ptr<cluster::Node>> node = open();
    if (absl::IsAborted(node.status())) {
      disk_.reset();
      if (const absl::Status moved = data_.SetAside(node.status()); !moved.ok()) Fail(moved);
      node = open();
    }
    node_ = OrFail(std::move(node));
    monitor_.emplace(configuration_.data_directory, configuration_.memory_limit,
                     configuration_.disk_free_limit);
    FitHeapTo(monitor_->limits().memory);
  }

  void Start() {
    LogInfo("Quorate ", QUORATE_VERSION, ", node ", configuration_.node.name, ", data in ",
            configuration_.data_directory, ": accepting ", DescribeListeners(configuration_));
    session::Options options = configuration_.clients;
    options.memory_limit = monitor_->limits().memory;
    options.disk_free_limit = monitor_->limits().disk_free;
    options.node_name = configuration_.node.name;
    clients_ = std::make_unique<session::Clients>(*node_, loops_.size(), options);
    TapLog(std::bind_front(&session::Herald::AnnounceLogLine, &clients_->on_loop(0).herald()));
    std::vector<std::unique_ptr<net::Dialer>> dialers;
    dialers.reserve(loops_.size());
    for (AsioLoop& loop : loops_)
      dialers.push_back(net::NewTcpDialer(loop.context(), listener_->sockets()));
    links_.emplace(*node_, *clients_, configuration_.amqp, std::move(dialers));
    api_.Attach(
        *node_, loops_.size(), *clients_, *links_, configuration_.amqp, gatekeeper_,
        [this] { return LatestResources(); }, DefinitionBytes(options.memory_limit, loops_.size()));
    admin_.emplace(node_->gateway(0));
    node_->Start(network_.get());
    if (network_) network_->Start(*node_);
    for (size_t i = 0; i < loops_.size(); ++i) loops_[i].Start(Text("loop-", i));
    provisioning_ = std::async(std::launch::async, [this] {
      return Provision(configuration_, loops_.front(), node_->gateway(0), *admin_);
    });
    CheckResources();
    LogInfo("running with --loops ", loops_.size(), " and --memory-limit ",
            monitor_->Latest().memory_limit >> 20, "MiB");
    if (metrics_) ServeMetrics();
  }

  void RunUntilStopped() {
    while (!WaitForStop(accepting_ ? monitor_->Pause() : kProvisionCheckPeriod)) Upkeep();
    if (configuration_.stop_wait > Duration(0)) {
      HoldStop(*node_, configuration_.stop_wait, [this] { Upkeep(); });
    }
  }

  void Stop() {
    LogInfo("stopping");
    data_.Tend(*node_, *disk_);
    const std::future<void> handed_over = Begin(*node_, &cluster::Node::HandOver);
    if (accepting_) {
      Await(Begin(*links_, &links::Keepers::Stop), "stopping links in order");
      Await(Begin(*this, &Process::CloseConnections), "closing connections in order");
    }
    Await(handed_over, "handing over leadership");
    Await(Begin(*node_, &cluster::Node::Stop), "the last checkpoint");
    if (network_) network_->Stop();
    LogInfo("stopped");
  }

 private:
  // For the network, and as many for the disk. Each has about half as much to do as the loops.
  size_t HelpingThreads() const { return std::max<size_t>(loops_.size() / 2, 1); }

  management::Resources LatestResources() const {
    management::Resources resources = monitor_->Latest();
    const auto [first, last] =
        std::minmax({keyring_.client_certificate_expiry(), keyring_.cluster_certificate_expiry()});
    resources.certificate_expiry = first == WallTime() ? last : first;
    return resources;
  }

  // A node can do without the usual one.
  std::unique_ptr<management::HttpServer> OpenLocalSocket(const management::HttpLimits& limits) {
    const std::string& given = configuration_.local_socket;
    if (given == "off") return nullptr;
    if (!given.empty()) return OrFail(management::HttpServer::ListenLocally(given, limits));
    const absl::StatusOr<std::string> path =
        cli::PrepareLocalSocket(configuration_.node.name, configuration_.http_listen);
    auto server = path.ok() ? management::HttpServer::ListenLocally(*path, limits) : path.status();
    if (server.ok()) return *std::move(server);
    LogWarning("rabbitmqctl will need a password: ", server.status().message(),
               ". See --local-socket");
    return nullptr;
  }

  std::vector<Loop*> Loops() {
    std::vector<Loop*> loops;
    loops.reserve(loops_.size());
    for (AsioLoop& loop : loops_) loops.push_back(&loop);
    return loops;
  }

  void CloseConnections(Task done) {
    listener_->Close(
        [this, done = std::move(done)]() mutable { clients_->Shutdown(std::move(done)); });
  }

  void Upkeep() {
    CheckResources();
    data_.Tend(*node_, *disk_);
    if (!accepting_ && provisioning_.wait_for(Duration(0)) == std::future_status::ready) {
      if (const absl::Status status = provisioning_.get(); !status.ok()) Fail(status);
      AcceptClients();
    }
  }

  void CheckResources() {
    std::optional<cluster::Alarm> alarm = monitor_->Check();
    clients_->memory().SetTight(monitor_->is_memory_tight());
    const management::Resources latest = monitor_->Latest();
    node_->SetDiskRoom(latest.disk_free - std::min(latest.disk_free, latest.disk_free_limit));
    if (!alarm) return;
    node_->SetAlarm(*std::move(alarm));
    clients_->memory().is_node_full = latest.memory_alarm;
  }

  // Those that came earlier have waited in the kernel's backlog.
  void AcceptClients() {
    std::vector<boost::asio::io_context*> contexts;
    contexts.reserve(loops_.size());
    for (AsioLoop& loop : loops_) contexts.push_back(&loop.context());
    listener_->Start(std::move(contexts));
    links_->Start();
    accepting_ = true;
    api_.OnAccepting();
  }

  void ServeMetrics() {
    const size_t most_mqtt_bytes = session::Registration::MostBytes(clients_->on_loop(0).options());
    management::MetricsSources sources{
        .node_name = configuration_.node.name,
        .version = QUORATE_VERSION,
        .listens_for_streams = configuration_.stream_listen || configuration_.streams_listen,
        .most_session_bytes = most_mqtt_bytes,
        .most_retained_bytes = configuration_.mqtt.retained_bytes.value_or(most_mqtt_bytes),
        .node = node_.get(),
        .loops = Loops(),
        .clients = clients_.get(),
        .links = &*links_,
        .syncs = &syncs_,
        .sampler = &api_.sampler()};
    sources.process = [this] {
      return management::ProcessFacts{
          accepting_ && node_->ready(), loops_.front().Now() - started_at_, monitor_->Latest(),
          keyring_.client_certificate_expiry(), keyring_.cluster_certificate_expiry()};
    };
    metrics_->Start([sources = std::move(sources)](const management::HttpRequest& request,
                                                   management::Respond respond) {
      respond(management::AnswerScrape(sources, request));
    });
  }

  const cli::Configuration& configuration_;
  Keyring& keyring_;
  DataKeeper data_{configuration_.data_directory};
  std::optional<ResourceMonitor> monitor_;
  std::vector<AsioLoop> loops_;
  const Instant started_at_ = loops_.front().Now();
  management::SyncTimes syncs_;
  AsioLoop api_loop_;
  management::Service api_;
  std::unique_ptr<net::Listener> listener_;
  std::vector<std::unique_ptr<management::HttpServer>> http_;
  std::unique_ptr<management::HttpServer> metrics_;
  std::unique_ptr<raft::GrpcNetwork> network_;
  std::unique_ptr<storage::RocksDisk> disk_;
  std::unique_ptr<cluster::Node> node_;
  auth::Gatekeeper gatekeeper_{configuration_.sign_on, &keyring_.signing_keys(),
                               WebClientFor(configuration_.sign_on.tokens.ca_file)};
  std::unique_ptr<session::Clients> clients_;
  FrontEnds front_ends_{configuration_, loops_, gatekeeper_, clients_};
  std::optional<links::Keepers> links_;
  std::optional<cluster::TopologyAdmin> admin_;
  std::future<absl::Status> provisioning_;
  std::atomic<bool> accepting_ = false;
};

}  // namespace

void Serve(const cli::Configuration& configuration, Keyring& keyring) {
  ExitOnStopSignal();
  // Whatever reads the log may go away.
  std::signal(SIGPIPE, SIG_IGN);
  // Tools that renew certificates send it, expecting the reload that happens anyway.
  if (!configuration.client_tls.certificate.empty() ||
      !configuration.cluster_tls.certificate.empty()) {
    std::signal(SIGHUP, SIG_IGN);
  }
  RaiseFileLimit();

  Process process(configuration, keyring);
  process.BindPorts();
  process.OpenNode();
  DeferStopSignal();
  process.Start();
  process.RunUntilStopped();
  process.Stop();
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace quorate::daemon
