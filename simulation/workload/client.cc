#include "simulation/workload/client.h"

#include <utility>

#include "broker/amqp/field_table.h"
#include "broker/catalog/topology.h"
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
  const bool is_delayed = spec.entrance == QueueSpec::Entrance::kDelayed;
  switch (preparation_++) {
    case 0:
      if (spec.dead_letter_queue == nullptr) return Prepare(spec);
      Declare(*spec.dead_letter_queue);
      return false;
    case 1:
      Declare(spec);
      return false;
    case 2: {
      if (!is_delayed) return Prepare(spec);
      proto::ExchangeDefinition exchange;
      exchange.set_vhost(kVhost);
      exchange.set_name(kDelayedExchange);
      exchange.set_type(std::string(catalog::kDelayedExchangeType));
      exchange.set_durable(true);
      exchange.set_arguments(
          amqp::Table().Set("x-delayed-type", amqp::FieldValue::String("fanout")).bytes());
      frontend_.admin().DeclareExchange(
          std::move(exchange), /*passive=*/false,
          Request("an exchange", [this](const auto& result) { ExpectSuccess("declare", result); }));
      return false;
    }
    case 3: {
      if (!is_delayed && spec.entrance != QueueSpec::Entrance::kFanout) return true;
      proto::BindingDefinition binding;
      binding.set_vhost(kVhost);
      binding.set_source(is_delayed ? kDelayedExchange : kFanoutExchange);
      binding.set_destination(spec.name());
      frontend_.admin().Bind(std::move(binding), number_,
                             Request("a binding", [this, &spec](const AdminResult& result) {
                               if (spec.lasting) ExpectSuccess("bind", result);
                             }));
      return false;
    }
    default:
      return true;
  }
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
