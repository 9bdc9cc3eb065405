#include "raft/grpc/link.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "base/log.h"
#include "raft/grpc/addresses.h"
#include "raft/grpc/framing.h"

namespace quorate::raft {
namespace {

using namespace std::chrono_literals;

// A dial to this target fails at once, and is reported like any other.
constexpr const char* kNowhere = "ipv4:";
// A frame is larger only if one packet is, so the receiver can start on a long queue early.
constexpr size_t kFrameBytes = size_t{4} << 20;

constexpr Clock::duration kFirstRedialDelay = 5ms;
// TCP repeats a SYN after 1 s and next after 3 s, so this keeps the attempts 1 s apart.
constexpr Clock::duration kDialTimeout = 2s;
constexpr Clock::duration kSilenceLimit = 5 * kBeatPeriod;
constexpr Clock::duration kLookupPollPeriod = 5ms;
constexpr Clock::duration kRedialAfterUse = 2s;
constexpr Clock::duration kForgetAfter = 60s;

void ReleaseSlice(void* owner) { delete static_cast<SharedBytes*>(owner); }

grpc::ByteBuffer ToBuffer(std::vector<SharedBytes> pieces) {
  std::vector<grpc::Slice> slices;
  slices.reserve(pieces.size());
  for (SharedBytes& piece : pieces) {
    auto* owner = new SharedBytes(std::move(piece));
    slices.emplace_back(const_cast<char*>(owner->view().data()), owner->size(), ReleaseSlice,
                        owner);
  }
  return {slices.data(), slices.size()};
}

grpc::ChannelArguments ArgumentsFor(const std::string& address, Approach approach) {
  grpc::ChannelArguments arguments;
  // What the peer's certificate must name.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address);
  // Otherwise all channels to a peer would share one connection, and one backoff.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // Old releases send no beats.
  if (approach.old) {
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 1000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  return arguments;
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

}  // namespace

struct Link::Route {
  std::string target;
  // What was known of the peer at the dial, and whether the dial went there and not by the name.
  std::optional<Whereabouts::Lead> lead;
  bool follows_lead = false;
};

struct Link::Stream {
  Route route;
  // Which of the approaches to the target this is.
  size_t attempt = 0;
  Showing shown;
  uint64_t admitted_at = 0;
  std::shared_ptr<grpc::Channel> channel;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
  grpc::ByteBuffer acceptance;
  grpc::Status status;
  Clock::time_point dial_deadline;
  // Since the last beat, as counted up to `checked_at`.
  Clock::duration silence{};
  Clock::time_point checked_at;
  // The peer's proof did not hold, so nothing more may be written.
  bool distrusted = false;
  bool accepted = false;
  // Otherwise the address is an alias, or now belongs to another node. The stream then lasts only
  // until the dial's deadline, which is enough to learn the address behind an alias.
  bool found_peer = false;
  bool writable = false;
  bool writing = false;
  bool finished = false;
  bool unwanted = false;
};

Link::Link(Hub& hub, std::string address, Traffic traffic)
    : hub_(hub),
      address_(std::move(address)),
      traffic_(traffic),
      redial_delay_(kFirstRedialDelay) {}

Link::~Link() = default;

void Link::Send(std::vector<Packet> packets) {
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

bool Link::Upkeep(Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const bool forgotten = now - used_at_ > kForgetAfter;
  if (stream_ != nullptr) {
    if (forgotten) stream_->unwanted = true;
    if (forgotten || IsDialHopeless(now) || HasFallenSilent(now)) stream_->context.TryCancel();
    return true;
  }
  if (now - used_at_ > kRedialAfterUse) return !forgotten;
  if (now >= redial_at_) Dial();
  if (stream_ == nullptr) {
    hub_.upkeep.BringForward(now < redial_at_ ? redial_at_ : now + kLookupPollPeriod);
  }
  return true;
}

void Link::Drain() {
  const std::lock_guard lock(mutex_);
  WriteNext();
}

void Link::Cancel() {
  const std::lock_guard lock(mutex_);
  if (stream_ != nullptr) stream_->context.TryCancel();
}

Completion Link::Completing(Step step) {
  return [this, step](bool ok) {
    std::unique_lock lock(mutex_);
    const std::optional<LinkEvent> event = (this->*step)(ok);
    if (!event || hub_.stopping) return;
    // Another thread may destroy a link that has no stream.
    NetworkListener& listener = *hub_.listener;
    const std::string address = address_;
    lock.unlock();
    listener.OnLinkEvent(address, *event);
  };
}

bool Link::IsDialHopeless(Clock::time_point now) const {
  if (stream_->found_peer) return false;
  if (now >= stream_->dial_deadline) return true;
  // A peer that has been away for a while is back, perhaps at another address.
  return name_failed_ && !stream_->route.lead && hub_.whereabouts.Find(address_);
}

bool Link::HasFallenSilent(Clock::time_point now) {
  if (!stream_->accepted || stream_->shown.approach.old) return false;
  // A process that was starved blames nobody.
  stream_->silence += std::min(now - std::exchange(stream_->checked_at, now), kBeatPeriod);
  return stream_->silence > kSilenceLimit;
}

std::optional<std::string> Link::TargetByName() {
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

void Link::Dial() {
  const std::optional<Whereabouts::Lead> lead = hub_.whereabouts.Find(address_);
  const bool follows_lead =
      lead && (name_failed_ || lead->evidence == Whereabouts::Evidence::kAnsweredThere);
  const std::optional<std::string> target = follows_lead ? lead->target : TargetByName();
  if (!target) return;
  lookup_ = {};
  hub_.outbound.Add(1);
  Open({*target, lead, follows_lead}, hub_.authenticator.ApproachesTo(*target).front(), 0);
}

void Link::Open(Route route, Approach approach, size_t attempt) {
  const PeerAuthenticator& authenticator = hub_.authenticator;
  stream_ = std::make_unique<Stream>();
  stream_->route = std::move(route);
  stream_->attempt = attempt;
  stream_->shown.approach = approach;
  // A new channel has no backoff.
  stream_->channel = grpc::CreateCustomChannel(
      stream_->route.target, authenticator.ForDialling(approach), ArgumentsFor(address_, approach));
  stream_->dial_deadline = Clock::now() + kDialTimeout;
  grpc::ClientContext& context = stream_->context;
  context.AddMetadata(approach.old ? kOldProofKey : kProofKey,
                      authenticator.Proof(PeerAuthenticator::Role::kDialler, approach));
  if (approach.old) context.AddMetadata(kFallbackKey, "1");
  context.AddMetadata(kProtocolsKey, authenticator.protocols());
  context.AddMetadata(kAddressKey, hub_.advertised_address);
  stream_->call = grpc::GenericStub(stream_->channel)
                      .PrepareCall(&context, approach.old ? kOldMethod : kMethod, hub_.queue.get());
  stream_->call->StartCall(&on_started_);
}

bool Link::TryNextApproach() {
  if (stream_->accepted || hub_.stopping || stream_->route.target == kNowhere ||
      stream_->status.error_code() == grpc::StatusCode::CANCELLED ||
      EventFor(stream_->status) != LinkEvent::kBroken) {
    return false;
  }
  const std::vector<Approach> approaches = hub_.authenticator.ApproachesTo(stream_->route.target);
  const size_t next = stream_->attempt + 1;
  if (next >= approaches.size()) return false;
  Open(stream_->route, approaches[next], next);
  return true;
}

bool Link::Admit() {
  const uint64_t revision = hub_.authenticator.revision();
  if (std::exchange(stream_->admitted_at, revision) != revision &&
      !hub_.authenticator.Check(PeerAuthenticator::Role::kAnswerer, stream_->shown).ok()) {
    stream_->distrusted = true;
    stream_->context.TryCancel();
  }
  return !stream_->distrusted;
}

void Link::WriteNext() {
  if (stream_ == nullptr || !stream_->writable || stream_->writing || !Admit()) return;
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

std::optional<LinkEvent> Link::OnStarted(bool ok) {
  if (!ok) return OnRead(false);
  stream_->call->Read(&stream_->acceptance, &on_read_);
  return std::nullopt;
}

std::optional<LinkEvent> Link::OnRead(bool ok) {
  if (!ok) {
    stream_->writable = false;
    stream_->call->Finish(&stream_->status, &on_finished_);
    return std::nullopt;
  }
  stream_->silence = {};
  stream_->checked_at = Clock::now();
  if (!stream_->accepted) {
    stream_->shown.certificate = CertificateOf(stream_->context.auth_context());
    stream_->shown.proof = ValueOf(stream_->context.GetServerInitialMetadata(), kProofKey);
    if (!Admit()) return OnRead(false);
    NoteWhoAnswered();
  }
  // A read is always outstanding, which is how a break is noticed at once.
  stream_->call->Read(&stream_->acceptance, &on_read_);
  if (std::exchange(stream_->accepted, true)) return std::nullopt;
  stream_->writable = true;
  WriteNext();
  return traffic_ == Traffic::kControl ? std::optional(LinkEvent::kUp) : std::nullopt;
}

void Link::NoteWhoAnswered() {
  const std::string_view peer = ValueOf(stream_->context.GetServerInitialMetadata(), kAddressKey);
  stream_->found_peer = peer.empty() || peer == address_;
  if (!stream_->found_peer) LogDebug(address_, " leads to the node at ", peer);
  if (stream_->found_peer && stream_->route.follows_lead) {
    hub_.whereabouts.AddAnswer(this, address_, stream_->route.target);
  }
  // There are many data streams, and each would store the same report.
  if (traffic_ == Traffic::kData) return;
  if (grpc::Slice report; stream_->acceptance.DumpToSingleSlice(&report).ok()) {
    hub_.whereabouts.AddHearsay(this,
                                {reinterpret_cast<const char*>(report.begin()), report.size()});
  }
}

std::optional<LinkEvent> Link::OnWritten(bool ok) {
  stream_->writing = false;
  if (!ok) stream_->writable = false;
  WriteNext();
  return RetireIfDone();
}

std::optional<LinkEvent> Link::OnFinished(bool /*ok*/) {
  stream_->finished = true;
  return RetireIfDone();
}

std::optional<LinkEvent> Link::RetireIfDone() {
  if (!stream_->finished || stream_->writing || TryNextApproach()) return std::nullopt;
  const Clock::time_point now = Clock::now();
  std::optional<LinkEvent> event;
  if (!stream_->unwanted) {
    // Behind NAT a lead may point to some other machine, whose refusal says nothing of the peer.
    event = stream_->accepted || stream_->route.follows_lead ? LinkEvent::kBroken
                                                             : EventFor(stream_->status);
    LogEnd();
    // Even with nothing to send, the next dial tells whether the peer's process is gone.
    if (stream_->found_peer) used_at_ = now;
  }
  name_failed_ = !stream_->found_peer && !stream_->route.follows_lead;
  if (stream_->accepted) hub_.whereabouts.Remove(this);
  redial_delay_ =
      stream_->accepted ? kFirstRedialDelay : std::min(2 * redial_delay_, kRedialPeriod);
  redial_at_ = now + redial_delay_;
  hub_.upkeep.BringForward(redial_at_);
  waiting_.clear();
  waiting_bytes_ = 0;
  stream_.reset();
  hub_.outbound.Add(-1);
  return event;
}

void Link::LogEnd() {
  const std::string why = stream_->status.error_message();
  const bool is_impostor = stream_->distrusted && !stream_->accepted;
  const bool is_about_tls = absl::StrContains(why, "Ssl handshake failed") ||
                            absl::StrContains(why, "Tls handshake failed") ||
                            absl::StrContains(why, "is not in peer certificate");
  const bool is_older = stream_->status.error_code() == grpc::StatusCode::UNIMPLEMENTED;
  if (!(is_impostor || is_about_tls || is_older) || traffic_ != Traffic::kControl ||
      !tls_warnings_.IsDue()) {
    LogDebug("the stream to ", address_, " ended: ", why);
  } else if (is_impostor) {
    LogWarning("whatever answers at ", address_, " cannot prove that it has the cluster secret");
  } else if (hub_.authenticator.has_certificate_files() && !is_older) {
    LogWarning("no TLS connection to the node at ", address_, ": ", why);
  } else {
    LogWarning("no TLS connection to the node at ", address_,
               ". If all members run an older release, a new node needs --cluster-encryption "
               "upgrading to join them: ",
               why);
  }
}

}  // namespace quorate::raft
