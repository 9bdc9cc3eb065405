#include "broker/cli/commands/message_commands.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/table.h"

namespace quorate::cli {
namespace {

// Shows how far a job has come: in place on a terminal, and otherwise in a line now and then.
class Meter {
 public:
  Meter() = default;
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  ~Meter() {
    if (is_terminal_) std::cerr << "\r\x1b[K";
  }

  void Show(uint64_t done, uint64_t total) {
    constexpr uint64_t kLeastStep = 10'000;
    if (is_terminal_) {
      std::cerr << "\r" << done << " of " << total;
    } else if (done >= shown_ + std::max(kLeastStep, total / 20)) {
      shown_ = done;
      std::cerr << "quorate: " << done << " of " << total << "\n";
    }
  }

 private:
  const bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  uint64_t shown_ = 0;
};

// A job that the node does in steps.
class Job {
 public:
  // `verb` is the member in which a step counts its messages.
  Job(const Invocation& call, Messages messages, std::string route, std::string verb)
      : call_(call),
        messages_(std::move(messages)),
        route_(std::move(route)),
        verb_(std::move(verb)) {}

  // `terms` go with each step. `if_stopped` says what is safe after a failure.
  absl::Status Run(const Json& terms, std::string_view if_stopped,
                   absl::FunctionRef<absl::Status(const Json&)> use = Ignore) {
    Meter meter;
    Json request = terms;
    if (!messages_.ids.empty()) request["ids"] = messages_.ids;
    absl::Status status;
    while (status.ok() && !request.is_null()) {
      const absl::StatusOr<std::string> body = Encode(request, "names and ids");
      if (!body.ok()) return body.status();
      const auto answer =
          call_.api.Ask("POST", Text(PathOf(call_, "queues", messages_.queue), "/", route_), *body);
      if (absl::IsNotFound(answer.status())) return NoSuch(call_, "queue", messages_.queue);
      status = WithAnswer(call_, answer, [&](const Json& step) {
        Add(step, terms.value("to", ""));
        meter.Show(done_ + skipped_, done_ + skipped_ + step.at("remaining").get<uint64_t>());
        request = step.at("cursor").is_null() ? Json() : terms;
        if (!request.is_null()) request["cursor"] = step.at("cursor");
        return use(step);
      });
    }
    if (!status.ok() && done_ > 0)
      return From(Text("stopped after at least ", done_, " messages; ", if_stopped), status);
    const uint64_t named = std::set(messages_.ids.begin(), messages_.ids.end()).size();
    if (named > done_ + skipped_)
      Skip("not a ready message of this queue any more", named - done_ - skipped_);
    return status;
  }

  absl::Status Report() const {
    absl::Status status = call_.as_json ? PrintJson(ToJson()) : Print(ToText());
    if (under_way_ > 0) {
      std::cerr << "quorate: " << under_way_
                << " messages are still on their way, to a queue that is full or has no leader\n";
    }
    if (!status.ok() || skipped_ == 0) return status;
    return Invalid(skipped_, " of the messages could not be ", verb_);
  }

 private:
  static absl::Status Ignore(const Json& /*step*/) { return absl::OkStatus(); }

  void Add(const Json& step, const std::string& to) {
    const uint64_t count = step.at(verb_);
    done_ += count;
    under_way_ = step.value("under_way", uint64_t{0});
    if (!step.contains("targets") && count > 0) targets_[to] += count;
    for (const Json& target : step.value("targets", Json::array()))
      targets_[target.at("queue")] += target.at(verb_).get<uint64_t>();
    for (const Json& problem : step.value("problems", Json::array()))
      Skip(problem.at("reason"), problem.at("count"));
  }

  void Skip(const std::string& reason, uint64_t count) {
    problems_[reason] += count;
    skipped_ += count;
  }

  Json ToJson() const {
    Json sum = {{verb_, done_},
                {"skipped", skipped_},
                {"targets", Json::array()},
                {"problems", Json::array()}};
    for (const auto& [queue, count] : targets_) {
      if (!queue.empty()) sum["targets"].push_back({{"queue", queue}, {verb_, count}});
    }
    for (const auto& [reason, count] : problems_)
      sum["problems"].push_back({{"reason", reason}, {"count", count}});
    if (under_way_ > 0) sum["under_way"] = under_way_;
    return sum;
  }

  std::string ToText() const {
    if (done_ + skipped_ == 0) return "No message is ready.\n";
    std::vector<Row> rows = {{"MESSAGES", "OUTCOME"}};
    for (const auto& [queue, count] : targets_)
      rows.push_back({Text(count), queue.empty() ? verb_ : Text(verb_, " to ", queue)});
    for (const auto& [reason, count] : problems_)
      rows.push_back({Text(count), "skipped: " + reason});
    return FormatTable(rows);
  }

