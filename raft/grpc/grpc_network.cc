#include "raft/grpc/grpc_network.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <thread>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "base/fifo.h"
#include "base/log.h"
#include "raft/grpc/admission.h"
#include "raft/grpc/framing.h"
#include "raft/grpc/mutual_tls.h"
#include "raft/grpc/name_lookup.h"
#include "raft/grpc/whereabouts.h"

// The dialling end of a stream presents its secrets and versions as metadata. The other end either
// finishes the stream with a refusal, or accepts it with one message and then only reads. That
// message reports where it has seen other nodes. Both ends give their advertised addresses as
// metadata.

namespace quorate::raft {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr const char* kMethod = "/quorate.Cluster/Stream";
constexpr const char* kSecretKey = "quorate-secret-bin";
constexpr const char* kProtocolsKey = "quorate-protocols";
constexpr const char* kAddressKey = "quorate-address";
// A dial to this target fails at once, and is reported like any other.
constexpr const char* kNowhere = "ipv4:";

// Packets beyond this are dropped.
constexpr size_t kMaxWaitingBytes = size_t{128} << 20;
// A frame is larger only if one packet is, so the receiver can start on a long queue early.
constexpr size_t kFrameBytes = size_t{4} << 20;

constexpr Clock::duration kFirstRedialDelay = 5ms;
constexpr Clock::duration kRedialPeriod = 100ms;
// TCP repeats a SYN after 1 s and next after 3 s, so this keeps the attempts 1 s apart.
constexpr Clock::duration kDialTimeout = 2s;
constexpr Clock::duration kLookupPollPeriod = 5ms;
constexpr Clock::duration kRedialAfterUse = 2s;
constexpr Clock::duration kForgetAfter = 60s;
constexpr Clock::duration kStopGrace = 250ms;
constexpr Clock::duration kWarningPeriod = 10s;

// What the completion queue's tags point to.
using Completion = absl::AnyInvocable<void(bool ok)>;

// For a warning that every dial would repeat. Thread-safe.
class Throttle {
 public:
  bool IsDue() {
    const Clock::time_point now = Clock::now();
    Clock::time_point due = due_;
    return now >= due && due_.compare_exchange_strong(due, now + kWarningPeriod);
  }

 private:
  std::atomic<Clock::time_point> due_;
};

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

grpc::ByteBuffer ToBuffer(std::vector<SharedBytes> pieces) {
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (SharedBytes& piece : pieces) {
    auto* owner = new SharedBytes(std::move(piece));
    slices.emplace_back(
        const_cast<char*>(owner->view().data()), owner->size(),
        [](void* released) { delete static_cast<SharedBytes*>(released); }, owner);
  }
  return {slices.data(), slices.size()};
}

absl::StatusOr<std::vector<Packet>> FromBuffer(const grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return absl::InvalidArgumentError("a frame is unreadable");
  std::vector<std::string_view> pieces;
  pieces.reserve(slices.size());
  for (const grpc::Slice& slice : slices) {
    pieces.emplace_back(reinterpret_cast<const char*>(slice.begin()), slice.size());
  }
  return DecodeFrame(pieces);
}

std::string_view ValueOf(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata,
                         const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return {};
  return {found->second.data(), found->second.size()};
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const std::string& target,
                                          MutualTls* tls) {
  grpc::ChannelArguments arguments;
  // What the peer's certificate must name.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address);
  // Otherwise all channels to a peer would share one connection, and one backoff.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(
      target, tls != nullptr ? tls->ForDialling() : grpc::InsecureChannelCredentials(), arguments);
}

LinkEvent EventFor(const grpc::Status& status) {
  if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED) return LinkEvent::kWrongSecret;
  if (status.error_code() == grpc::StatusCode::FAILED_PRECONDITION) {
    return LinkEvent::kWrongProtocol;
  }
  // gRPC reports the errno only as text.
  const bool refused = status.error_message().find("Connection refused") != std::string::npos;
  return refused ? LinkEvent::kRefused : LinkEvent::kBroken;
}

