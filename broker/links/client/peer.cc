#include "broker/links/client/peer.h"

#include <utility>

namespace quorate::links {
namespace {

constexpr size_t kMostUnwritten = 1 << 20;
constexpr size_t kMostHeld = 8 << 20;
// A peer may always hold this much, so that a link that is stuck stops no other.
constexpr size_t kLittleHeld = 128 << 10;
// A longer gap between ticks shows that this process stood still.
constexpr Duration kLongestTick = std::chrono::seconds(1);

}  // namespace

Peer::Peer(Loop& loop, CargoBudget& budget, Address address, std::string name,
           std::unique_ptr<net::Socket> socket, std::function<void()> wake)
    : loop_(loop),
      budget_(budget),
      address_(std::move(address)),
      name_(std::move(name)),
      wake_(std::move(wake)),
      socket_(std::move(socket)),
      started_at_(loop.Now()),
      ticked_at_(started_at_),
      read_at_(started_at_),
      written_at_(started_at_),
      flush_(loop, [this] { Flush(); }),
      resume_(loop, [this] { Resume(); }) {
  socket_->Start(*this);
}

Peer::~Peer() { budget_.bytes -= held_bytes_; }

// The connection.

void Peer::Tick() {
  if (ended()) return;
  const Instant now = loop_.Now();
  // Whatever the broker has said may be waiting in the socket.
  const bool was_deaf = now - std::exchange(ticked_at_, now) > kLongestTick || is_held_back_;
  if (was_deaf) read_at_ = now;
  ResumeSoon();
  if (now - read_at_ > kLongestTick) input_.Shrink();
  if (now - written_at_ > kLongestTick) output_.Shrink();
  CheckTime(now, was_deaf);
}

bool Peer::is_greeting_overdue() const {
  return state_ == State::kGreeting && loop_.Now() - started_at_ > address_.place.timeout;
}

void Peer::Close() {
  if (state_ == State::kGreeting) return End("");
  if (!open()) return;
  state_ = State::kClosing;
  SendClose();
}

void Peer::End(std::string failure) {
  if (ended()) return;
  Flush();
  if (state_ != State::kClosing) failure_ = std::move(failure);
  state_ = State::kEnded;
  socket_.reset();
  EndChannels({amqp091::ReplyCode::kConnectionForced, failure_});
  wake_();
}

void Peer::OnDisconnected() {
  End(state_ == State::kGreeting ? "it closed the connection before the login was over"
                                 : "the connection was lost");
}

// Output.

std::string& Peer::Output() {
  flush_.Schedule();
  return output_.back();
}

void Peer::Flush() {
  if (socket_ == nullptr || is_socket_full_ || output_.empty()) return;
  const bool could_publish = MayPublish();
  output_.Consume(socket_->Write(output_.view()));
  written_at_ = loop_.Now();
  is_socket_full_ = !output_.empty();
  if (!could_publish && MayPublish()) wake_();
}

void Peer::OnWritable() {
  is_socket_full_ = false;
  Flush();
}

bool Peer::MayPublish() const {
  return open() && alarm_.empty() && output_.size() < kMostUnwritten;
}

// Input.

void Peer::OnRead(std::string_view bytes) {
  read_at_ = loop_.Now();
  if (input_.empty()) {
    bytes.remove_prefix(Parse(bytes));
    input_.back().append(bytes);
  } else {
    input_.back().append(bytes);
    input_.Consume(Parse(input_.view()));
  }
  if (is_held_back_ && !ended()) socket_->SetReading(false);
}

void Peer::Resume() {
  if (!is_held_back_ || ended()) return;
  input_.Consume(Parse(input_.view()));
  if (!is_held_back_ && !ended()) socket_->SetReading(true);
}

void Peer::ResumeSoon() {
  if (is_held_back_) resume_.Schedule();
}

bool Peer::HasRoomForMessage(uint64_t bytes) const {
  return (held_bytes_ < kLittleHeld && bytes < kLittleHeld) ||
         (held_bytes_ < kMostHeld && budget_.bytes < budget_.most_bytes);
}

void Peer::Hold(size_t cost) {
  held_bytes_ += cost;
  budget_.bytes += cost;
}

void Peer::Release(size_t cost) {
  held_bytes_ -= cost;
  budget_.bytes -= cost;
  ResumeSoon();
}

}  // namespace quorate::links
