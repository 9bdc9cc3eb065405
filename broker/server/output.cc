#include "broker/server/output.h"

#include <utility>

#include "broker/amqp/frame.h"

namespace quorate::server {
namespace {

// Deliveries share a marker up to this cost, and count as written when the last of them is.
constexpr uint64_t kMaxMarkerCost = 32 << 10;
// About this much of a shared body is framed at a time.
constexpr size_t kFramingStep = 256 << 10;

}  // namespace

void Output::AppendBody(uint16_t channel, SharedBytes body, size_t frame_max) {
  const size_t payload_max = frame_max - amqp::kFrameOverhead;
  const size_t frames = (body.size() + payload_max - 1) / payload_max;
  earlier_size_ += bytes_.size() + body.size() + frames * amqp::kFrameOverhead;
  // A copy, because the buffer may have room for far more than it holds.
  Part part{.body = std::move(body), .channel = channel, .frame_max = frame_max};
  part.bytes.back() = bytes_.view();
  bytes_.Clear();
  earlier_.push_back(std::move(part));
}

void Output::Mark(Observer& observer, const Deliveries& deliveries) {
  const uint64_t end = written_ + size();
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

bool Output::Write(ByteQueue& bytes, Socket& socket) {
  const size_t taken = bytes.empty() ? 0 : socket.Write(bytes.view());
  bytes.Consume(taken);
  written_ += taken;
  return bytes.empty();
}

bool Output::WriteEarlierParts(Socket& socket) {
  while (!earlier_.empty()) {
    Part& part = earlier_.front();
    while (!part.body.empty() && part.bytes.size() < kFramingStep) {
      const std::string_view payload =
          part.body.view().substr(0, part.frame_max - amqp::kFrameOverhead);
      amqp::AppendBody(part.bytes.back(), part.channel, payload, part.frame_max);
      part.body = part.body.Share(part.body.view().substr(payload.size()));
    }
    const size_t waiting = part.bytes.size();
    const bool took_all = Write(part.bytes, socket);
    earlier_size_ -= waiting - part.bytes.size();
    if (!took_all) return false;
    if (part.body.empty()) earlier_.pop_front();
  }
  return true;
}

size_t Output::WriteTo(Socket& socket) {
  const uint64_t written_before = written_;
  if (WriteEarlierParts(socket)) Write(bytes_, socket);
  while (!markers_.empty() && markers_.front().end <= written_) {
    const Marker marker = std::move(markers_.front());
    markers_.pop_front();
    if (const auto observer = marker.observer.lock()) observer->OnWritten(marker.deliveries);
  }
  return written_ - written_before;
}

void Output::Discard() {
  earlier_.clear();
  earlier_size_ = 0;
  bytes_.Clear();
  markers_.clear();
}

void Output::Shrink() {
  bytes_.Shrink();
  if (earlier_.empty()) earlier_.clear();
  if (markers_.empty()) markers_.clear();
}

}  // namespace quorate::server
