#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "base/time.h"
#include "broker/management/monitoring/figures.h"
#include "proto/survey.pb.h"

namespace quorate::management {

// Every node samples on the multiples of this since the epoch, so that their samples add up.
inline constexpr Duration kHistoryStep = std::chrono::seconds(5);
inline constexpr Duration kHistoryLength = std::chrono::minutes(10);

// That of the last sample that was due.
constexpr int64_t SampleNumber(WallTime time) { return time.time_since_epoch() / kHistoryStep; }

// The last ten minutes of some counts, for each virtual host or queue and for all together. Only
// changes take memory.
class History {
 public:
  using Sample = std::map<std::string, proto::Figures, std::less<>>;
  // Totals only grow, so one that falls belongs to a new virtual host of the same name.
  enum class Kind { kLevels, kTotals };
  // Each may take 24 KiB. The other names count only toward the sum.
  static constexpr size_t kMostSeries = 1000;

  explicit History(Kind kind) : kind_(kind) {}

  // The counts hold until the next call. Those of a virtual host that is absent are zero; the name
  // "" counts only toward the sum.
  void Record(int64_t number, const Sample& sample);

  // Whether it has a series for that name, or room for one.
  bool MayKeep(std::string_view name) const {
    return vhosts_.size() < kMostSeries || vhosts_.contains(name);
  }
  proto::History Read(const proto::SurveyQuestion::Scope& scope,
                      const proto::SurveyQuestion::Period& period) const;

 private:
  struct Change {
    int64_t number = 0;
    absl::InlinedVector<uint64_t, 2> counts;
  };
  using Series = std::vector<Change>;

  void Extend(Series& series, int64_t number, const proto::Figures& figures) const;
  static void AddTo(proto::History& sum, const Series& series);

  Kind kind_;
  std::optional<int64_t> first_;
  Series sum_;
  std::map<std::string, Series, std::less<>> vhosts_;
};

inline constexpr Duration kSamplePeriod = std::chrono::seconds(5);

// Gives rates to the first `kKinds` counts of many things, from a sample that is one to two periods
// old. So a rate is steady however often it is read.
template <typename Key, size_t kKinds>
class RateMeter {
 public:
  // Call it every kSamplePeriod, and then Record() for each thing.
  void BeginSample(Instant now) { older_ = std::exchange(newer_, Sample{now}); }

  // Stands for BeginSample() and every Record(), when nothing has changed since the last of them.
  void RepeatSample(Instant now) {
    older_ = newer_;
    if (newer_) newer_->time = now;
  }

  void Record(const Key& key, const Figures& figures) {
    std::array<uint64_t, kKinds> counts{};
    std::copy_n(figures.counts().begin(), std::min<size_t>(kKinds, figures.counts_size()),
                counts.begin());
    if (counts != std::array<uint64_t, kKinds>{}) (*newer_->counts)[key] = counts;
  }

  bool Knows(const Key& key) const { return older_ && older_->counts->contains(key); }

  // A thing that is in no sample began at zero. Before the first sample there are no rates.
  void AddRates(const Key& key, Instant now, Figures& figures) const {
    const std::optional<Sample>& sample = older_ ? older_ : newer_;
    if (!sample) return;
    const auto found = sample->counts->find(key);
    const double seconds = std::max(1.0, std::chrono::duration<double>(now - sample->time).count());
    for (size_t i = 0; i < kKinds; ++i) {
      const auto kind = static_cast<Figures::Kind>(i);
      const uint64_t count = CountOf(figures, kind);
      uint64_t before = found == sample->counts->end() ? 0 : found->second[i];
      // A total that fell belongs to a new thing of the same name.
      if (count < before && kind != Figures::READY && kind != Figures::UNACKNOWLEDGED) before = 0;
      Add(figures, kind, 0, static_cast<double>(static_cast<int64_t>(count - before)) / seconds);
    }
  }

 private:
  using Counts = absl::flat_hash_map<Key, std::array<uint64_t, kKinds>>;
  struct Sample {
    Instant time;
    std::shared_ptr<Counts> counts = std::make_shared<Counts>();
  };

  std::optional<Sample> older_;
  std::optional<Sample> newer_;
};

}  // namespace quorate::management
