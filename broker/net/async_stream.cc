#include "broker/net/async_stream.h"

#include <boost/asio/post.hpp>

namespace quorate::net {

void AsyncStream::SetReading(bool reading) {
  reading = reading && !has_input_ended_;
  if (reading != std::exchange(is_reading_, reading)) socket_->SetReading(reading);
}

void AsyncStream::Flush() {
  if (!socket_ || is_socket_full_ || output_.empty()) return;
  output_.Consume(socket_->Write(output_.view()));
  is_socket_full_ = !output_.empty();
  if (output_.empty()) output_.Shrink();
}

void AsyncStream::CallOwnerSoon() {
  if (std::exchange(will_call_owner_, true)) return;
  boost::asio::post(context_, lifetime_.Guard([this] {
    will_call_owner_ = false;
    if (socket_) on_change_();
  }));
}

void AsyncStream::Close() {
  socket_.reset();
  lifetime_.Reset();
}

void AsyncStream::Complete(Completion completion, ErrorCode error, size_t size) {
  boost::asio::post(context_, lifetime_.Guard([completion = std::move(completion), error,
                                               size]() mutable { completion(error, size); }));
}

void AsyncStream::Read(boost::asio::mutable_buffer buffer, Completion completion) {
  read_buffer_ = buffer;
  reader_ = std::move(completion);
  ServeReader();
  if (reader_) CallOwnerSoon();
}

void AsyncStream::ServeReader() {
  if (!reader_ || (input_.empty() && !has_input_ended_)) return;
  const ErrorCode error = input_.empty() ? boost::asio::error::eof : ErrorCode();
  const size_t size = boost::asio::buffer_copy(read_buffer_, boost::asio::buffer(input_.view()));
  input_.Consume(size);
  if (input_.empty()) input_.Shrink();
  Complete(std::exchange(reader_, nullptr), error, size);
}

void AsyncStream::OnRead(std::string_view bytes) {
  input_.back().append(bytes);
  ServeReader();
  on_change_();
}

void AsyncStream::OnWritable() {
  is_socket_full_ = false;
  Flush();
  on_change_();
}

void AsyncStream::OnDisconnected() {
  has_input_ended_ = true;
  SetReading(false);
  ServeReader();
  on_change_();
}

}  // namespace quorate::net
