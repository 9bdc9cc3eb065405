#include "raft/grpc/peer_authenticator.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "raft/grpc/addresses.h"

namespace quorate::raft {

PeerAuthenticator::PeerAuthenticator(const GrpcNetworkOptions& options, bool is_local)
    : oldest_protocol_(options.oldest_protocol),
      newest_protocol_(options.newest_protocol),
      encryption_(options.encryption),
      is_local_(is_local),
      files_(options.tls ? std::make_unique<MutualTls>(*options.tls) : nullptr),
      keys_(options.secrets) {}

void PeerAuthenticator::SetCertificates(PeerCertificates certificates) {
  CHECK(files_ != nullptr);
  files_->Replace(std::move(certificates));
}

void PeerAuthenticator::Expect(OldPeers old_peers) {
  const OldPeers before = old_peers_.exchange(old_peers);
  ++expectations_;
  if (old_peers == OldPeers::kPossible) {
    LogInfo("accepting peers of an older release until every member has been upgraded");
  } else if (before == OldPeers::kPossible) {
    LogInfo("every member has been upgraded: peers of an older release are refused from now on");
  }
}

std::shared_ptr<grpc::ChannelCredentials> PeerAuthenticator::ForDialling(Approach approach) const {
  if (!approach.encrypted) return grpc::InsecureChannelCredentials();
  return files_ != nullptr ? files_->ForDialling() : own_.ForDialling();
}

std::shared_ptr<grpc::ServerCredentials> PeerAuthenticator::ForListening() const {
  return files_ != nullptr ? files_->ForListening() : own_.ForListening();
}

bool PeerAuthenticator::TrustsNetwork() const {
  return is_local_ || encryption_ == Encryption::kOff;
}

// A node without a cluster cannot tell an old peer from someone who once saw the digest, or who
// only wants to see it. So it waits for a member that has proved itself to name the version.
bool PeerAuthenticator::AllowsOldPeers(bool path_is_trusted) const {
  const OldPeers old_peers = old_peers_;
  if (old_peers != OldPeers::kUnknown) return old_peers == OldPeers::kPossible;
  return path_is_trusted || encryption_ == Encryption::kUpgrading;
}

std::vector<Approach> PeerAuthenticator::ApproachesTo(std::string_view target) const {
  const bool has_files = files_ != nullptr;
  const bool may_be_clear =
      !has_files && (encryption_ == Encryption::kOff || (is_local_ && IsLoopback(target)));
  std::vector<Approach> approaches;
  if (may_be_clear) approaches.push_back({.encrypted = false});
  approaches.push_back({.encrypted = true});
  if (AllowsOldPeers(may_be_clear)) {
    approaches.push_back({.encrypted = has_files, .old = true});
  }
  return approaches;
}

bool PeerAuthenticator::AcceptsClearText() const {
  return files_ == nullptr && (TrustsNetwork() || AllowsOldPeers(/*path_is_trusted=*/false));
}

// Certificates from files are left out, since an authority vouches for them and they may be
// replaced at any moment.
std::string PeerAuthenticator::Claim(Role role, Approach approach,
                                     std::string_view certificate) const {
  const char* who = role == Role::kDialler ? "dialler" : "answerer";
  if (!approach.encrypted) return Text(who, " in the clear");
  if (files_ != nullptr) return Text(who, " with an issued certificate");
  return Text(who, " with the key of\n", certificate);
}

std::string PeerAuthenticator::Proof(Role own, Approach approach) const {
  return approach.old ? keys_.OldDigests() : keys_.Sign(Claim(own, approach, own_.certificate()));
}

absl::Status PeerAuthenticator::Check(Role other, const Showing& shown) const {
  const Approach approach = shown.approach;
  bool has_secret = false;
  if (approach.old) {
    const bool has_files = files_ != nullptr;
    if (approach.encrypted != has_files || !AllowsOldPeers(!has_files && TrustsNetwork())) {
      return absl::FailedPreconditionError("it runs an older release than this cluster");
    }
    has_secret = other == Role::kAnswerer || keys_.VerifyOld(shown.proof);
  } else {
    if (!approach.encrypted && !TrustsNetwork()) return absl::UnavailableError("it must use TLS");
    has_secret = keys_.Verify(Claim(other, approach, shown.certificate), shown.proof);
  }
  return has_secret ? absl::OkStatus()
                    : absl::UnauthenticatedError("it has another cluster secret");
}

std::string PeerAuthenticator::protocols() const {
  return Text(oldest_protocol_, "-", newest_protocol_);
}

absl::Status PeerAuthenticator::CheckProtocols(std::string_view protocols) const {
  const std::pair<absl::string_view, absl::string_view> range =
      absl::StrSplit(ToAbsl(protocols), '-');
  uint32_t oldest = 0;
  uint32_t newest = 0;
  if (!absl::SimpleAtoi(range.first, &oldest) || !absl::SimpleAtoi(range.second, &newest)) {
    return absl::FailedPreconditionError("it names no protocol version");
  }
  if (oldest > newest_protocol_ || newest < oldest_protocol_) {
    return absl::FailedPreconditionError(Text("it speaks protocol versions ", oldest, "-", newest,
                                              ", and this node ", this->protocols()));
  }
  return absl::OkStatus();
}

}  // namespace quorate::raft
