#pragma once

#include <grpc/grpc_security_constants.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/auth_context.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "raft/grpc/addresses.h"
#include "raft/grpc/peer_authenticator.h"
#include "raft/network.h"

// The dialling end of a stream presents its proof and versions as metadata. The other end either
// finishes the stream with a refusal, or accepts it with its own proof and one message, which
// reports where it has seen other nodes. From then on it reads, and sends only empty messages as
// beats. Both ends give their advertised addresses as metadata.

namespace quorate::raft {

using Clock = std::chrono::steady_clock;

inline constexpr const char* kMethod = "/quorate.Cluster/ProvenStream";
inline constexpr const char* kProofKey = "quorate-proof-bin";
inline constexpr const char* kOldMethod = "/quorate.Cluster/Stream";
inline constexpr const char* kOldProofKey = "quorate-secret-bin";
// Marks a dialler that uses the old method only because the other has failed.
inline constexpr const char* kFallbackKey = "quorate-fallback";
inline constexpr const char* kProtocolsKey = "quorate-protocols";
inline constexpr const char* kAddressKey = "quorate-address";

// Packets beyond this are dropped.
inline constexpr size_t kMaxWaitingBytes = size_t{128} << 20;
inline constexpr Clock::duration kRedialPeriod = std::chrono::milliseconds(100);
// A ping would wait behind the data on a slow link. Beats travel the other way, where none does.
inline constexpr Clock::duration kBeatPeriod = std::chrono::milliseconds(500);
inline constexpr Clock::duration kWarningPeriod = std::chrono::seconds(10);

// What the completion queue's tags point to.
using Completion = absl::AnyInvocable<void(bool ok)>;

// When a recurring job is next due, for whichever thread comes first.
class Appointment {
 public:
  Clock::time_point time() const { return time_; }
  bool TakeIfDue(Clock::time_point now, Clock::duration period) {
    Clock::time_point due = time_;
    return now >= due && time_.compare_exchange_strong(due, now + period);
  }
  void BringForward(Clock::time_point time) {
    Clock::time_point due = time_;
    while (time < due && !time_.compare_exchange_weak(due, time)) {
    }
  }

 private:
  std::atomic<Clock::time_point> time_;
};

// For a warning that every dial would repeat. Thread-safe.
class Throttle {
 public:
  bool IsDue() { return next_.TakeIfDue(Clock::now(), kWarningPeriod); }

 private:
  Appointment next_;
};

inline std::string_view ValueOf(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata,
                                const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return {};
  return {found->second.data(), found->second.size()};
}

// Of the other end, in PEM. Empty in the clear.
inline std::string CertificateOf(const std::shared_ptr<const grpc::AuthContext>& peer) {
  if (peer == nullptr) return "";
  const std::vector<grpc::string_ref> found =
      peer->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return found.empty() ? "" : std::string(found.front().data(), found.front().size());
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

class Inbound;

// What all the streams of one network share.
struct Hub {
  PeerAuthenticator authenticator;
  const std::string advertised_address;
  Whereabouts whereabouts;
  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  StreamCount outbound;
  StreamCount inbound;
  std::atomic<bool> stopping = false;
  NetworkListener* listener = nullptr;
  Appointment upkeep;
  Throttle refusal_warnings;

  // It also guards the beats of those streams.
  std::mutex accepted_mutex;
  std::set<Inbound*> accepted;
};

}  // namespace quorate::raft
