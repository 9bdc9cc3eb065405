#include "simulation/workload/client.h"

#include <utility>

#include "broker/queue/shard_types.h"
#include "simulation/machine.h"

namespace quorate::simulation {

Client::Client(Stage& stage, Frontend& frontend, Role role, Micros pace)
    : stage_(stage),
      world_(stage.world),
      frontend_(frontend),
      gateway_(frontend.gateway()),
      number_(++stage.last_number),
      role_(role),
      pace_(pace) {}

std::string Client::ToText() const {
  return Text("client ", number_, " on ", frontend_.machine().name(),
              awaited_.empty() ? "" : " awaits ", awaited_,
              AwaitsConfirms() ? " awaits a confirm" : "",
              gateway_.serving() ? "" : ", which does not serve");
}

void Client::ScheduleStep() {
  const Micros wait = world_.OneIn(3) ? world_.Between(0ms, 2ms) : world_.Between(0us, 3 * pace_);
  gateway_.loop().PostAfter(std::chrono::floor<Duration>(wait), [this, self = shared_from_this()] {
    if (!connected_) return;
    ScheduleStep();
    if (!awaited_.empty() || !gateway_.serving()) return;
    if (!close_requested_) {
      Step();
    } else if (!AwaitsConfirms()) {
      OnClosing();
      Close();
    }
  });
}

void Client::Close() {
  if (!used_shards_.empty()) {
    proto::ShardCommand barrier;
    barrier.mutable_barrier();
    gateway_.Call(used_shards_.extract(used_shards_.begin()).value(), std::move(barrier),
                  Request("a barrier", [this](const proto::ShardReply& /*reply*/) { Close(); }));
    return;
  }
  frontend_.admin().ReleaseConnection(number_, Request("its release", [this] {
                                        OnClosed();
                                        connected_ = false;
                                        frontend_.Remove(*this);
                                      }));
}

bool Client::Prepare(const QueueSpec& spec) {
  if (spec.needs_safe_moves() && gateway_.version() < queue::kSafeMovesVersion) {
    RequestClose();
    return false;
  }
  if (setup_.empty()) setup_ = SetupOf(spec);
  if (setup_done_ == setup_.size()) return true;
  const SetupStep& step = setup_[setup_done_++];
  if (const auto* queue = std::get_if<const QueueSpec*>(&step)) {
    Declare(**queue);
    return false;
  }
  auto done = Request("an exchange or a binding", [this, &spec](const AdminResult& result) {
    if (spec.lasting) ExpectSuccess("set up its queue", result);
  });
  if (const auto* exchange = std::get_if<proto::ExchangeDefinition>(&step)) {
    frontend_.admin().DeclareExchange(*exchange, /*passive=*/false, std::move(done));
  } else {
    frontend_.admin().Bind(std::get<proto::BindingDefinition>(step), number_, std::move(done));
  }
  return false;
}

void Client::Declare(const QueueSpec& spec) {
  frontend_.admin().DeclareQueue(
      spec.declaration, number_, Request("a queue", [this, &spec](const AdminResult& result) {
        LogDebug("client ", number_, " declared ", spec.name());
        const bool is_locked =
            result.error && result.error->code == amqp::ReplyCode::kResourceLocked;
        if (!(is_locked && spec.declaration.exclusive)) ExpectSuccess("declare", result);
      }));
}

void Client::Send(GroupId shard, proto::ShardCommand command,
                  cluster::Gateway::ReplyCallback done) {
  NoteUseOf(shard);
  gateway_.Call(shard, std::move(command), std::move(done));
}

void Client::ExpectSuccess(std::string_view what, const AdminResult& result) const {
  if (result.error) world_.Fail("client ", number_, " could not ", what, ": ", result.error->text);
}

}  // namespace quorate::simulation
