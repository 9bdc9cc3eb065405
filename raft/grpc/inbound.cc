#include "raft/grpc/inbound.h"

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/log.h"
#include "raft/grpc/framing.h"

namespace quorate::raft {
namespace {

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

}  // namespace

// A stream that a peer dialled. It owns itself. Apart from a beat, it has one operation outstanding
// at a time.
class Inbound {
 public:
  static void AwaitNext(Hub& hub) {
    hub.inbound.Add(1);
    auto* next = new Inbound(hub);
    hub.service.RequestCall(&next->context_, &next->call_, hub.queue.get(), hub.queue.get(),
                            next->Then(&Inbound::OnArrived));
  }

  void Beat() {
    if (std::exchange(is_beating_, true)) return;
    const grpc::Slice nothing;
    call_.Write(grpc::ByteBuffer(&nothing, 1), &on_beaten_);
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

  // Checks the stream anew whenever this node's demands have changed.
  absl::Status Admit() {
    const uint64_t revision = hub_.authenticator.revision();
    if (std::exchange(admitted_at_, revision) == revision) return absl::OkStatus();
    absl::Status status = hub_.authenticator.Check(PeerAuthenticator::Role::kDialler, shown_);
    status.Update(hub_.authenticator.CheckProtocols(Metadata(kProtocolsKey)));
    return status;
  }

  void OnArrived(bool ok) {
    if (!ok) return OnFinished(ok);
    AwaitNext(hub_);
    const bool is_old = context_.method() == kOldMethod;
    if (!is_old && context_.method() != kMethod) {
      return Refuse(absl::UnimplementedError("it is not a Quorate node"));
    }
    if (!Metadata(kFallbackKey).empty()) return End(absl::UnavailableError("dial again"));
    shown_.certificate = CertificateOf(context_.auth_context());
    shown_.approach = {.encrypted = !shown_.certificate.empty(), .old = is_old};
    shown_.proof = Metadata(is_old ? kOldProofKey : kProofKey);
    if (const absl::Status status = Admit(); !status.ok()) return Refuse(status);
    hub_.whereabouts.AddCaller(this, Metadata(kAddressKey), context_.peer());
    context_.AddInitialMetadata(kAddressKey, hub_.advertised_address);
    if (!is_old) {
      context_.AddInitialMetadata(
          kProofKey, hub_.authenticator.Proof(PeerAuthenticator::Role::kAnswerer, shown_.approach));
    }
    const grpc::Slice report(hub_.whereabouts.Report());
    call_.Write(grpc::ByteBuffer(&report, 1), Then(&Inbound::OnAccepted));
  }

  void OnAccepted(bool ok) {
    {
      const std::lock_guard lock(hub_.accepted_mutex);
      hub_.accepted.insert(this);
    }
    ReadNext(ok);
  }

  void ReadNext(bool ok) {
    if (!ok) return End(absl::OkStatus());
    call_.Read(&frame_, Then(&Inbound::OnFrame));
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

  void OnBeaten() {
    std::unique_lock lock(hub_.accepted_mutex);
    is_beating_ = false;
    if (!ending_) return;
    lock.unlock();
    End(*ending_);
  }

  void Refuse(const absl::Status& why) {
    if (hub_.refusal_warnings.IsDue()) {
      LogWarning("refused a cluster connection from ", context_.peer(), ": ", why.message());
    }
    End(why);
  }

  void End(const absl::Status& why) {
    std::unique_lock lock(hub_.accepted_mutex);
    hub_.accepted.erase(this);
    if (is_beating_) {
      ending_ = why;
      return;
    }
    lock.unlock();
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
  Showing shown_;
  uint64_t admitted_at_ = 0;
  Step step_ = nullptr;
  Completion completion_ = [this](bool ok) { (this->*step_)(ok); };
  bool is_beating_ = false;
  Completion on_beaten_ = [this](bool /*ok*/) { OnBeaten(); };
  // Waits for the beat, since gRPC allows one write at a time.
  std::optional<absl::Status> ending_;
};

void AcceptStreams(Hub& hub) { Inbound::AwaitNext(hub); }

void SendBeats(Hub& hub) {
  const std::lock_guard lock(hub.accepted_mutex);
  for (Inbound* stream : hub.accepted) stream->Beat();
}

}  // namespace quorate::raft
