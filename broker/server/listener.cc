#include "broker/server/listener.h"

#include <poll.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <span>
#include <utility>

#include "base/log.h"
#include "broker/server/connection_set.h"
#include "broker/server/socket.h"

namespace quorate::server {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;
// Naming the executor saves a type-erased call in every operation.
using Stream = asio::basic_stream_socket<tcp, asio::io_context::executor_type>;

constexpr size_t kReadBufferSize = 256 << 10;
constexpr std::chrono::milliseconds kAcceptRetryDelay{100};

// Waits until a socket is ready before it reads, so that all the sockets of a loop can share one
// buffer and an idle one holds none.
class Pump : public std::enable_shared_from_this<Pump> {
 public:
  Pump(Stream stream, std::span<char> buffer) : stream_(std::move(stream)), buffer_(buffer) {}

  void Start(SocketObserver& observer) {
    observer_ = &observer;
    SetReading(true);
  }

  void Close() {
    observer_ = nullptr;
    error_code ignored;
    stream_.close(ignored);  // NOLINT(bugprone-unused-return-value): it repeats `ignored`.
  }

  size_t Write(std::string_view bytes) {
    error_code error;
    const size_t written = stream_.write_some(asio::buffer(bytes), error);
    // Any other error shows when the socket is read, or in IsPeerGone().
    if (written < bytes.size() && (!error || error == asio::error::would_block)) {
      stream_.async_wait(Stream::wait_write, [self = shared_from_this()](error_code /*error*/) {
        if (self->observer_ != nullptr) self->observer_->OnWritable();
      });
    }
    return written;
  }

  void SetReading(bool reading) {
    reading_ = reading;
    AwaitInput();
  }

  bool IsPeerGone() {
    pollfd request{.fd = stream_.native_handle(), .events = POLLRDHUP};
    return poll(&request, 1, 0) > 0;
  }

 private:
  void AwaitInput() {
    if (observer_ == nullptr || !reading_ || std::exchange(awaiting_input_, true)) return;
    stream_.async_wait(Stream::wait_read,
                       [self = shared_from_this()](error_code /*error*/) { self->Read(); });
  }

  // One read at a time, so that a busy client cannot keep the loop from the others.
  void Read() {
    awaiting_input_ = false;
    if (observer_ == nullptr || !reading_) return;
    error_code error;
    const size_t size = stream_.read_some(asio::buffer(buffer_.data(), buffer_.size()), error);
    if (error && error != asio::error::would_block) return observer_->OnDisconnected();
    if (size > 0) observer_->OnRead({buffer_.data(), size});
    AwaitInput();
  }

  Stream stream_;
  const std::span<char> buffer_;
  // Null once it is closed.
  SocketObserver* observer_ = nullptr;
  bool reading_ = false;
  bool awaiting_input_ = false;
};

// The connection's hold on a pump, which its pending operations may outlive.
class TcpSocket final : public Socket {
 public:
  TcpSocket(Stream stream, std::span<char> buffer)
      : pump_(std::make_shared<Pump>(std::move(stream), buffer)) {}
  ~TcpSocket() override { pump_->Close(); }

  void Start(SocketObserver& observer) override { pump_->Start(observer); }
  size_t Write(std::string_view bytes) override { return pump_->Write(bytes); }
  void SetReading(bool reading) override { pump_->SetReading(reading); }
  bool IsPeerGone() override { return pump_->IsPeerGone(); }

 private:
  const std::shared_ptr<Pump> pump_;
};

Peer PeerAt(const tcp::endpoint& endpoint) {
  asio::ip::address address = endpoint.address();
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
  }
  const std::string host = address.to_string();
  return {.address = Text(address.is_v6() ? Text("[", host, "]") : host, ":", endpoint.port()),
          .loopback = address.is_loopback()};
}

// One loop's part. Only that loop touches `connections` and `read_buffer`.
struct Lane {
  void Adopt(Stream stream) {
    error_code error;
    const tcp::endpoint endpoint = stream.remote_endpoint(error);
    // NOLINTBEGIN(bugprone-unused-return-value): each result repeats `error`.
    if (!error) stream.non_blocking(true, error);
    if (!error) stream.set_option(tcp::no_delay(true), error);
    if (!error) stream.set_option(Stream::keep_alive(true), error);
    // NOLINTEND(bugprone-unused-return-value)
    if (error) return;  // The client has gone already.
    connections->Accept(std::make_unique<TcpSocket>(std::move(stream), read_buffer),
                        PeerAt(endpoint));
  }

