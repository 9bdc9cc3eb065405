#include "simulation/workload/crowding_client.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "broker/fields/field_table.h"

namespace quorate::simulation {
namespace {

constexpr const char* kCrowdedVhost = "crowd";
constexpr size_t kQueues = 4000;
constexpr size_t kBindings = 14'000;
constexpr size_t kAtOnce = 1000;

enum Phase : uint8_t {
  kMakingVhost,
  kMakingExchange,
  kDeclaring,
  kBinding,
  kSettingPolicy,
  kChangingPolicy,
  kPublishing,
  kDeletingExchange,
  kBindingAgain,
  kDeletingVhost,
};

std::string QueueName(size_t number) { return Text("q", number % kQueues); }

}  // namespace

CrowdingClient::CrowdingClient(Stage& stage, ClientHost& host)
    : Client(stage, host, Role::kCrowder, 1ms), crowd_(stage.crowd) {}

void CrowdingClient::Step() {
  cluster::TopologyAdmin& admin = clients().admin();
  proto::TopologyCommand command;
  switch (crowd_.phase) {
    case kMakingVhost:
      command.mutable_put_vhost()->set_name(kCrowdedVhost);
      return Change(command, [] {});
    case kMakingExchange:
      command.mutable_declare_exchange()->set_vhost(kCrowdedVhost);
      command.mutable_declare_exchange()->set_name("all");
      command.mutable_declare_exchange()->set_type("direct");
      return Change(command, [] {});
    case kDeclaring:
      return Make(kQueues, [&](size_t number, Callback done) {
        admin.DeclareQueue(kCrowdedVhost, {.name = QueueName(number), .durable = true},
                           /*connection=*/0, std::move(done));
      });
    case kBinding:
    case kBindingAgain:
      return Make(kBindings, [&](size_t number, Callback done) {
        proto::BindingDefinition binding;
        binding.set_vhost(kCrowdedVhost);
        binding.set_source(crowd_.phase == kBinding ? "all" : "amq.direct");
        binding.set_destination(QueueName(number));
        binding.set_routing_key(Text(number / kQueues));
        admin.Bind(std::move(binding), /*connection=*/0, std::move(done));
      });
    case kSettingPolicy:
    case kChangingPolicy:
      return SetPolicy(crowd_.phase);
    case kPublishing:
      return PublishToAll();
    case kDeletingExchange:
      command.mutable_delete_exchange()->set_vhost(kCrowdedVhost);
      command.mutable_delete_exchange()->set_name("all");
      return Change(command, [this] {
        if (topology().Bindings(kCrowdedVhost).empty()) return;
        world_.Fail("bindings have outlived their exchange");
      });
    case kDeletingVhost:
      command.set_delete_vhost(kCrowdedVhost);
      return Change(command, [this] {
        if (topology().HasVhost(kCrowdedVhost))
          world_.Fail("a deleted virtual host is still there");
        world_.Count("crowded virtual hosts made and deleted");
      });
    default:
      crowd_.is_over = true;
      RequestClose();
  }
}

void CrowdingClient::Advance() { crowd_ = {.phase = crowd_.phase + 1}; }

void CrowdingClient::Make(size_t count, absl::FunctionRef<void(size_t, Callback)> make) {
  if (crowd_.made == count) return Advance();
  const size_t end = std::min(crowd_.made + kAtOnce, count);
  for (size_t number = crowd_.made; number < end; ++number) {
    make(number, Request("a part of its crowd", [this](const AdminResult& result) {
           ExpectSuccess("make a crowd", result);
         }));
  }
  channel().AfterWaits(Then("its crowd", [this, end] { crowd_.made = end; }));
}

void CrowdingClient::Change(const proto::TopologyCommand& command,
                            absl::AnyInvocable<void()> check) {
  auto then = [this, check = std::make_shared<Task>(std::move(check))](const AdminResult& result) {
    ExpectSuccess("change its crowd", result);
    (*check)();
    Advance();
  };
  clients().admin().Change(command, Request("a change of its crowd", std::move(then)));
}

void CrowdingClient::SetPolicy(uint64_t limit) {
  proto::TopologyCommand command;
  proto::PolicyDefinition& policy = *command.mutable_put_policy();
  policy.set_vhost(kCrowdedVhost);
  policy.set_name("limit");
  policy.set_pattern("^q");
  const auto value = fields::FieldValue::Integer(static_cast<int64_t>(limit));
  policy.set_definition(fields::Table().Set("delivery-limit", value).bytes());
  Change(command, [this, limit] { CheckPolicy(limit); });
}

void CrowdingClient::CheckPolicy(uint64_t limit) {
  for (const ClientHost* host : stage_.client_hosts()) {
    if (!host->gateway().serving()) continue;
    for (const catalog::Queue* queue : host->gateway().topology().Queues(kCrowdedVhost)) {
      if (queue->delivery_limit() == limit) continue;
      world_.Fail(host->machine().name(), " serves ", queue->name, " without its policy");
    }
  }
}

// Nobody takes them, so only the end of their queues can free their disk.
void CrowdingClient::PublishToAll() {
  std::vector<QueueRef> queues;
  for (const catalog::Queue* queue : topology().Queues(kCrowdedVhost)) queues.push_back(queue->ref);
  std::ranges::sort(queues);
  const std::string body(1000, 'c');
  for (int i = 0; i < 3; ++i) channel().Publish({.record = {.body = body}, .queues = queues});
  channel().producer().AwaitApplied();
  channel().AfterWaits(Then("its publishes", [this] { Advance(); }));
}

}  // namespace quorate::simulation
