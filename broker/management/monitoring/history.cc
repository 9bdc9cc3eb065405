#include "broker/management/monitoring/history.h"

#include <algorithm>
#include <utility>

#include "broker/management/monitoring/figures.h"

namespace quorate::management {
namespace {

// A few more than are shown, because the node that asks has its own clock.
constexpr int64_t kSamplesKept = (kHistoryLength / kHistoryStep) + 4;

}  // namespace

void History::Record(int64_t number, const Sample& sample) {
  first_ = std::clamp(first_.value_or(number), number - kSamplesKept, number);
  Figures sum;
  for (const auto& [vhost, figures] : sample) {
    Add(sum, figures);
    if (!vhost.empty() && !figures.counts().empty() && vhosts_.size() < kMostSeries) {
      vhosts_.try_emplace(vhost);
    }
  }
  Extend(sum_, number, sum);
  for (auto entry = vhosts_.begin(); entry != vhosts_.end();) {
    const auto found = sample.find(entry->first);
    Extend(entry->second, number, found != sample.end() ? found->second : Figures());
    entry = entry->second.empty() ? vhosts_.erase(entry) : std::next(entry);
  }
}

void History::Extend(Series& series, int64_t number, const Figures& figures) const {
  // The clock may have been set back.
  while (!series.empty() && series.back().number >= number) series.pop_back();
  Change change{number, {figures.counts().begin(), figures.counts().end()}};
  if (kind_ == Kind::kTotals && !series.empty()) {
    const auto& before = series.back().counts;
    if (before.size() > change.counts.size() ||
        !std::equal(before.begin(), before.end(), change.counts.begin(), std::less_equal<>())) {
      series.clear();
    }
  }
  if (series.empty() || series.back().counts != change.counts) series.push_back(std::move(change));
  // A series is zero before its first change.
  while (!series.empty() && (series[0].counts.empty() ||
                             (series.size() > 1 && series[1].number <= number - kSamplesKept))) {
    series.erase(series.begin());
  }
}

proto::History History::Read(const proto::SurveyQuestion::Scope& scope,
                             const proto::SurveyQuestion::Period& period) const {
  proto::History sum;
  sum.set_first(
      std::max({period.first(), period.last() - kSamplesKept, first_.value_or(period.last() + 1)}));
  for (int64_t number = sum.first(); number <= period.last(); ++number) sum.add_samples();
  if (scope.all()) AddTo(sum, sum_);
  for (const std::string& vhost : scope.vhosts()) {
    if (const auto found = vhosts_.find(vhost); found != vhosts_.end()) AddTo(sum, found->second);
  }
  return sum;
}

void History::AddTo(proto::History& sum, const Series& series) {
  for (int64_t number = sum.first(); Figures & sample : *sum.mutable_samples()) {
    const auto later = std::ranges::upper_bound(series, number++, {}, &Change::number);
    if (later == series.begin()) continue;
    for (int kind = 0; const uint64_t count : std::prev(later)->counts) {
      Add(sample, static_cast<Figures::Kind>(kind++), count);
    }
  }
}

}  // namespace quorate::management
