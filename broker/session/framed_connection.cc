#include "broker/session/framed_connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/client_log.h"

namespace quorate::session {

namespace {

constexpr Duration kTick = LoopClients::kTick;
// How long a closing client has to hang up after our last byte, and may go without reading before.
constexpr Duration kLinger = std::chrono::seconds(1);
constexpr Duration kLongestDrain = std::chrono::seconds(30);

}  // namespace

FramedConnection::FramedConnection(LoopClients& clients, std::unique_ptr<net::Socket> socket,
                                   net::Link link)
    : Connection(clients, std::move(link)), socket_(std::move(socket)), slice_(clients.loop()) {}

void FramedConnection::Start(std::string_view received) {
  socket_->Start(*this);
  if (!received.empty()) OnRead(received);
}

void FramedConnection::Flush() {
  if (!socket_) return output_.Clear();
  if (is_socket_full_ || output_.empty()) return;
  const std::string_view bytes = output_.view();
  output_.Consume(WriteParts({&bytes, 1}));
}

size_t FramedConnection::WriteParts(std::span<const std::string_view> parts) {
  const size_t taken = socket_->WriteParts(parts);
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  is_socket_full_ = taken < size;
  written_ += taken;
  if (taken > 0) time_since_write_ = Duration(0);
  return taken;
}

void FramedConnection::OnWritable() {
  is_socket_full_ = false;
  RequestTurn();
}

void FramedConnection::OnRead(std::string_view bytes) {
  if (bytes_received_ == 0) set_tls(socket_->DescribeTls());
  bytes_received_ += bytes.size();
  time_since_read_ = Duration(0);
  slice_.Begin();
  RequestTurn();
  BeforeInput();
  // Only a frame that straddles two reads is copied.
  while (!input_.empty() && !bytes.empty() && !has_frames_waiting_) {
    const std::string_view part = bytes.substr(0, SizeOfNextFrame(input_.view()) - input_.size());
    input_.back().append(part);
    bytes.remove_prefix(part.size());
    input_.Consume(Parse(input_.view()));
  }
  if (!has_frames_waiting_) bytes.remove_prefix(Parse(bytes));
  input_.back().append(bytes);
}

void FramedConnection::ResumeInput() {
  if (!has_frames_waiting_ || !MayRead()) return;
  has_frames_waiting_ = false;
  input_.Consume(Parse(input_.view()));
}

bool FramedConnection::UpdateReading() {
  const bool may_read = MayRead();
  const bool wants_more = may_read && !has_frames_waiting_;
  if (socket_ && wants_more != std::exchange(reading_, wants_more)) socket_->SetReading(wants_more);
  return has_frames_waiting_ && may_read;
}

void FramedConnection::OnDisconnected() {
  socket_.reset();
  RequestTurn();
}

void FramedConnection::Drop(std::string_view reason) {
  LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": dropped: ", reason);
  socket_.reset();
  Close();
}

bool FramedConnection::CountTick() {
  if (!socket_ || !reading_) RequestTurn();
  if (!socket_) return false;
  time_since_write_ += kTick;
  time_since_read_ = reading_ ? time_since_read_ + kTick : Duration(0);
  if (output_.empty() || time_since_write_ > kTick) output_.Shrink();
  if (time_since_read_ > kTick) input_.Shrink();
  TickSession(/*is_heard=*/reading_, bytes_received_);
  return socket_ != nullptr;
}

void FramedConnection::CheckLingering(Duration time_lingering, bool has_failed) {
  if (std::min(time_lingering, time_since_write_) >
      (output_.empty() || has_failed ? kLinger : kLongestDrain))
    OnDisconnected();
}

bool FramedConnection::CheckClient(bool is_in_handshake, Duration time_in_state,
                                   Duration heartbeat) {
  const Duration handshake_timeout = clients().options().handshake_timeout;
  const bool awaits_reader = is_socket_full_ || unwindowed_output() >= kMaxUnwindowedOutput;
  if (is_in_handshake && time_in_state > handshake_timeout) {
    Drop(Text("the handshake took longer than ", handshake_timeout.count(), " ms"));
  } else if (!output_.empty() && MustDropReader(time_since_write_)) {
    Drop(Text("the client has stopped reading, and others need the memory of its ",
              output_size().unwritten, " bytes"));
  } else if ((blocked() || (awaits_reader && !reading_)) && socket_->IsPeerGone()) {
    OnDisconnected();
  } else if (heartbeat > Duration(0) && time_since_read_ > 2 * heartbeat) {
    Drop(Text("missed heartbeats from client, timeout: ", heartbeat.count() / 1000, "s"));
  }
  return socket_ != nullptr;
}

}  // namespace quorate::session