  asio::io_context* context = nullptr;
  std::vector<char> read_buffer;
  std::unique_ptr<ConnectionSet> connections;
};

class TcpListener final : public Listener {
 public:
  explicit TcpListener(asio::io_context& context)
      : context_(context), acceptor_(context), retry_timer_(context) {}

  error_code Open(const std::string& host, uint16_t port) {
    error_code error;
    const auto found =
        tcp::resolver(context_).resolve(host, Text(port), tcp::resolver::passive, error);
    if (error) return error;
    const tcp::endpoint endpoint = *found.begin();
    // NOLINTBEGIN(bugprone-unused-return-value): each result repeats `error`.
    acceptor_.open(endpoint.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    // NOLINTEND(bugprone-unused-return-value)
    if (!error) port_ = acceptor_.local_endpoint(error).port();
    return error;
  }

  uint16_t port() const override { return port_; }

  void Start(std::vector<Worker> workers) override {
    CHECK(!workers.empty());
    lanes_.resize(workers.size());
    for (size_t position = 0; position < workers.size(); ++position) {
      Lane& lane = lanes_[position];
      lane.context = workers[position].context;
      asio::post(*lane.context, [&lane, gateway = workers[position].gateway] {
        lane.read_buffer.resize(kReadBufferSize);
        lane.connections = std::make_unique<ConnectionSet>(*gateway);
      });
    }
    asio::post(context_, [this] { Accept(); });
  }

  void Shutdown(Task done) override {
    asio::post(context_, [this, done = std::move(done)]() mutable {
      error_code ignored;
      acceptor_.close(ignored);  // NOLINT(bugprone-unused-return-value): it repeats `ignored`.
      on_shut_down_ = std::move(done);
      if (lanes_.empty()) return on_shut_down_();
      for (Lane& lane : lanes_) {
        asio::post(*lane.context, [this, &lane] {
          lane.connections->Shutdown(
              [this] { asio::post(context_, [this] { OnLaneShutDown(); }); });
        });
      }
    });
  }

 private:
  void Accept() {
    if (!acceptor_.is_open()) return;
    Lane& lane = lanes_[accepted_ % lanes_.size()];
    acceptor_.async_accept(*lane.context, [this, &lane](error_code error, Stream stream) {
      if (!acceptor_.is_open()) return;
      if (error) return RetryLater(error);
      if (std::exchange(failing_, false)) LogInfo("accepting AMQP connections again");
      ++accepted_;
      asio::post(*lane.context,
                 [&lane, stream = std::move(stream)]() mutable { lane.Adopt(std::move(stream)); });
      Accept();
    });
  }

  // Most likely the process is out of file descriptors. Clients wait in the kernel's backlog.
  void RetryLater(error_code error) {
    if (!std::exchange(failing_, true)) {
      LogError("cannot accept AMQP connections, and will keep trying: ", error.message());
    }
    retry_timer_.expires_after(kAcceptRetryDelay);
    retry_timer_.async_wait([this](error_code cancelled) {
      if (!cancelled) Accept();
    });
  }

  void OnLaneShutDown() {
    if (++lanes_shut_down_ == lanes_.size()) on_shut_down_();
  }

  asio::io_context& context_;
  tcp::acceptor acceptor_;
  asio::steady_timer retry_timer_;
  uint16_t port_ = 0;
  std::vector<Lane> lanes_;
  size_t accepted_ = 0;
  bool failing_ = false;
  size_t lanes_shut_down_ = 0;
  Task on_shut_down_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(asio::io_context& context,
                                                         const std::string& host, uint16_t port) {
  auto listener = std::make_unique<TcpListener>(context);
  if (const error_code error = listener->Open(host, port)) {
    return absl::UnavailableError(
        Text("cannot listen for AMQP on ", host, ":", port, ": ", error.message()));
  }
  return std::unique_ptr<Listener>(std::move(listener));
}

}  // namespace quorate::server
