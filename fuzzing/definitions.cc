#include "broker/management/definitions/definitions.h"

#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "broker/catalog/arguments/exchange_arguments.h"
#include "broker/management/definitions/plan.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

void Execute(const management::ImportPlan& plan, catalog::Topology& topology) {
  QueueRef next{GroupId(2), QueueId(1)};
  for (const management::ImportStep& step : plan.steps) {
    proto::TopologyCommand command = step.command;
    ++next.id;
    if (command.has_declare_queue()) {
      *command.mutable_declare_queue()->mutable_address() = catalog::ToProto(next);
    } else if (command.declare_exchange().type() == catalog::kDelayedExchangeType) {
      *command.mutable_declare_exchange()->mutable_delayed_queue() = catalog::ToProto(next);
    }
    topology.Apply(command);
  }
}

bool RunDefinitions(std::string_view input) {
  absl::StatusOr<management::ImportPlan> read = management::ReadDefinitions(input, {});
  if (!read.ok()) return false;
  catalog::Topology topology;
  management::Rehearsal rehearsal(topology);
  management::ImportPlan plan;
  for (management::ImportStep& step : read->steps) {
    if (!rehearsal.Try(std::move(step), plan).ok()) return false;
  }
  rehearsal.Review(topology, plan.report);
  Execute(plan, topology);

  // What was accepted must survive a restart, and be fit to import again.
  catalog::Topology restarted;
  CHECK(restarted.Load(topology.Records()).ok());
  const std::string exported = management::ExportDefinitions(topology, std::nullopt, "fuzz");
  CHECK(management::ExportDefinitions(restarted, std::nullopt, "fuzz") == exported);
  CHECK(management::CheckDefinitions(exported).ok());
  return true;
}

std::vector<std::string> DefinitionsSeeds() {
  return {
      ReadTextFile("cluster-tests/samples/definitions-rabbitmq-4.2.json", 1 << 20).value(),
      R"({"users":[{"name":"u","password":"p","tags":"monitoring"}],
"topic_permissions":[{"user":"u","vhost":"/","exchange":"e","write":"^{username}","read":"(a|b)*"}]})",
      R"({"queues":[{"name":"q","vhost":"/","durable":true,"arguments":{"x-max-length":1}}],
"exchanges":[{"name":"e","vhost":"/","type":"x-delayed-message","arguments":{"x-delayed-type":"topic"}}],
"bindings":[{"source":"e","vhost":"/","destination":"q","destination_type":"queue","routing_key":"#"}]})",
      R"({"policies":[{"name":"p","vhost":"/","pattern":".","priority":1,"definition":{"message-ttl":1}}],
"global_parameters":[{"name":"g","value":[1.5,null,{"a":true}]}]})"};
}

}  // namespace

const Target kDefinitions{"definitions", RunDefinitions, DefinitionsSeeds};

}  // namespace quorate::fuzzing
