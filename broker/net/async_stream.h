#pragma once

#include <boost/asio/buffer.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/io_context.hpp>
#include <memory>
#include <utility>

#include "base/lifetime.h"
#include "broker/net/byte_queue.h"
#include "broker/net/socket.h"

namespace quorate::net {

// A Socket as one of Asio's streams, for a library that is written against those. A write never
// waits: it goes whole into a buffer, which the owner keeps small. No handler runs once the stream
// has gone.
class AsyncStream final : private SocketObserver {
 public:
  using ErrorCode = boost::system::error_code;

  // A write fails while this much is unwritten.
  static constexpr size_t kMostUnwritten = 256 << 10;

  // `on_change` is called when there is input, room or an end, and when a read starts to wait. It
  // is never called inside a call to the stream.
  AsyncStream(boost::asio::io_context& context, std::unique_ptr<Socket> socket, Task on_change)
      : context_(context), socket_(std::move(socket)), on_change_(std::move(on_change)) {}

  void Start() { socket_->Start(*this); }
  void SetReading(bool reading);
  // Writes what it can of the buffer.
  void Flush();
  void CallOwnerSoon();
  // Nothing more may be asked of the stream.
  void Close();

  Socket& socket() const { return *socket_; }
  // What has arrived and has not been read.
  ByteQueue& input() { return input_; }
  size_t unwritten() const { return output_.size(); }
  bool is_read_waiting() const { return reader_ != nullptr; }
  bool has_input_ended() const { return has_input_ended_; }

  // NOLINTBEGIN(readability-identifier-naming): Asio gives these names.
  using executor_type = boost::asio::io_context::executor_type;

  executor_type get_executor() const { return context_.get_executor(); }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    Read(*boost::asio::buffer_sequence_begin(buffers), std::forward<Handler>(handler));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    ErrorCode error;
    const size_t size = write_some(buffers, error);
    Flush();
    Complete(std::forward<Handler>(handler), error, size);
  }

  // Flush() must follow.
  template <typename Buffers>
  size_t write_some(const Buffers& buffers, ErrorCode& error) {
    error = unwritten() < kMostUnwritten ? ErrorCode() : boost::asio::error::no_buffer_space;
    if (error) return 0;
    const size_t before = unwritten();
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto next = boost::asio::buffer_sequence_begin(buffers); next != end; ++next) {
      const boost::asio::const_buffer part = *next;
      output_.back().append(static_cast<const char*>(part.data()), part.size());
    }
    return unwritten() - before;
  }

  // A stream that writes without a handler must declare these too. Nothing calls them.
  template <typename Buffers>
  size_t write_some(const Buffers& buffers);
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);
  template <typename Buffers>
  size_t read_some(const Buffers& buffers, ErrorCode& error);
  // NOLINTEND(readability-identifier-naming)

  using Completion = absl::AnyInvocable<void(ErrorCode, size_t)>;
  void Complete(Completion completion, ErrorCode error, size_t size);

 private:
  void Read(boost::asio::mutable_buffer buffer, Completion completion);
  void ServeReader();

  void OnRead(std::string_view bytes) override;
  void OnWritable() override;
  void OnDisconnected() override;

  boost::asio::io_context& context_;
  std::unique_ptr<Socket> socket_;
  Task on_change_;
  ByteQueue input_;
  ByteQueue output_;
  Completion reader_;
  boost::asio::mutable_buffer read_buffer_;
  bool is_reading_ = true;
  bool is_socket_full_ = false;
  bool has_input_ended_ = false;
  bool will_call_owner_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::net
