#include "broker/cli/commands/placement_commands.h"

#include <chrono>
#include <iostream>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/cli/commands/answers.h"

namespace quorate::cli {
namespace {

constexpr std::string_view kLostShardsPath = "/api/cluster/lost-shards";

std::string DescribeLoss(const Json& shard) {
  const Json& survivor = shard.at("survivor");
  std::string text =
      Text("Shard ", shard.at("shard").get<uint64_t>(), " has lost its majority, with ",
           absl::StrJoin(shard.at("missing").get<std::vector<std::string>>(), " and "), ".\n");
  text += survivor.is_null() ? "No replica is left, so these lose every message:\n"
                             : Text("Its best replica is on ", survivor.get<std::string>(),
                                    ". In these, confirmed messages\nthat had not reached that "
                                    "node are lost, and acknowledged ones may return:\n");
  for (const Json& queue : shard.at("queues")) {
    const std::string name = absl::Utf8SafeCEscape(queue.at("name").get<std::string>());
    text +=
        Text("  ", queue.at("kind").get<std::string>(), name.empty() ? "" : Text(" '", name, "'"),
             " in vhost '", absl::Utf8SafeCEscape(queue.at("vhost").get<std::string>()), "'\n");
  }
  return text + (shard.at("queues").empty() ? "  (none)\n\n" : "\n");
}

}  // namespace

absl::Status Rebalance(const Invocation& call) {
  const auto answer = call.api.Ask("POST", "/api/rebalance/queues");
  return answer.ok() ? Print("Queues are moving until the nodes lead equally many.\n")
                     : answer.status();
}

absl::Status MoveQueue(const Invocation& call, const std::string& queue, const std::string& node,
                       bool wait) {
  const auto body = Encode({{"node", node}}, "the node's name");
  if (!body.ok()) return body.status();
  const std::string path = PathOf(call, "queues", queue);
  const auto accepted = call.api.Ask("POST", path + "/move", *body);
  if (absl::IsNotFound(accepted.status())) return NoSuch(call, "queue", queue);
  if (!accepted.ok()) return accepted.status();
  if (!wait) return Print("The queue is moving.\n");
  for (bool is_moving = true; is_moving;
       std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    absl::Status seen = WithAnswer(call, call.api.Ask("GET", path + "?columns=moving_to_shard"),
                                   [&](const Json& shown) {
                                     is_moving = shown.contains("moving_to_shard");
                                     return absl::OkStatus();
                                   });
    if (!seen.ok()) return seen;
  }
  return Print("The queue has moved.\n");
}

absl::Status RebuildShards(const Invocation& call, bool confirmed, std::istream& in) {
  return WithAnswer(call, call.api.Ask("GET", kLostShardsPath), [&](const Json& shards) {
    if (shards.empty()) return Print("No shard has lost its majority. Nothing was changed.\n");
    for (const Json& shard : shards) std::cout << DescribeLoss(shard);
    std::cout
        << "Their consumers are cancelled. It cannot be undone, and other shards are not touched.\n"
        << std::flush;
    if (!confirmed &&
        !AskForYes("Go on only if all those nodes are gone for good. Type yes to rebuild: ", in,
                   std::cout)) {
      return absl::CancelledError("nothing was changed. Answer yes, or add --yes");
    }
    for (const Json& shard : shards) {
      const auto done = call.api.Ask(
          "POST", Text(kLostShardsPath, "/", shard.at("shard").get<uint64_t>(), "/rebuild"),
          Json{{"survivor", shard.at("survivor")}}.dump());
      if (!done.ok()) return done.status();
    }
    return Print(
        "They are being rebuilt. Now remove the members that are gone, with `quorate cluster "
        "remove`.\n");
  });
}

}  // namespace quorate::cli
