#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "simulation/scenario.h"
#include "simulation/workload/frontend.h"
#include "simulation/workload/ledger.h"
#include "simulation/workload/queue_spec.h"

namespace quorate::simulation {

// What all clients share.
struct Stage {
  World& world;
  const Scenario& scenario;
  const std::vector<QueueSpec> queues;
  Ledger ledger;
  // The gateways of every process that exists.
  std::function<std::vector<Frontend*>()> frontends;
  std::function<bool(StreamId)> is_running;
  uint64_t last_number = 0;
  // The queue to which each key has been hashed.
  std::map<std::string, std::string> hashed_keys;
  // About how many messages have entered the queue that is replayed.
  uint64_t parked_so_far = 0;
};

// A connection with one channel. It uses its gateway as a real one does: only while that serves,
// and with at most one request unanswered.
class Client : public std::enable_shared_from_this<Client> {
 public:
  enum class Role : uint8_t {
    kPublisher,
    kConsumer,
    kResident,  // a consumer that stays to the end, if its node does
    kAdministrator,
    kReplier,
    kReplayer,
  };

  Client(Stage& stage, Frontend& frontend, Role role, Micros pace);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  virtual ~Client() = default;

  Role role() const { return role_; }
  std::string ToText() const;

  void Start() { ScheduleStep(); }
  void RequestClose() { close_requested_ = true; }
  virtual void OnDisconnected() { connected_ = false; }

 protected:
  using AdminResult = cluster::AdminResult;

  virtual void Step() = 0;
  virtual bool AwaitsConfirms() const { return false; }
  // The last chance to send something. The client goes once all that it sent has been applied.
  virtual void OnClosing() {}
  virtual void OnClosed() {}

  // Wraps the callback of a request, and takes no step until it has run.
  template <typename Callback>
  auto Request(std::string_view what, Callback callback) {
    awaited_ = what;
    return [this, self = shared_from_this(),
            callback = std::move(callback)](const auto&... answer) mutable {
      if (!connected_) return;
      awaited_ = {};
      callback(answer...);
    };
  }

  // Takes the next step towards having declared `spec` with all that it needs, and returns true
  // once there is none.
  bool Prepare(const QueueSpec& spec);
  void Send(GroupId shard, proto::ShardCommand command, cluster::Gateway::ReplyCallback done);
  void NoteUseOf(GroupId shard) { used_shards_.insert(shard); }
  void ExpectSuccess(std::string_view what, const AdminResult& result) const;
  bool connected() const { return connected_; }

  Stage& stage_;
  World& world_;
  Frontend& frontend_;
  cluster::Gateway& gateway_;
  const uint64_t number_;

 private:
  void ScheduleStep();
  void Close();
  void Declare(const QueueSpec& spec);

  const Role role_;
  const Micros pace_;
  std::set<GroupId> used_shards_;
  std::string_view awaited_;
  std::vector<SetupStep> setup_;
  size_t setup_done_ = 0;
  bool connected_ = true;
  bool close_requested_ = false;
};

}  // namespace quorate::simulation
