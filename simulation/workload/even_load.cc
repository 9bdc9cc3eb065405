#include "simulation/workload/even_load.h"

#include <string>
#include <utility>

#include "base/lifetime.h"
#include "broker/catalog/topology/topology.h"

namespace quorate::simulation {
namespace {

constexpr Micros kBurstPeriod = 100ms;
constexpr int kBurstMessages = 5;
constexpr size_t kFlowBodyBytes = 1024;

cluster::Gateway& GatewayOf(const Machine* machine) { return machine->node()->gateway(0); }

}  // namespace

// One queue's publisher and consumer.
class EvenLoad::Flow final : public cluster::Publisher, public cluster::Consumer {
 public:
  Flow(QueueRef queue, cluster::Gateway& source, cluster::Gateway& sink)
      : queue_(queue), source_(source), sink_(sink), consumer_(sink.AddConsumer(queue, this)) {
    proto::ShardCommand command;
    command.mutable_consume()->set_consumer(consumer_.value());
    sink.Call(queue, std::move(command), nullptr);
  }
  ~Flow() override { sink_.RemoveConsumer(consumer_); }

  void PublishBurst() {
    const std::string body(kFlowBodyBytes, 'x');
    for (int i = 0; i < kBurstMessages; ++i) {
      source_.Publish({&queue_, 1}, {.body = body}, lifetime_.Refer<cluster::Publisher>(*this),
                      ++published_);
    }
  }
  bool is_done() const { return published_ == confirmed_ && published_ == delivered_; }

  void OnApplied(uint64_t /*first_tag*/, uint32_t count, size_t /*bytes*/, bool refused) override {
    if (!refused) confirmed_ += count;
  }
  void OnDelivery(const cluster::Delivery& delivery) override {
    ++delivered_;
    sink_.Settle(queue_, consumer_, {delivery.number, delivery.number + 1},
                 proto::ShardCommand::Settle::ACKNOWLEDGED);
    drained_ += delivery.cost;
    if (delivered_ % kBurstMessages != 0) return;
    proto::ShardCommand command;
    command.mutable_drained()->set_consumer(consumer_.value());
    command.mutable_drained()->set_cost(std::exchange(drained_, 0));
    sink_.Call(queue_, std::move(command), nullptr);
  }
  void OnCancelled() override {}
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}

 private:
  const QueueRef queue_;
  cluster::Gateway& source_;
  cluster::Gateway& sink_;
  const ConsumerId consumer_;
  uint64_t published_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t delivered_ = 0;
  uint64_t drained_ = 0;
  Lifetime lifetime_;
};

EvenLoad::EvenLoad(World& world, Fleet& fleet, size_t queues)
    : world_(world), fleet_(fleet), admin_(GatewayOf(fleet.machines().front())) {
  for (size_t i = 0; i < queues; ++i) {
    bool is_declared = false;
    admin_.DeclareQueue("/", {.name = Text(i), .durable = true}, /*connection=*/0,
                        [&](const catalog::AdminResult& /*result*/) { is_declared = true; });
    while (!is_declared) world.RunFor(1ms);
    queues_.push_back(GatewayOf(fleet.machines().front()).topology().FindQueue("/", Text(i))->ref);
  }
}

EvenLoad::~EvenLoad() = default;

void EvenLoad::Start() {
  const std::vector<Machine*> machines = fleet_.machines();
  // Otherwise the order of declaring would tie a queue's clients to its shard.
  for (size_t i = 1; i < queues_.size(); ++i) std::swap(queues_[i], queues_[world_.Below(i + 1)]);
  for (size_t i = 0; i < queues_.size(); ++i) {
    const size_t source = i % machines.size();
    const size_t sink = (i + (i / machines.size())) % machines.size();
    Flow& flow = *flows_.emplace_back(
        std::make_unique<Flow>(queues_[i], GatewayOf(machines[source]), GatewayOf(machines[sink])));
    world_.After(world_.Between(0us, kBurstPeriod), [this, &flow] {
      world_.Every(kBurstPeriod, [this, &flow] {
        if (is_publishing_) flow.PublishBurst();
      });
    });
  }
  world_.RunFor(kBurstPeriod);
}

void EvenLoad::Finish() {
  is_publishing_ = false;
  world_.RunFor(1s);
  for (const auto& flow : flows_) {
    if (!flow->is_done()) world_.Fail("a queue has not kept up with an even load");
  }
}

}  // namespace quorate::simulation
