#include "broker/amqp091/output.h"

#include <utility>

#include "broker/amqp091/codec/frame.h"

namespace quorate::amqp091 {
namespace {

// About this much of a shared body is framed at a time.
constexpr size_t kFramingStep = 256 << 10;

}  // namespace

void Output::AppendBody(uint16_t channel, SharedBytes body, size_t frame_max) {
  const size_t payload_max = frame_max - kFrameOverhead;
  const size_t frames = (body.size() + payload_max - 1) / payload_max;
  earlier_size_ += bytes_.size() + body.size() + frames * kFrameOverhead;
  // A copy, because the buffer may have room for far more than it holds.
  Part part{.body = std::move(body), .channel = channel, .frame_max = frame_max};
  part.bytes.back() = bytes_.view();
  bytes_.Clear();
  earlier_.push_back(std::move(part));
}

bool Output::Write(net::ByteQueue& bytes, net::Socket& socket) {
  const size_t taken = bytes.empty() ? 0 : socket.Write(bytes.view());
  bytes.Consume(taken);
  written_ += taken;
  return bytes.empty();
}

bool Output::WriteEarlierParts(net::Socket& socket) {
  while (!earlier_.empty()) {
    Part& part = earlier_.front();
    while (!part.body.empty() && part.bytes.size() < kFramingStep) {
      const std::string_view payload = part.body.view().substr(0, part.frame_max - kFrameOverhead);
      amqp091::AppendBody(part.bytes.back(), part.channel, payload, part.frame_max);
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

size_t Output::WriteTo(net::Socket& socket) {
  const uint64_t written_before = written_;
  if (WriteEarlierParts(socket)) Write(bytes_, socket);
  return written_ - written_before;
}

void Output::Discard() {
  earlier_.clear();
  earlier_size_ = 0;
  bytes_.Clear();
}

void Output::Shrink() {
  bytes_.Shrink();
  if (earlier_.empty()) earlier_.clear();
}

}  // namespace quorate::amqp091
