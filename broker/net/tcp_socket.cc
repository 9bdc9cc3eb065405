#include "broker/net/tcp_socket.h"

#include <poll.h>

#include <boost/asio/post.hpp>
#include <utility>

namespace quorate::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// Waits until a socket is ready before it reads, so that all the sockets of a loop can share one
// buffer and an idle one holds none.
class Pump : public std::enable_shared_from_this<Pump> {
 public:
  Pump(TcpStream stream, std::unique_ptr<Transport> transport, std::span<char> buffer)
      : stream_(std::move(stream)), transport_(std::move(transport)), buffer_(buffer) {}

  const Transport& transport() const { return *transport_; }

  void Start(SocketObserver& observer) {
    observer_ = &observer;
    SetReading(true);
  }

  void Close() {
    observer_ = nullptr;
    transport_.reset();
    error_code ignored;
    stream_.close(ignored);  // NOLINT(bugprone-unused-return-value): it repeats `ignored`.
  }

  size_t Write(std::string_view bytes) { return Conclude(transport_->Write(bytes), bytes.size()); }

  size_t WriteParts(std::span<const std::string_view> parts) {
    size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    return Conclude(transport_->WriteParts(parts), size);
  }

  void SetReading(bool reading) {
    reading_ = reading;
    AwaitInput();
  }

  bool IsPeerGone() {
    pollfd request{.fd = stream_.native_handle(), .events = POLLRDHUP};
    return read_needs_ == Transport::Next::kEnded || poll(&request, 1, 0) > 0;
  }

 private:
  size_t Conclude(Transport::Progress write, size_t size) {
    // An end shows when the socket is read, or in IsPeerGone().
    if (write.bytes < size && write.next != Transport::Next::kEnded) {
      stream_.async_wait(TcpStream::wait_write, [self = shared_from_this()](error_code /*error*/) {
        if (self->observer_ != nullptr) self->observer_->OnWritable();
      });
    }
    return write.bytes;
  }

  void AwaitInput() {
    if (observer_ == nullptr || !reading_ || std::exchange(awaiting_input_, true)) return;
    if (read_needs_ == Transport::Next::kEnded) {
      asio::post(stream_.get_executor(), [self = shared_from_this()] { self->Read(); });
      return;
    }
    stream_.async_wait(
        read_needs_ == Transport::Next::kReadable ? TcpStream::wait_read : TcpStream::wait_write,
        [self = shared_from_this()](error_code /*error*/) { self->Read(); });
  }

  // One buffer at a time, so that a busy client cannot keep the loop from the others.
  void Read() {
    awaiting_input_ = false;
    if (observer_ == nullptr || !reading_) return;
    if (read_needs_ == Transport::Next::kEnded) return observer_->OnDisconnected();
    const auto [size, next] = transport_->Read(buffer_);
    read_needs_ = next;
    if (size > 0) observer_->OnRead({buffer_.data(), size});
    AwaitInput();
  }

  TcpStream stream_;
  std::unique_ptr<Transport> transport_;
  const std::span<char> buffer_;
  // Null once it is closed.
  SocketObserver* observer_ = nullptr;
  Transport::Next read_needs_ = Transport::Next::kReadable;
  bool reading_ = false;
  bool awaiting_input_ = false;
};

// The connection's hold on a pump, which its pending operations may outlive.
class TcpSocket final : public Socket {
 public:
  TcpSocket(std::shared_ptr<Pump> pump, std::atomic<size_t>& sockets)
      : pump_(std::move(pump)), sockets_(sockets) {}
  ~TcpSocket() override {
    pump_->Close();
    --sockets_;
  }

  void Start(SocketObserver& observer) override { pump_->Start(observer); }
  size_t Write(std::string_view bytes) override { return pump_->Write(bytes); }
  size_t WriteParts(std::span<const std::string_view> parts) override {
    return pump_->WriteParts(parts);
  }
  void SetReading(bool reading) override { pump_->SetReading(reading); }
  bool IsPeerGone() override { return pump_->IsPeerGone(); }
  std::optional<tls::SessionInfo> DescribeTls() const override {
    return pump_->transport().DescribeTls();
  }

 private:
  const std::shared_ptr<Pump> pump_;
  std::atomic<size_t>& sockets_;
};

}  // namespace

std::unique_ptr<Socket> NewTcpSocket(TcpStream stream, std::unique_ptr<Transport> transport,
                                     std::span<char> read_buffer, std::atomic<size_t>& sockets) {
  return std::make_unique<TcpSocket>(
      std::make_shared<Pump>(std::move(stream), std::move(transport), read_buffer), sockets);
}

}  // namespace quorate::net
