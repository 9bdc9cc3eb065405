#include <array>

#include "broker/cli/commands/placement_commands.h"
#include "broker/cli/rabbitmqctl/rows.h"
#include "broker/management/json/cluster_report.h"

namespace quorate::cli::rabbitmqctl {
namespace {

constexpr char kNoObject[] = "Object (queue, stream, exchange, etc) was not found";

std::string QueuePath(const Request& request) {
  return Path("queues", {request.vhost(), request.words[0]});
}

void PurgeQueue(Request& request) {
  request.Announce("Purging queue '", request.words[0], "' in vhost '", request.vhost(), "' ...");
  if (!request.Try("DELETE", QueuePath(request) + "/contents")) throw Failure(kBadData, kNoObject);
}

void DeleteQueue(Request& request) {
  const bool if_empty = request.Has("if-empty");
  const bool if_unused = request.Has("if-unused");
  request.Announce("Deleting queue '", request.words[0], "' on vhost '", request.vhost(), "' ",
                   if_empty ? "if queue is empty " : "", if_empty && if_unused ? "and " : "",
                   if_unused ? "if queue is unused " : "", "...");
  const std::optional<Json> queue =
      request.Try("GET", QueuePath(request) + "?columns=messages_ready");
  if (!queue) Fail(kUsage, "No such queue was found");
  const management::HttpResponse response =
      request.Exchange("DELETE", Text(QueuePath(request), "?if-empty=", Json(if_empty).dump(),
                                      "&if-unused=", Json(if_unused).dump()));
  const std::string reason = management::ReasonOf(response.body);
  if (response.status == 400)
    Fail(kUnavailable, "{:amqp_error, :precondition_failed, ~c", Quoted(reason), ", :none}");
  if (response.status != 204) Fail(kUnavailable, reason);
  request.Conclude(Text("Queue was successfully deleted with ",
                        queue->value("messages_ready", uint64_t{0}), " ready messages"));
}

void ShowQuorum(Request& request) {
  request.Announce("Status of quorum queue ", request.words[0], " on node ", request.NodeName(),
                   " ...");
  const std::optional<Json> replicas =
      request.Try("GET", Path("queues/quorum", {request.vhost(), request.words[0], "status"}));
  if (!replicas) throw Failure(kBadData, kNoObject);
  request.options.emplace("formatter", "pretty_table");
  PrintRows(request, *replicas,
            {"Node Name", "Raft State", "Membership", "Last Log Index", "Commit Index", "Term"});
}

void SpreadLeaders(Request& request) {
  if (const absl::Status done = Rebalance({request.api()}); !done.ok())
    Fail(kUnavailable, done.message());
}

void RebalanceQueues(Request& request) {
  request.Announce("Re-balancing leaders of all queues...");
  SpreadLeaders(request);
}

void FinishUpgrade(Request& request) {
  request.Announce("Executing post upgrade tasks...");
  request.Announce("Rebalancing queue masters...");
  SpreadLeaders(request);
}

constexpr auto kQueueCommands = std::to_array<Command>({
    {"purge_queue", "QUEUE", PurgeQueue},
    {"delete_queue", "QUEUE", DeleteQueue},
    {"quorum_status", "QUEUE", ShowQuorum},
    {"rebalance", "[TYPE]", RebalanceQueues},
    {"post_upgrade", "", FinishUpgrade},
});

}  // namespace

std::span<const Command> QueueCommands() { return kQueueCommands; }

}  // namespace quorate::cli::rabbitmqctl
