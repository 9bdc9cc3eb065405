#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "broker/catalog/topology/topology_listing.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/monitoring/client_json.h"
#include "broker/management/monitoring/figures.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/sampling.h"

namespace quorate::management {
namespace {

using proto::SurveyQuestion;
using Selection = Listing::Selection;
using catalog::SeenQueue;

// A queue that outlives the topology from which it was copied.
struct QueueCopy {
  QueueCopy(const catalog::Topology& topology, const catalog::Queue& original)
      : vhost(original.vhost()), queue(original) {
    catalog::QueueTraits traits = *original.traits;
    traits.host = nullptr;
    traits.replicas = topology.ReplicasOf(original);
    queue.traits = Shared(std::move(traits));
  }

  std::string vhost;

  catalog::Queue queue;
};

std::optional<std::string_view> UnlessEmpty(std::string_view name) {
  return name.empty() ? std::nullopt : std::optional(name);
}

void WriteSettings(JsonWriter& out, const QueueCopy& copy) {
  const catalog::Queue& queue = copy.queue;
  WriteQueue(out, queue);
  out.Member("vhost", copy.vhost);
  out.Member("exclusive", queue.owner().has_value());
  out.Member("policy", UnlessEmpty(queue.policies().policy));
  out.Member("operator_policy", UnlessEmpty(queue.policies().operator_policy));
  out.Member("effective_policy_definition", fields::TableView(queue.policies().definition));
  if (!IsLocalShard(queue.ref.shard)) out.Member("target_group_size", queue.replicas());
  if (queue.move()) out.Member("moving_to_shard", queue.move()->to.shard.value());
  if (queue.delivery_limit()) {
    out.Member("delivery_limit", *queue.delivery_limit());
  } else if (queue.is_quorum()) {
    out.Member("delivery_limit", "unlimited");
  }
}

// The tags of the consumers that have a queue to themselves.
struct SoleConsumers {
  explicit SoleConsumers(const ClusterView& view) {
    for (const ConsumerEntry& entry : ConsumersIn(view)) {
      const proto::QueueFigures* queue = view.FindQueue(entry.queue());
      if (queue != nullptr && queue->has_active_consumer() && entry.Is(queue->active_consumer()))
        active[entry.queue()] = entry.name();
      if (entry.report->exclusive()) exclusive[entry.queue()] = entry.name();
    }
  }

