#include "broker/queue/messages/receipt_series.h"

#include <algorithm>

namespace quorate::queue {

void ReceiptSeries::Assign(uint64_t id, uint64_t current, uint64_t first_live) {
  // A message that outlasts so many leaders changes its series, and may then be doubled.
  constexpr size_t kMostSpans = 64;
  if (id < end_ || current == 0) return;
  if (spans_.empty() || spans_.back().series != current) {
    spans_.push_back({end_, current});
    while (spans_.size() > kMostSpans || (spans_.size() > 1 && spans_[1].begin <= first_live))
      spans_.erase(spans_.begin());
  }
  end_ = id + 1;
}

uint64_t ReceiptSeries::Of(uint64_t id) const {
  if (id >= end_) return 0;
  const auto next =
      std::ranges::upper_bound(spans_.begin() + 1, spans_.end(), id, {}, &Span::begin);
  return std::prev(next)->series;
}

void ReceiptSeries::Save(proto::SavedLane& saved) const {
  for (const auto& [begin, series] : spans_) {
    saved.add_series_begin(begin);
    saved.add_series(series);
  }
  saved.set_series_end(end_);
}

bool ReceiptSeries::Restore(const proto::SavedLane& saved) {
  if (saved.series_begin_size() != saved.series_size() ||
      saved.series().empty() != (saved.series_end() == 0))
    return false;
  for (int i = 0; i < saved.series_size(); ++i)
    spans_.push_back({saved.series_begin(i), saved.series(i)});
  end_ = saved.series_end();
  return std::ranges::is_sorted(spans_, {}, &Span::begin);
}

}  // namespace quorate::queue
