#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/lifetime.h"
#include "broker/session/channel.h"
#include "broker/session/connection.h"
#include "simulation/scenario.h"
#include "simulation/workload/audit.h"
#include "simulation/workload/client_host.h"
#include "simulation/workload/queue_spec.h"
#include "simulation/world/world.h"

namespace quorate::simulation {

// What all clients share.
struct Stage {
  World& world;
  const Scenario& scenario;
  const std::vector<QueueSpec> queues;
  Audit audit;
  // One for each loop of every process that exists.
  std::function<std::vector<ClientHost*>()> client_hosts;
  std::function<bool(SenderId)> is_running;
  // At which the machine's crash would be awkward.
  std::function<void(Machine&)> on_delicate_moment;
  uint64_t last_number = 0;
  // The queue to which each key has been hashed.
  std::map<std::string, std::string> hashed_keys;
  // About how many messages have entered the queue that is replayed.
  uint64_t parked_so_far = 0;

  // How far the CrowdingClients have got.
  struct Crowd {
    int phase = 0;
    size_t made = 0;
    bool is_over = false;
  };
  Crowd crowd;
};

// An application and its connection in one, with one channel. It drives the real session layer as a
// front end does, with steps of its own in place of frames.
class Client : public session::Connection, protected session::Channel::Observer {
 public:
  enum class Role : uint8_t {
    kPublisher,
    kConsumer,
    kResident,  // a consumer that stays to the end, if its node does
    kFlooder,   // a publisher that keeps the workers busy
    kWorker,
    kAdministrator,
    kReplier,
    kReplayer,
    kCrowder,
  };

  Client(Stage& stage, ClientHost& host, Role role, Micros pace);

  Role role() const { return role_; }
  std::string ToText() const;

  void Start();
  void RequestClose() { close_requested_ = true; }
  // Its process or its node's incarnation has ended. It does and believes nothing further.
  void Disconnect() { connected_ = false; }

 protected:
  using AdminResult = catalog::AdminResult;

  // Only while its session may be asked something.
  virtual void Step() = 0;
  // Soon after RequestTurn(), unless it has begun to close.
  virtual void OnTurn() {}
  virtual bool AwaitsConfirms() const { return false; }
  // The last chance to send something. The client goes once all that it sent has been applied.
  virtual void OnClosing() {}
  virtual void OnClosed() {}
  // Whether it can explain the failure of its channel. It then closes.
  virtual bool Expects(const Error& /*error*/) { return false; }

  session::Channel& channel() { return *channel_; }
  const catalog::Topology& topology() const { return clients().topology(); }
  bool connected() const { return connected_; }

  // Wraps a callback that the channel runs by itself, and so already waits for.
  template <typename Callback>
  auto Then(std::string_view what, Callback callback) {
    awaited_ = what;
    return [this, callback = std::move(callback)](const auto&... answer) mutable {
      if (connected_) callback(answer...);
    };
  }
  // Wraps one for the session, and takes no step until it has run.
  template <typename Callback>
  auto Request(std::string_view what, Callback callback) {
    return channel().Await(Then(what, std::move(callback)));
  }

  // Takes the next step towards having declared `spec` with all that it needs, and returns true
  // once there is none.
  bool Prepare(const QueueSpec& spec);
  // Fails the seed if the broker refuses it.
  void Route(session::Publication& publication);
  void ExpectSuccess(std::string_view what, const AdminResult& result) const;

  // One more, beside those that it takes at its own pace.
  void StepAfter(Duration wait);
  // Whether its session is acting on its notes, and not on an event from the cluster.
  bool is_in_turn() const { return is_in_turn_; }

  // Its socket takes these bytes at its next step.
  void AddOutput(size_t bytes) { output_.unwritten += bytes; }

  Stage& stage_;
  World& world_;
  ClientHost& host_;
  // Unlike number(), no client of another loop has it.
  const uint64_t serial_;

 private:
  enum class State : uint8_t { kConnecting, kOpen, kReleasing, kDeletingQueues, kFinished };

  Next TakeTurn() final;
  void Abort(std::string_view reason) final;
  void Tick() final { TickSession(/*is_heard=*/true, /*bytes_received=*/0); }
  void Shutdown() final { RequestClose(); }
  void Expel(std::string_view reason) final;
  session::OutputSize output_size() const final { return output_; }
  void DescribeProtocol(proto::ConnectionReport& /*report*/) const final {}
  void OnWoken() final { RequestTurn(); }
  void OnFailed(const Error& error, bool prompted) final;

  void ScheduleStep();
  void TryStep();
  void Finish();
  void Declare(const QueueSpec& spec);

  const Role role_;
  const Micros pace_;
  State state_ = State::kConnecting;
  std::optional<session::Channel> channel_;
  session::OutputSize output_;
  std::string_view awaited_;
  std::vector<SetupStep> setup_;
  size_t setup_done_ = 0;
  bool connected_ = true;
  bool close_requested_ = false;
  bool is_in_turn_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::simulation
