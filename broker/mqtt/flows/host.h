#pragma once

#include <memory>
#include <string>

#include "broker/mqtt/codec/writing.h"
#include "broker/session/channel.h"
#include "broker/session/framed_connection.h"
#include "broker/session/registration.h"
#include "broker/session/session.h"

namespace quorate::mqtt {

// What CONNECT and the settings have decided.
struct Agreement {
  bool is_lasting() const { return session_expiry > Duration(0); }

  Version version = Version::k311;
  bool is_bridge = false;
  std::string client_id;
  // Empty unless the registry has a will of this connection.
  std::string will_topic;
  Duration session_expiry{};
  // Its session has had another connection, or may have one later.
  bool shares_state = false;
  Duration keep_alive{};
  // The client's limits.
  uint32_t largest_packet = UINT32_MAX;
  uint16_t receive_maximum = UINT16_MAX;
  uint16_t topic_aliases = 0;
  // For each of its queues.
  uint32_t prefetch = 0;
  size_t most_retained_bytes = 0;
  // Of its claim on the session.
  int64_t rank = 0;
};

// A connection, as its parts see it. It has one channel, and handles no packet while that waits.
class Host : public session::FramedConnection {
 public:
  using Status = session::Registration::Status;
  using FramedConnection::FramedConnection;

  Agreement& agreed() { return agreed_; }
  Version version() const { return agreed_.version; }
  session::Channel& channel() const { return *channel_; }
  session::Registration& registration() const { return *registration_; }
  std::string& out() { return output_.back(); }
  void Acknowledge(Kind kind, uint16_t id, Reason reason = Reason::kSuccess) {
    AppendAcknowledgement(out(), version(), kind, id, reason);
  }

  // Closes the connection. Only the first fault matters.
  virtual void Fail(Fault fault) = 0;
  // These fail it, and return false, unless all is well.
  bool Passes(Verdict verdict);
  bool Passes(const Refusal& refusal) { return !refusal || Passes(Fault::Of(*refusal)); }
  bool Passes(Status status);
  // A consumer has been cancelled. It asks the registry whether that is for a takeover.
  void FailForLoss(std::string text);

  // Runs `step` once the channel has stopped waiting, unless the connection is closing by then.
  void Then(Task step);
  // The channel waits for these, and the connection fails unless they succeed.
  void Amend(proto::RegistryCommand::Amend amend);
  session::Session::Callback Expect();

 protected:
  Agreement agreed_;
  // Both are null until the login.
  std::unique_ptr<session::Channel> channel_;
  std::unique_ptr<session::Registration> registration_;
};

}  // namespace quorate::mqtt
