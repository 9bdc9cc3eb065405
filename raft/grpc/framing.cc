#include "raft/grpc/framing.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "base/coding.h"

namespace quorate::raft {
namespace {

// Below this, copying costs less than another slice does.
constexpr size_t kMinSharedBytes = 4096;
constexpr size_t kMaxVarintBytes = 10;

size_t PartSize(const SharedBytes& part) {
  size_t size = part.size() + 1;
  for (size_t rest = part.size(); rest >= 0x80; rest >>= 7) ++size;
  return size;
}

class PieceReader {
 public:
  explicit PieceReader(std::span<const std::string_view> pieces) : pieces_(pieces) {
    for (const std::string_view piece : pieces) remaining_ += piece.size();
  }

  size_t remaining() const { return remaining_; }

  // `out` must be no larger than remaining().
  void CopyTo(std::span<char> out) {
    remaining_ -= out.size();
    while (!out.empty()) {
      if (current_.empty()) {
        current_ = pieces_.front();
        pieces_ = pieces_.subspan(1);
      }
      const size_t copied = current_.copy(out.data(), out.size());
      current_.remove_prefix(copied);
      out = out.subspan(copied);
    }
  }

 private:
  std::span<const std::string_view> pieces_;
  std::string_view current_;
  size_t remaining_ = 0;
};

}  // namespace

size_t FramedSize(const Packet& packet) {
  size_t size = sizeof(uint32_t) + kMaxVarintBytes + packet.header.size();
  for (const SharedBytes& payload : packet.payloads) size += kMaxVarintBytes + payload.size();
  return size;
}

std::vector<SharedBytes> EncodeFrame(std::span<const Packet> packets) {
  std::vector<SharedBytes> pieces;
  std::string copied;
  const auto put = [&](const SharedBytes& part) {
    PutVarint(copied, part.size());
    if (part.size() < kMinSharedBytes) {
      copied.append(part.view());
    } else {
      pieces.emplace_back(std::exchange(copied, {}));
      pieces.push_back(part);
    }
  };
  for (const Packet& packet : packets) {
    size_t size = PartSize(packet.header);
    for (const SharedBytes& payload : packet.payloads) size += PartSize(payload);
    PutFixed(copied, static_cast<uint32_t>(size));
    put(packet.header);
    std::ranges::for_each(packet.payloads, put);
  }
  if (!copied.empty()) pieces.emplace_back(std::move(copied));
  return pieces;
}

absl::StatusOr<std::vector<Packet>> DecodeFrame(std::span<const std::string_view> pieces) {
  const auto cut_short = [] { return absl::InvalidArgumentError("a packet is cut short"); };
  std::vector<Packet> packets;
  PieceReader frame(pieces);
  while (frame.remaining() > 0) {
    std::array<char, sizeof(uint32_t)> prefix{};
    if (frame.remaining() < prefix.size()) return cut_short();
    frame.CopyTo(prefix);
    const size_t size = ByteReader({prefix.data(), prefix.size()}).Fixed<uint32_t>();
    if (frame.remaining() < size) return cut_short();

    const std::shared_ptr<char[]> buffer = std::make_unique_for_overwrite<char[]>(size);
    frame.CopyTo({buffer.get(), size});
    ByteReader parts({buffer.get(), size});
    Packet& packet = packets.emplace_back();
    packet.header = {buffer, parts.Bytes(parts.Varint())};
    while (!parts.empty()) packet.payloads.emplace_back(buffer, parts.Bytes(parts.Varint()));
    if (!parts.ok()) return cut_short();
  }
  return packets;
}

}  // namespace quorate::raft
