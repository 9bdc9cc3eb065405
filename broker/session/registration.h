#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "absl/functional/any_invocable.h"
#include "base/error.h"
#include "base/ids.h"
#include "base/lifetime.h"
#include "broker/session/limits.h"
#include "proto/registry.pb.h"

namespace quorate::session {

class Session;

// A connection's hold on its client's entry in the registry of its virtual host: see
// proto/registry.proto. Its commands are applied in order. No callback runs once it has gone.
class Registration {
 public:
  enum class Status : uint8_t {
    kDone,
    // Another connection has taken the session over.
    kDisplaced,
    // Another connection has the session. Only a patient claim is told so.
    kInUse,
    // The registry has reached a limit.
    kFull,
    // The registry has gone, or could not be made.
    kFailed,
  };
  using Callback = absl::AnyInvocable<void(Status, const proto::RegistryReply&)>;

  // `on_lost` runs if it loses its hold unasked. The reply to an empty amendment then tells why.
  Registration(Session& session, Task on_lost);
  // Tells the cluster nothing: see Leave().
  ~Registration();

  // How much the sessions of a virtual host may take, and by default its retained messages.
  static size_t MostBytes(const Options& options) {
    return std::max(options.memory_limit / 32, kMebibyte);
  }

  // Call it once, and before the rest. The session's last connection gets a moment to finish, since
  // a client that has said goodbye may be back before that has been read.
  void Claim(proto::RegistryCommand::Claim claim, Callback done);
  bool is_held() const { return is_held_; }
  // `done` may be null.
  void Amend(proto::RegistryCommand::Amend amend, Callback done);
  void Admit(proto::RegistryCommand::Admit admit, Callback done);
  void Search(proto::RegistryCommand::Search search, Callback done);
  // `done` runs once all that the connection has sent to that queue has been applied.
  void AwaitQueue(QueueRef queue, Task done);
  // The session's time away begins, and its will becomes due. Call it once Claim() has answered.
  void Leave(Task done);

 private:
  class Receiver;

  void TryClaim(proto::RegistryCommand::Claim claim, Duration pause, Callback done);
  void Send(proto::RegistryCommand request, Callback done);

  Session& session_;
  Task on_lost_;
  const std::unique_ptr<Receiver> receiver_;
  QueueRef registry_;
  ConsumerId id_;
  bool is_held_ = false;
  Share unapplied_;
  Lifetime lifetime_;
};

}  // namespace quorate::session
