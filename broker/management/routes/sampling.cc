#include "broker/management/routes/sampling.h"

#include <algorithm>
#include <map>
#include <utility>

#include "broker/management/http/target.h"
#include "broker/management/monitoring/history.h"

namespace quorate::management {
namespace {

// By when every node will have taken a sample that was due.
constexpr Duration kSamplingTime{500};
constexpr int64_t kStepSeconds = std::chrono::floor<std::chrono::seconds>(kHistoryStep).count();

}  // namespace

std::optional<Sampling::Span> Sampling::ReadSpan(JsonObject& query, std::string_view age,
                                                 std::string_view step) {
  const std::optional<int64_t> age_seconds = query.Integer(age, 0);
  const int64_t step_seconds = query.Integer(step, 1, INT32_MAX).value_or(kStepSeconds);
  if (!age_seconds) return std::nullopt;
  // Clients of RabbitMQ ask for hours, and get what there is.
  return Span{std::min(*age_seconds / kStepSeconds, kHistoryLength / kHistoryStep),
              (step_seconds + kStepSeconds - 1) / kStepSeconds};
}

absl::StatusOr<Sampling> Sampling::Parse(const Call& call, proto::SurveyQuestion& question) {
  const fields::Table parameters = ParametersOf(
      call.target(), {"lengths_age", "lengths_incr", "msg_rates_age", "msg_rates_incr"});
  JsonObject query(parameters.view());
  Sampling sampling;
  sampling.lengths_ = ReadSpan(query, "lengths_age", "lengths_incr");
  sampling.rates_ = ReadSpan(query, "msg_rates_age", "msg_rates_incr");
  if (!query.status().ok()) return query.status();
  if (!sampling.lengths_ && !sampling.rates_) return sampling;

  sampling.newest_ = SampleNumber(call.broker().node.WallNow() - kSamplingTime);
  const int64_t age =
      std::max(sampling.lengths_.value_or(Span()).age, sampling.rates_.value_or(Span()).age);
  *question.mutable_scope() = call.SurveyScope();
  question.mutable_history()->set_first(sampling.newest_ - age);
  question.mutable_history()->set_last(sampling.newest_);
  return sampling;
}

Samples Sampling::Sum(Span span, const std::vector<const proto::History*>& histories) const {
  Samples samples;
  for (int64_t number = newest_; number >= newest_ - span.age; number -= span.step) {
    PastFigures sample{WallTime(number * kHistoryStep)};
    bool known = false;
    for (const proto::History* history : histories) {
      const int64_t position = number - history->first();
      if (position < 0 || position >= history->samples_size()) continue;
      Add(sample.figures, history->samples(static_cast<int>(position)));
      known = true;
    }
    if (!known) break;
    samples.push_back(std::move(sample));
  }
  return samples;
}

void Sampling::WriteDepth(JsonWriter& out, const Figures& now, const ClusterView& view) const {
  if (!lengths_) return management::WriteDepth(out, now);
  // For each shard, the replica that remembers most.
  const auto worth = [](const proto::ShardHistory& depths) {
    return std::pair(depths.history().samples_size(), depths.leading());
  };
  std::map<uint64_t, const proto::ShardHistory*> chosen;
  for (const ClusterView::Member& member : view.members()) {
    if (!member.answer) continue;
    for (const proto::ShardHistory& depths : member.answer->depths()) {
      const proto::ShardHistory*& best = chosen[depths.shard()];
      if (best == nullptr || worth(depths) > worth(*best)) best = &depths;
    }
  }
  std::vector<const proto::History*> histories;
  histories.reserve(chosen.size());
  for (const auto& [shard, depths] : chosen) histories.push_back(&depths->history());
  const Samples samples = Sum(*lengths_, histories);
  management::WriteDepth(out, now, &samples);
}

void Sampling::WriteDepth(JsonWriter& out, const proto::QueueFigures& queue) const {
  if (!lengths_) return management::WriteDepth(out, queue.figures());
  const Samples samples = Sum(*lengths_, {&queue.depths()});
  management::WriteDepth(out, queue.figures(), &samples);
}

void Sampling::WriteClientTraffic(JsonWriter& out, const Figures& now,
                                  const ClusterView& view) const {
  if (!rates_) return management::WriteClientTraffic(out, now);
  std::vector<const proto::History*> histories;
  for (const ClusterView::Member& member : view.members()) {
    if (member.answer) histories.push_back(&member.answer->traffic());
  }
  const Samples samples = Sum(*rates_, histories);
  management::WriteClientTraffic(out, now, &samples);
}

}  // namespace quorate::management
