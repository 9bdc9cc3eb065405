#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/time.h"
#include "proto/survey.pb.h"

namespace quorate::management {

// Every node samples on the multiples of this since the epoch, so that their samples add up.
inline constexpr Duration kHistoryStep = std::chrono::seconds(5);
inline constexpr Duration kHistoryLength = std::chrono::minutes(10);

// That of the last sample that was due.
constexpr int64_t SampleNumber(WallTime time) { return time.time_since_epoch() / kHistoryStep; }

// The last ten minutes of some counts, for each virtual host and for all together. Only changes
// take memory.
class History {
 public:
  using Sample = std::map<std::string, proto::Figures, std::less<>>;
  // Totals only grow, so one that falls belongs to a new virtual host of the same name.
  enum class Kind { kLevels, kTotals };

  explicit History(Kind kind) : kind_(kind) {}

  // The counts hold until the next call. Those of a virtual host that is absent are zero; the name
  // "" counts only toward the sum.
  void Record(int64_t number, const Sample& sample);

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

}  // namespace quorate::management