// Counts the streams that still have operations in the completion queue.
class StreamCount {
 public:
  void Add(int change) {
    const std::lock_guard lock(mutex_);
    count_ += change;
    if (count_ == 0) none_.notify_all();
  }
  void AwaitNone(Clock::time_point deadline = Clock::time_point::max()) {
    std::unique_lock lock(mutex_);
    none_.wait_until(lock, deadline, [this] { return count_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable none_;
  int count_ = 0;
};

// What all the streams of one network share.
struct Hub {
  Admission admission;
  // Null for connections in the clear.
  const std::unique_ptr<MutualTls> tls;
  const std::string advertised_address;
  Whereabouts whereabouts;
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  StreamCount outbound;
  StreamCount inbound;
  std::atomic<bool> stopping = false;

  // Only the network's thread uses these.
  NetworkListener* listener = nullptr;
  Clock::time_point next_upkeep;
  Throttle refusal_warnings;
};

// The packets waiting for one address and kind of traffic, and the successive streams that carry
// them. Thread-safe; its completions run on the network's thread.
class Link {
 public:
  Link(Hub& hub, std::string address, Traffic traffic)
      : hub_(hub), address_(std::move(address)), traffic_(traffic) {}

  void Send(std::vector<Packet> packets) {
    const std::lock_guard lock(mutex_);
    for (Packet& packet : packets) {
      const size_t size = FramedSize(packet);
      if (waiting_bytes_ + size > kMaxWaitingBytes) continue;
      waiting_bytes_ += size;
      waiting_.push_back(std::move(packet));
    }
    used_at_ = Clock::now();
    if (stream_ == nullptr && used_at_ >= redial_at_) Dial();
    WriteNext();
  }

  // Returns false once the link has been unused for long and may be destroyed.
  bool Upkeep(Clock::time_point now) {
    const std::lock_guard lock(mutex_);
    const bool forgotten = now - used_at_ > kForgetAfter;
    if (stream_ != nullptr) {
      if (forgotten) stream_->unwanted = true;
      if (forgotten || IsDialHopeless(now)) stream_->context.TryCancel();
      return true;
    }
    if (now - used_at_ > kRedialAfterUse) return !forgotten;
    if (now >= redial_at_) Dial();
    if (stream_ == nullptr) {
      hub_.next_upkeep =
          std::min(hub_.next_upkeep, now < redial_at_ ? redial_at_ : now + kLookupPollPeriod);
    }
    return true;
  }

  // Ends the stream once the peer has read all that waits. The hub must be stopping.
  void Drain() {
    const std::lock_guard lock(mutex_);
    WriteNext();
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    if (stream_ != nullptr) stream_->context.TryCancel();
  }

 private:
  struct Stream {
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
    grpc::ByteBuffer acceptance;
    grpc::Status status;
    Clock::time_point dial_deadline;
    // What was known of the peer at the dial, and whether the dial went there and not by the name.
    std::optional<Whereabouts::Lead> lead;
    bool follows_lead = false;
    bool accepted = false;
    // Otherwise the address is an alias, or now belongs to another node. The stream then lasts only
    // until the dial's deadline, which is enough to learn the address behind an alias.
    bool found_peer = false;
    bool writable = false;
    bool writing = false;
    bool finished = false;
    bool unwanted = false;
  };
  using Step = std::optional<LinkEvent> (Link::*)(bool ok);

  // Runs `step` under the lock, and reports its event outside it, where the listener may send.
  Completion Completing(Step step) {
    return [this, step](bool ok) {
      std::unique_lock lock(mutex_);
      const std::optional<LinkEvent> event = (this->*step)(ok);
      lock.unlock();
      if (event && !hub_.stopping) hub_.listener->OnLinkEvent(address_, *event);
    };
  }

  bool IsDialHopeless(Clock::time_point now) const {
    if (stream_->found_peer) return false;
    if (now >= stream_->dial_deadline) return true;
    // A peer that has been away for a while is back, perhaps at another address.
    return name_failed_ && !stream_->lead && hub_.whereabouts.Find(address_);
  }

  // Nothing while the name is being looked up.
  std::optional<std::string> TargetByName() {
    if (!HasHostName(address_)) return "dns:///" + address_;
    if (!lookup_.valid()) lookup_ = LookUp(address_);
    if (lookup_.wait_for(0s) != std::future_status::ready) return std::nullopt;
    absl::StatusOr<std::string> target = lookup_.get();
    if (target.ok()) return *std::move(target);
    if (traffic_ == Traffic::kControl && name_warnings_.IsDue()) {
      LogWarning("cannot resolve ", address_, " yet: ", target.status().message());
    }
    return kNowhere;
  }

  // It may have to be called again before there is a stream.
  void Dial() {
    const std::optional<Whereabouts::Lead> lead = hub_.whereabouts.Find(address_);
    const bool follows_lead =
        lead && (name_failed_ || lead->evidence == Whereabouts::Evidence::kAnsweredThere);
    const std::optional<std::string> target = follows_lead ? lead->target : TargetByName();
    if (!target) return;
    lookup_ = {};
    hub_.outbound.Add(1);
    stream_ = std::make_unique<Stream>();
    stream_->lead = lead;
    stream_->follows_lead = follows_lead;
    // A new channel has no backoff.
    stream_->channel = NewChannel(address_, *target, hub_.tls.get());
    stream_->dial_deadline = Clock::now() + kDialTimeout;
    stream_->context.AddMetadata(kSecretKey, hub_.admission.secret_digests());
    stream_->context.AddMetadata(kProtocolsKey, hub_.admission.protocols());
    stream_->context.AddMetadata(kAddressKey, hub_.advertised_address);
    stream_->call = grpc::GenericStub(stream_->channel)
                        .PrepareCall(&stream_->context, kMethod, hub_.queue.get());
    stream_->call->StartCall(&on_started_);
  }

  void WriteNext() {
    if (stream_ == nullptr || !stream_->writable || stream_->writing) return;
    if (waiting_.empty()) {
      if (!hub_.stopping) return;
      stream_->writable = false;
      stream_->writing = true;
      stream_->call->WritesDone(&on_written_);
      return;
    }
    size_t count = 0;
    size_t bytes = 0;
    do {
      bytes += FramedSize(waiting_[count++]);
    } while (count < waiting_.size() && bytes + FramedSize(waiting_[count]) <= kFrameBytes);
    stream_->writing = true;
    stream_->call->Write(ToBuffer(EncodeFrame({waiting_.begin(), count})), &on_written_);
    waiting_.pop_front(count);
    waiting_bytes_ -= bytes;
  }

  std::optional<LinkEvent> OnStarted(bool ok) {
    if (!ok) return OnRead(false);
    stream_->call->Read(&stream_->acceptance, &on_read_);
    return std::nullopt;
  }

  std::optional<LinkEvent> OnRead(bool ok) {
    if (!ok) {
      stream_->writable = false;
      stream_->call->Finish(&stream_->status, &on_finished_);
      return std::nullopt;
    }
    if (!stream_->accepted) NoteWhoAnswered();
    // This read ends only with the stream, which is how a break is noticed at once.
    stream_->call->Read(&stream_->acceptance, &on_read_);
    if (std::exchange(stream_->accepted, true)) return std::nullopt;
    stream_->writable = true;
    WriteNext();
    return traffic_ == Traffic::kControl ? std::optional(LinkEvent::kUp) : std::nullopt;
  }

  void NoteWhoAnswered() {
    const std::string_view peer = ValueOf(stream_->context.GetServerInitialMetadata(), kAddressKey);
    stream_->found_peer = peer.empty() || peer == address_;
    if (!stream_->found_peer) LogDebug(address_, " leads to the node at ", peer);
    if (stream_->found_peer && stream_->follows_lead) {
      hub_.whereabouts.AddAnswer(this, address_, stream_->lead.value().target);
    }
    if (grpc::Slice report; stream_->acceptance.DumpToSingleSlice(&report).ok()) {
      hub_.whereabouts.AddHearsay(this,
                                  {reinterpret_cast<const char*>(report.begin()), report.size()});
    }
  }

  std::optional<LinkEvent> OnWritten(bool ok) {
    stream_->writing = false;
    if (!ok) stream_->writable = false;
    WriteNext();
    return RetireIfDone();
  }

  std::optional<LinkEvent> OnFinished(bool /*ok*/) {
    stream_->finished = true;
    return RetireIfDone();
  }

  std::optional<LinkEvent> RetireIfDone() {
    if (!stream_->finished || stream_->writing) return std::nullopt;
    const Clock::time_point now = Clock::now();
    std::optional<LinkEvent> event;
    if (!stream_->unwanted) {
      // Behind NAT a lead may point to some other machine, whose refusal says nothing of the peer.
      event = stream_->accepted || stream_->follows_lead ? LinkEvent::kBroken
                                                         : EventFor(stream_->status);
      LogEnd(stream_->status.error_message());
      // Even with nothing to send, the next dial tells whether the peer's process is gone.
      if (stream_->found_peer) used_at_ = now;
    }
    name_failed_ = !stream_->found_peer && !stream_->follows_lead;
    if (stream_->accepted) hub_.whereabouts.Remove(this);
    redial_delay_ =
        stream_->accepted ? kFirstRedialDelay : std::min(2 * redial_delay_, kRedialPeriod);
    redial_at_ = now + redial_delay_;
    hub_.next_upkeep = std::min(hub_.next_upkeep, redial_at_);
    waiting_.clear();
    waiting_bytes_ = 0;
    stream_.reset();
    hub_.outbound.Add(-1);
    return event;
  }

  void LogEnd(const std::string& why) {
    const bool is_about_tls = absl::StrContains(why, "Ssl handshake failed") ||
                              absl::StrContains(why, "is not in peer certificate");
    if (is_about_tls && traffic_ == Traffic::kControl && tls_warnings_.IsDue()) {
      LogWarning("no TLS connection to the node at ", address_, ": ", why);
    } else {
      LogDebug("the stream to ", address_, " ended: ", why);
    }
  }

  Hub& hub_;
  const std::string address_;
  const Traffic traffic_;
  Completion on_started_ = Completing(&Link::OnStarted);
  Completion on_read_ = Completing(&Link::OnRead);
  Completion on_written_ = Completing(&Link::OnWritten);
  Completion on_finished_ = Completing(&Link::OnFinished);

  std::mutex mutex_;
  std::unique_ptr<Stream> stream_;
  Fifo<Packet> waiting_;
  size_t waiting_bytes_ = 0;
  Clock::time_point used_at_ = Clock::now();
  Clock::time_point redial_at_;
  Clock::duration redial_delay_ = kFirstRedialDelay;
  // Of the last dial. So the name and a lead take turns until one of them works.
  bool name_failed_ = false;
  std::future<absl::StatusOr<std::string>> lookup_;
  Throttle name_warnings_;
  Throttle tls_warnings_;
};

// A stream that a peer dialled. It has one operation outstanding at a time, and owns itself.
class Inbound {
 public:
  static void AwaitNext(Hub& hub) {
    hub.inbound.Add(1);
    auto* next = new Inbound(hub);
    hub.service.RequestCall(&next->context_, &next->call_, hub.queue.get(), hub.queue.get(),
                            next->Then(&Inbound::OnArrived));
  }

 private:
  using Step = void (Inbound::*)(bool ok);

  explicit Inbound(Hub& hub) : hub_(hub) {}

  Completion* Then(Step step) {
    step_ = step;
    return &completion_;
  }

  std::string_view Metadata(const char* key) const {
    return ValueOf(context_.client_metadata(), key);
  }

  // Checks the stream anew whenever this node's secrets have changed.
  absl::Status Admit() {
    const uint64_t revision = hub_.admission.revision();
    if (std::exchange(admitted_at_, revision) == revision) return absl::OkStatus();
    if (context_.method() != kMethod) return absl::UnimplementedError("it is not a Quorate node");
    return hub_.admission.Check(Metadata(kSecretKey), Metadata(kProtocolsKey));
  }

  void OnArrived(bool ok) {
    if (!ok) return OnFinished(ok);
    AwaitNext(hub_);
    if (const absl::Status status = Admit(); !status.ok()) return Refuse(status);
    hub_.whereabouts.AddCaller(this, Metadata(kAddressKey), context_.peer());
    context_.AddInitialMetadata(kAddressKey, hub_.advertised_address);
    const grpc::Slice report(hub_.whereabouts.Report());
    call_.Write(grpc::ByteBuffer(&report, 1), Then(&Inbound::ReadNext));
  }

  void ReadNext(bool ok) {
    if (ok) {
      call_.Read(&frame_, Then(&Inbound::OnFrame));
    } else {
      call_.Finish(grpc::Status::OK, Then(&Inbound::OnFinished));
    }
  }

  void OnFrame(bool ok) {
    if (ok) {
      // No warning: in a rotation, the peer dials again with the secret that it has now.
      if (const absl::Status status = Admit(); !status.ok()) return End(status);
      absl::StatusOr<std::vector<Packet>> packets = FromBuffer(frame_);
      frame_.Clear();
      if (!packets.ok()) return Refuse(packets.status());
      if (!hub_.stopping) hub_.listener->OnPackets(*std::move(packets));
    }
    ReadNext(ok);
  }

  void Refuse(const absl::Status& why) {
    if (hub_.refusal_warnings.IsDue()) {
      LogWarning("refused a cluster connection from ", context_.peer(), ": ", why.message());
    }
    End(why);
  }

  void End(const absl::Status& why) {
    // The two libraries number their codes alike.
    call_.Finish({static_cast<grpc::StatusCode>(why.code()), std::string(why.message())},
                 Then(&Inbound::OnFinished));
  }

  void OnFinished(bool /*ok*/) {
    Hub& hub = hub_;
    hub.whereabouts.Remove(this);
    delete this;
    hub.inbound.Add(-1);
  }

  Hub& hub_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter call_{&context_};
  grpc::ByteBuffer frame_;
  uint64_t admitted_at_ = 0;
  Step step_ = nullptr;
  Completion completion_ = [this](bool ok) { (this->*step_)(ok); };
};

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
    Inbound::AwaitNext(hub_);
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
