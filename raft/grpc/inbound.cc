#include "raft/grpc/inbound.h"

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

}  // namespace

void AcceptStreams(Hub& hub) { Inbound::AwaitNext(hub); }

}  // namespace quorate::raft
