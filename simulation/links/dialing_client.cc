#include "simulation/links/dialing_client.h"

#include <utility>

namespace quorate::simulation {

void DialingClient::Advance() {
  if (socket_ == nullptr && !std::exchange(is_dialing_, true)) {
    dialer_.Dial({}, lifetime_.Guard([this](absl::StatusOr<net::Dialed> dialed) {
      is_dialing_ = false;
      if (!dialed.ok()) return;
      socket_ = std::move(dialed->socket);
      socket_->Start(*this);
      OnConnected();
      OnWritable();
    }));
  }
  if (is_open_) OnStep();
  if (socket_ != nullptr) OnWritable();
}

void DialingClient::OnRead(std::string_view bytes) {
  input_.append(bytes);
  std::string_view rest = input_;
  for (size_t size = 0; !hangs_up_ && rest.size() >= (size = SizeOfNextFrame(rest));
       rest.remove_prefix(size))
    OnBytes(rest.substr(0, size));
  input_.erase(0, input_.size() - rest.size());
  OnWritable();
}

void DialingClient::OnWritable() {
  if (hangs_up_) return OnDisconnected();
  if (!output_.empty()) output_.erase(0, socket_->Write(output_));
}

void DialingClient::OnDisconnected() {
  socket_.reset();
  input_.clear();
  output_.clear();
  is_open_ = hangs_up_ = false;
  OnClosed();
}

}  // namespace quorate::simulation