  std::map<QueueRef, std::string> active;
  std::map<QueueRef, std::string> exclusive;
};

void WriteUse(JsonWriter& out, QueueRef ref, const proto::QueueFigures& queue,
              const SoleConsumers& sole) {
  const auto tag_in = [&](const auto& tags) {
    return tags.contains(ref) ? std::optional(tags.at(ref)) : std::nullopt;
  };
  out.Member("single_active_consumer_tag", tag_in(sole.active));
  out.Member("exclusive_consumer_tag", tag_in(sole.exclusive));
  // Whether a message that came now would be delivered at once.
  const bool has_room = CountOf(queue.figures(), Figures::CONSUMERS) > 0 &&
                        CountOf(queue.figures(), Figures::READY) == 0;
  out.Member("consumer_capacity", has_room ? 1 : 0);
  out.Member("consumer_utilisation", has_room ? 1 : 0);
  out.Member("memory", queue.memory_bytes());
  out.Member("oldest_message_age", queue.oldest_seconds());
  if (queue.idle_since_ms() != 0) {
    out.Member("idle_since",
               absl::FormatTime("%Y-%m-%dT%H:%M:%E3S%Ez",
                                absl::FromUnixMillis(queue.idle_since_ms()), absl::UTCTimeZone()));
  }
}

void WriteState(JsonWriter& out, const catalog::Queue& queue, const ClusterView& view,
                const SoleConsumers& sole, const Sampling& past = {}) {
  const QueueRef ref = queue.ref;
  const ClusterView::Shard& shard = view.ShardOf(ref.shard);
  const proto::QueueFigures* reported = view.FindQueue(ref);
  out.Member("state", reported == nullptr ? "down" : shard.led ? "running" : "minority");
  out.Member("node", UnlessEmpty(shard.speaker));
  if (!IsLocalShard(ref.shard)) {
    out.Member("shard", ref.shard.value());
    out.Member("leader", shard.led ? UnlessEmpty(shard.speaker) : std::nullopt);
    out.Member("members", shard.members);
    out.Member("online", shard.online);
  }
  // Zeros would tell an autoscaler that there is no work.
  if (reported == nullptr) return;
  const Figures& figures = reported->figures();
  const uint64_t ready_bytes = CountOf(figures, Figures::READY_BYTES);
  const uint64_t held_bytes = CountOf(figures, Figures::UNACKNOWLEDGED_BYTES);
  out.Member("consumers", CountOf(figures, Figures::CONSUMERS));
  WriteUse(out, ref, *reported, sole);
  past.WriteDepth(out, *reported);
  out.Member("messages_dlx", CountOf(figures, Figures::OUTBOX));
  out.Member("message_bytes", ready_bytes + held_bytes);
  out.Member("message_bytes_ready", ready_bytes);
  out.Member("message_bytes_unacknowledged", held_bytes);
  const bool is_stored = !IsLocalShard(ref.shard);
  const uint64_t count =
      CountOf(figures, Figures::READY) + CountOf(figures, Figures::UNACKNOWLEDGED);
  out.Member("messages_persistent", is_stored ? count : 0);
  out.Member("message_bytes_persistent", is_stored ? ready_bytes + held_bytes : 0);
  WriteQueueTraffic(out, figures);
  if (!queue.is_stream()) return;
  out.Member("segments", std::max(reported->spans(), 1U));
  out.Member("first_offset", reported->first_offset());
  out.Member("next_offset", reported->next_offset());
}

// Where few queues matter, only those are asked about.
Outcome SurveyQueues(Call& call, std::vector<QueueCopy> queues, std::optional<Selection> page) {
  constexpr size_t kMostListed = 5000;
  SurveyQuestion question;
  const size_t count = page ? page->rows.size() : queues.size();
  question.set_queues(count <= kMostListed ? SurveyQuestion::LISTED : SurveyQuestion::ALL);
  for (size_t i = 0; count <= kMostListed && i < count; ++i) {
    *question.add_listed() = catalog::ToProto(queues[page ? page->rows[i] : i].queue.ref);
  }
  for (size_t i = 0;
       count <= kMostListed && i < count && call.listing().Shows("single_active_consumer_tag");
       ++i) {
    const catalog::Queue& queue = queues[page ? page->rows[i] : i].queue;
    if (!fields::TableView(queue.arguments()).Find("x-single-active-consumer")) continue;
    question.mutable_clients()->set_detail(proto::ClientsQuery::CHANNELS);
    AddQueueTo(*question.mutable_clients(), queue.ref);
  }
  return call.Survey(question, [&call, queues = std::move(queues),
                                page = std::move(page)](const ClusterView& view) {
    const SoleConsumers sole(view);
    const auto write = [&](JsonWriter& out, size_t row) {
      WriteSettings(out, queues[row]);
      WriteState(out, queues[row].queue, view, sole);
    };
    if (page) return call.listing().Render(*page, write);
    return call.listing().Render(
        queues.size(), [&](size_t row) -> std::string_view { return queues[row].queue.name; },
        write);
  });
}

// Runs in the background.
Outcome SelectAndSurvey(Call& call, std::vector<QueueCopy> queues) {
  absl::StatusOr<Selection> page = call.listing().Select(
      queues.size(), [&](size_t row) -> std::string_view { return queues[row].queue.name; },
      [&](JsonWriter& out, size_t row) { WriteSettings(out, queues[row]); });
  if (!page.ok()) return BadRequest(page.status());
  return SurveyQueues(call, std::move(queues), *std::move(page));
}

bool IsCheapToSelect(const Call& call) {
  const Listing& listing = call.listing();
  return !(listing.filters() && call.target().Flag("use_regex")) && listing.sort().empty();
}

// For copies, figures and text. `bytes` covers their arguments and policies.
size_t RoomForQueues(size_t count, size_t bytes) { return (count * 1024) + (3 * bytes); }

size_t RoomForAllQueues(const Call& call) {
  size_t room = 0;
  for (const catalog::Vhost* vhost : call.Scope()) {
    room += RoomForQueues(call.topology().CountQueues(vhost->name), catalog::BytesOf(*vhost));
  }
  return room;
}

Outcome ListQueues(Call& call) {
  if (!call.listing().paged() || !IsCheapToSelect(call)) {
    const size_t needed = RoomForAllQueues(call);
    if (!call.HasRoom(needed)) return call.RetryWithRoom(needed + (needed / 8));
  }
  std::vector<const catalog::Queue*> originals;
  for (const catalog::Vhost* vhost : call.Scope()) {
    const std::vector<const catalog::Queue*> more = call.topology().Queues(vhost->name);
    originals.insert(originals.end(), more.begin(), more.end());
  }
  const Listing& listing = call.listing();
  std::vector<QueueCopy> queues;
  // Copying holds up the loop's messages, so a page that is cheap to choose is chosen first.
  if (IsCheapToSelect(call)) {
    absl::StatusOr<Selection> page = listing.Select(
        originals.size(), [&](size_t row) -> std::string_view { return originals[row]->name; },
        [](JsonWriter&, size_t) {});
    if (!page.ok()) return BadRequest(page.status());
    size_t bytes = 0;
    for (const size_t row : page->rows) {
      bytes += originals[row]->arguments().size() + originals[row]->policies().definition.size();
    }
    const size_t needed = RoomForQueues(page->rows.size(), bytes);
    if (!call.HasRoom(needed)) return call.RetryWithRoom(needed);
    queues.reserve(page->rows.size());
    for (size_t& row : page->rows)
      queues.emplace_back(call.topology(), *originals[std::exchange(row, queues.size())]);
    return SurveyQueues(call, std::move(queues), *std::move(page));
  }
  queues.reserve(originals.size());
  for (const catalog::Queue* queue : originals) queues.emplace_back(call.topology(), *queue);
  if (!listing.sort().empty() && listing.sort() != "name" && listing.sort() != "vhost") {
    return SurveyQueues(call, std::move(queues), std::nullopt);
  }
  call.broker().background.Post(
      [held = call.shared_from_this(), queues = std::move(queues)]() mutable {
        Outcome outcome = SelectAndSurvey(*held, std::move(queues));
        if (outcome) held->Answer(*std::move(outcome));
      });
  return kLater;
}

// A queue's revision stands for its messages, since nothing else about it can be overwritten.
std::string RevisionOf(QueueRef queue, const Figures& figures) {
  return Text(queue.shard.value(), "-", queue.id.value(), "-", CountOf(figures, Figures::PUBLISHED),
              "-", CountOf(figures, Figures::READY) + CountOf(figures, Figures::DELAYED));
}

// A fault goes to the call's body().
std::optional<SeenQueue> ReadRevision(Call& call) {
  const std::optional<std::string_view> given = call.target().Parameter(kRevisionParameter);
  if (!given) return std::nullopt;
  const std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(*given), '-');
  std::array<uint64_t, 4> numbers{};
  bool valid = parts.size() == numbers.size();
  for (size_t i = 0; valid && i < numbers.size(); ++i)
    valid = absl::SimpleAtoi(parts[i], &numbers[i]);
  if (!valid)
    call.body().Refuse(kRevisionParameter, Text("must be this queue's ", kRevisionHeader));
  return SeenQueue{{GroupId(numbers[0]), QueueId(numbers[1])}, numbers[2], numbers[3]};
}

Outcome ShowQueue(Call& call) {
  const catalog::Queue* queue = call.topology().FindQueue(call.vhost(), call["name"]);
  if (queue == nullptr) return NoSuchObject();
  SurveyQuestion question;
  question.set_queues(SurveyQuestion::LISTED);
  *question.add_listed() = catalog::ToProto(queue->ref);
  const absl::StatusOr<Sampling> sampling = Sampling::Parse(call, question);
  if (!sampling.ok()) return BadRequest(sampling.status());
  if (call.listing().Shows("consumer_details") ||
      call.listing().Shows("single_active_consumer_tag")) {
    question.mutable_clients()->set_detail(proto::ClientsQuery::CHANNELS);
    question.mutable_clients()->set_queue_shard(queue->ref.shard.value());
    question.mutable_clients()->set_queue_id(queue->ref.id.value());
  }
  return call.Survey(question, [&call, copy = QueueCopy(call.topology(), *queue),
                                past = *sampling](const ClusterView& view) {
    if (const proto::QueueFigures* reported = view.FindQueue(copy.queue.ref)) {
      call.AddHeader(kRevisionHeader, RevisionOf(copy.queue.origin(), reported->figures()));
    }
    return call.listing().RenderOne([&](JsonWriter& out) {
      WriteSettings(out, copy);
      WriteState(out, copy.queue, view, SoleConsumers(view), past);
      out.ArrayMember("consumer_details", [&] {
        for (const ConsumerEntry& entry : ConsumersIn(view)) {
          if (entry.queue() == copy.queue.ref) out.Value([&] { WriteConsumer(out, entry, view); });
        }
      });
    });
  });
}

Outcome PutQueue(Call& call) {
  const proto::QueueDefinition queue = ReadQueue(call.body());
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  // It would be given a name of the broker's choice.
  if (catalog::CleanName(call["name"]).empty()) return BadRequest("a queue needs a name");
  call.OpenSession().DeclareQueue({.name = call["name"],
                                   .durable = queue.durable(),
                                   .auto_delete = queue.auto_delete(),
                                   .arguments = queue.arguments()},
                                  call.AnswerWhenDone(Call::Change::kPut));
  return kLater;
}

Outcome DeleteQueue(Call& call) {
  if (call.topology().FindQueue(call.vhost(), call["name"]) == nullptr) return NoSuchObject();
  const std::optional<SeenQueue> seen = ReadRevision(call);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  const Target& target = call.target();
  call.OpenSession().DeleteQueue(
      call["name"],
      {.if_unused = target.Flag("if-unused"), .if_empty = target.Flag("if-empty"), .seen = seen},
      call.AnswerWhenDone(Call::Change::kOther));
  return kLater;
}

Outcome PurgeQueue(Call& call) {
  if (call.topology().FindQueue(call.vhost(), call["name"]) == nullptr) return NoSuchObject();
  const std::optional<SeenQueue> seen = ReadRevision(call);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  call.OpenSession().PurgeQueue(call["name"], seen, call.AnswerWhenDone(Call::Change::kOther));
  return kLater;
}

Outcome ActOnQueue(Call& /*call*/) {
  return BadRequest("there is no action to take: the replicas of a queue keep themselves in step");
}

constexpr auto kQueueRoutes = std::to_array<Route>({
    Paged({"GET", "queues", Role::kManagement, ListQueues}),
    Paged({"GET", "queues/detailed", Role::kManagement, ListQueues}),
    Paged({"GET", "queues/{vhost}", Role::kManagement, ListQueues}),
    InTurn({"GET", "queues/{vhost}/{name}", Role::kManagement, ShowQueue}),
    {"PUT", "queues/{vhost}/{name}", Role::kManagement, PutQueue},
    {"DELETE", "queues/{vhost}/{name}", Role::kManagement, DeleteQueue},
    {"DELETE", "queues/{vhost}/{name}/contents", Role::kManagement, PurgeQueue},
    {"POST", "queues/{vhost}/{name}/actions", Role::kManagement, ActOnQueue},
});

}  // namespace

std::span<const Route> QueueRoutes() { return kQueueRoutes; }

}  // namespace quorate::management
