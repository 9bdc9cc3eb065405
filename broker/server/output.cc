#include "broker/server/output.h"

#include <utility>

namespace quorate::server {
namespace {

// Deliveries share a marker up to this cost, and count as written when the last of them is.
constexpr uint64_t kMaxMarkerCost = 32 << 10;

}  // namespace

void Output::Mark(Observer& observer, const Deliveries& deliveries) {
  const uint64_t end = written_ + size();
  windowed_bytes_ += deliveries.windowed_bytes;
  if (!markers_.empty() && markers_.back().identity == &observer &&
      !markers_.back().observer.expired()) {
    Deliveries& earlier = markers_.back().deliveries;
    if (earlier.first_number + earlier.count == deliveries.first_number &&
        earlier.cost + deliveries.cost <= kMaxMarkerCost) {
      earlier.count += deliveries.count;
      earlier.cost += deliveries.cost;
      earlier.windowed_bytes += deliveries.windowed_bytes;
      markers_.back().end = end;
      return;
    }
  }
  markers_.push_back({end, deliveries, observer.weak_from_this(), &observer});
}

size_t Output::WriteTo(Socket& socket) {
  if (bytes_.empty()) return 0;
  const size_t taken = socket.Write(bytes_.view());
  bytes_.Consume(taken);
  written_ += taken;
  while (!markers_.empty() && markers_.front().end <= written_) {
    const Marker marker = std::move(markers_.front());
    markers_.pop_front();
    windowed_bytes_ -= marker.deliveries.windowed_bytes;
    if (const auto observer = marker.observer.lock()) observer->OnWritten(marker.deliveries);
  }
  return taken;
}

void Output::Discard() {
  bytes_.Clear();
  markers_.clear();
  windowed_bytes_ = 0;
}

void Output::Shrink() {
  bytes_.Shrink();
  if (markers_.empty()) markers_.clear();
}

}  // namespace quorate::server
