#include "broker/net/pipe.h"

#include <array>
#include <string>

namespace quorate::net {
namespace {

constexpr size_t kPipeBytes = 256 << 10;

struct PipeSide {
  Loop* loop = nullptr;
  // Null until it starts, and once it has closed.
  SocketObserver* observer = nullptr;
  std::string unread;
  bool is_reading = true;
  bool is_closed = false;
  bool awaits_room = false;
  bool will_be_served = false;
  bool knows_of_end = false;
};

using PipeSides = std::array<PipeSide, 2>;

void ServeSoon(const std::shared_ptr<PipeSides>& sides, size_t index);

void ServeSide(const std::shared_ptr<PipeSides>& sides, size_t index) {
  PipeSide& side = sides->at(index);
  const PipeSide& other = sides->at(1 - index);
  side.will_be_served = false;
  if (side.observer != nullptr && side.awaits_room && other.unread.size() < kPipeBytes) {
    side.awaits_room = false;
    side.observer->OnWritable();
  }
  if (side.observer == nullptr || !side.is_reading) return;
  if (side.unread.empty()) {
    if (other.is_closed && !std::exchange(side.knows_of_end, true)) side.observer->OnDisconnected();
    return;
  }
  if (other.awaits_room) ServeSoon(sides, 1 - index);
  if (other.is_closed) ServeSoon(sides, index);
  side.observer->OnRead(std::exchange(side.unread, {}));
}

void ServeSoon(const std::shared_ptr<PipeSides>& sides, size_t index) {
  PipeSide& side = sides->at(index);
  if (!side.is_closed && !std::exchange(side.will_be_served, true))
    side.loop->Post([sides, index] { ServeSide(sides, index); });
}

class PipeSocket final : public Socket {
 public:
  PipeSocket(std::shared_ptr<PipeSides> sides, size_t index)
      : sides_(std::move(sides)), index_(index) {}
  ~PipeSocket() override {
    own().observer = nullptr;
    own().is_closed = true;
    ServeSoon(sides_, 1 - index_);
  }

  void Start(SocketObserver& observer) override {
    own().observer = &observer;
    SetReading(true);
  }

  size_t Write(std::string_view bytes) override {
    if (other().is_closed) return 0;
    const size_t taken = std::min(bytes.size(), kPipeBytes - other().unread.size());
    other().unread.append(bytes.substr(0, taken));
    own().awaits_room = taken < bytes.size();
    ServeSoon(sides_, 1 - index_);
    return taken;
  }

  void SetReading(bool reading) override {
    own().is_reading = reading;
    if (reading) ServeSoon(sides_, index_);
  }

  bool IsPeerGone() override { return other().is_closed; }
  std::optional<tls::SessionInfo> DescribeTls() const override { return std::nullopt; }

 private:
  PipeSide& own() { return sides_->at(index_); }
  PipeSide& other() { return sides_->at(1 - index_); }

  const std::shared_ptr<PipeSides> sides_;
  const size_t index_;
};

}  // namespace

std::pair<std::unique_ptr<Socket>, std::unique_ptr<Socket>> NewPipe(Loop& first, Loop& second) {
  const auto sides = std::make_shared<PipeSides>(PipeSides{PipeSide{&first}, PipeSide{&second}});
  return {std::make_unique<PipeSocket>(sides, 0), std::make_unique<PipeSocket>(sides, 1)};
}

}  // namespace quorate::net
