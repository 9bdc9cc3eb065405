#include "broker/cli/commands/replay_command.h"

#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <map>

#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/values.h"

namespace quorate::cli {
namespace {

// The steps of a replay, added up.
class ReplayTally {
 public:
  void Add(const Json& step) {
    replayed_ += step.at("replayed").get<uint64_t>();
    skipped_ += step.at("skipped").get<uint64_t>();
    for (const Json& target : step.at("targets")) {
      targets_[target.at("queue")] += target.at("replayed").get<uint64_t>();
    }
    for (const Json& problem : step.at("problems")) {
      problems_[problem.at("reason")] += problem.at("count").get<uint64_t>();
    }
  }

  uint64_t replayed() const { return replayed_; }
  uint64_t skipped() const { return skipped_; }

  Json ToJson() const {
    Json sum = {{"replayed", replayed_},
                {"skipped", skipped_},
                {"targets", Json::array()},
                {"problems", Json::array()}};
    for (const auto& [queue, count] : targets_) {
      sum["targets"].push_back({{"queue", queue}, {"replayed", count}});
    }
    for (const auto& [reason, count] : problems_) {
      sum["problems"].push_back({{"reason", reason}, {"count", count}});
    }
    return sum;
  }

  std::string ToText() const {
    if (replayed_ + skipped_ == 0) return "No message is ready.\n";
    std::vector<Row> rows = {{"MESSAGES", "OUTCOME"}};
    for (const auto& [queue, count] : targets_)
      rows.push_back({Text(count), "replayed to " + queue});
    for (const auto& [reason, count] : problems_)
      rows.push_back({Text(count), "skipped: " + reason});
    return FormatTable(rows);
  }

 private:
  uint64_t replayed_ = 0;
  uint64_t skipped_ = 0;
  std::map<std::string, uint64_t> targets_;
  std::map<std::string, uint64_t> problems_;
};

}  // namespace

absl::Status Replay(const Invocation& call, const std::string& queue,
                    const std::vector<std::string>& ids) {
  absl::StatusOr<std::string> request = ids.empty() ? "{}" : Encode({{"ids", ids}}, "ids");
  if (!request.ok()) return request.status();
  const bool shows_progress = isatty(STDERR_FILENO) != 0;
  ReplayTally tally;
  absl::Status status;
  while (status.ok() && !request->empty()) {
    const auto answer = call.api.Ask("POST", PathOf(call, "queues", queue) + "/replay", *request);
    if (absl::IsNotFound(answer.status())) return NoSuch(call, "queue", queue);
    status = WithAnswer(call, answer, [&](const Json& step) {
      tally.Add(step);
      const Json& cursor = step.at("cursor");
      request = cursor.is_null() ? "" : Json({{"cursor", cursor}}).dump();
      const uint64_t done = tally.replayed() + tally.skipped();
      if (shows_progress) {
        std::cerr << "\r" << done << " of " << done + step.at("remaining").get<uint64_t>();
      }
      return absl::OkStatus();
    });
  }
  // Erases the line.
  if (shows_progress) std::cerr << "\r\x1b[K";
  if (!status.ok() && tally.replayed() > 0) {
    return From(Text("stopped after at least ", tally.replayed(),
                     " messages; running it again loses and doubles none"),
                status);
  }
  if (status.ok()) status = call.as_json ? PrintJson(tally.ToJson()) : Print(tally.ToText());
  if (!status.ok() || tally.skipped() == 0) return status;
  return Invalid(tally.skipped(), " of the messages could not be replayed");
}

}  // namespace quorate::cli