  const Invocation& call_;
  const Messages messages_;
  const std::string route_;
  const std::string verb_;
  uint64_t done_ = 0;
  uint64_t skipped_ = 0;
  uint64_t under_way_ = 0;
  std::map<std::string, uint64_t> targets_;
  std::map<std::string, uint64_t> problems_;
};

constexpr char kSafeToRepeat[] = "running it again loses and doubles none";

absl::Status RunAndReport(Job job, const Json& terms, std::string_view if_stopped) {
  const absl::Status status = job.Run(terms, if_stopped);
  return status.ok() ? job.Report() : status;
}

// Sends the lines from `first_line` on in parts, and returns how many messages those held. Until
// the total is known, the node only checks them.
absl::StatusOr<uint64_t> SendLines(const Invocation& call, const std::string& queue,
                                   const std::string& file, uint64_t first_line,
                                   uint64_t known_total) {
  constexpr size_t kPartBytes = 4 << 20;
  constexpr size_t kPartMessages = 1000;
  const bool only_checks = known_total == 0;
  std::ifstream in(file, std::ios::binary);
  if (!in) return absl::ErrnoToStatus(errno, Text("cannot read ", file));
  Meter meter;
  uint64_t sent = 0;
  for (uint64_t number = 0; in;) {
    std::string part;
    uint64_t count = 0;
    uint64_t start = 0;
    // A part ends at a blank line, so that the node can name lines too.
    for (std::string line;
         count < kPartMessages && part.size() < kPartBytes && std::getline(in, line);) {
      const absl::string_view text =
          absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xEF\xBB\xBF"));
      if (++number < first_line) continue;
      if (text.empty() && count > 0) break;
      if (text.empty()) continue;
      if (text[0] != '{' || !Json::accept(text))
        return Invalid(file, ", line ", number, ": each line must be one JSON object, in UTF-8");
      if (count++ == 0) start = number;
      part += Text(part.empty() ? "" : ",", text);
    }
    if (count == 0) continue;
    const auto answer = call.api.Ask(
        "POST",
        Text(PathOf(call, "queues", queue), "/messages/load", only_checks ? "?dry_run=true" : ""),
        Text(R"({"first_line":)", start, R"(,"messages":[)", part, "]}"));
    if (absl::IsNotFound(answer.status())) return NoSuch(call, "queue", queue);
    if (!answer.ok())
      return From(only_checks ? file : Text("stopped; --first-line ", start, " goes on from there"),
                  answer.status());
    sent += count;
    if (!only_checks) meter.Show(sent, known_total);
  }
  if (in.bad()) return absl::ErrnoToStatus(errno, Text("cannot read ", file));
  return sent;
}

}  // namespace

absl::Status Replay(const Invocation& call, const Messages& messages, bool trusts_headers) {
  return RunAndReport({call, messages, "replay", "replayed"}, {{"trust_headers", trusts_headers}},
                      kSafeToRepeat);
}

absl::Status MoveMessages(const Invocation& call, const Messages& messages, const std::string& to) {
  return RunAndReport({call, messages, "messages/move", "moved"}, {{"to", to}}, kSafeToRepeat);
}

absl::Status CopyMessages(const Invocation& call, const Messages& messages, const std::string& to) {
  return RunAndReport({call, messages, "messages/copy", "copied"}, {{"to", to}},
                      "running it again copies those again");
}

absl::Status DeleteMessages(const Invocation& call, const Messages& messages) {
  return RunAndReport({call, messages, "messages/delete", "deleted"}, Json::object(),
                      kSafeToRepeat);
}

// The file is whole and synced once this succeeds, so the queue may then be purged.
absl::Status SaveMessages(const Invocation& call, const Messages& messages,
                          const std::string& file) {
  const auto failure = [&] { return absl::ErrnoToStatus(errno, Text("cannot write ", file)); };
  umask(S_IRWXG | S_IRWXO);
  const std::unique_ptr<FILE, int (*)(FILE*)> out(std::fopen(file.c_str(), "wxe"), std::fclose);
  if (out == nullptr) return failure();
  Job job(call, messages, "messages/save", "saved");
  absl::Status status = job.Run(Json::object(), "the file has been removed", [&](const Json& step) {
    for (const Json& message : step.at("messages")) {
      if (std::fputs((message.dump() + "\n").c_str(), out.get()) == EOF) return failure();
    }
    return absl::OkStatus();
  });
  if (status.ok() && (std::fflush(out.get()) != 0 || fsync(fileno(out.get())) != 0))
    status = failure();
  if (status.ok()) return job.Report();
  std::error_code ignored;
  std::filesystem::remove(file, ignored);
  return status;
}

absl::Status LoadMessages(const Invocation& call, const std::string& queue, const std::string& file,
                          uint64_t first_line) {
  if (std::error_code ignored;
      std::filesystem::exists(file, ignored) && !std::filesystem::is_regular_file(file, ignored)) {
    return Invalid(file, " is not a regular file, and cannot be checked before it is loaded");
  }
  absl::StatusOr<uint64_t> count = SendLines(call, queue, file, first_line, /*known_total=*/0);
  if (count.value_or(0) > 0) count = SendLines(call, queue, file, first_line, *count);
  if (!count.ok()) return count.status();
  return call.as_json ? PrintJson({{"loaded", *count}})
                      : Print(Text("Loaded ", *count, " messages.\n"));
}

}  // namespace quorate::cli
