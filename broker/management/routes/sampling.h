#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "broker/management/monitoring/figures.h"
#include "broker/management/routes/call.h"

namespace quorate::management {

// The past samples that a request asks for with `lengths_age`, `lengths_incr`, `msg_rates_age` and
// `msg_rates_incr`.
class Sampling {
 public:
  // Adds to `question` what it needs.
  static absl::StatusOr<Sampling> Parse(const Call& call, proto::SurveyQuestion& question);

  // As the functions in figures.h, with the samples that were asked for.
  void WriteDepth(JsonWriter& out, const Figures& now, const ClusterView& view) const;
  void WriteDepth(JsonWriter& out, const proto::QueueFigures& queue) const;
  void WriteClientTraffic(JsonWriter& out, const Figures& now, const ClusterView& view) const;

 private:
  // Counted in samples.
  struct Span {
    int64_t age = 0;
    int64_t step = 1;
  };

  static std::optional<Span> ReadSpan(JsonObject& query, std::string_view age,
                                      std::string_view step);
  Samples Sum(Span span, const std::vector<const proto::History*>& histories) const;

  int64_t newest_ = 0;
  std::optional<Span> lengths_;
  std::optional<Span> rates_;
};

}  // namespace quorate::management
