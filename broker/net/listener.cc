#include "broker/net/listener.h"

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <deque>
#include <utility>

#include "base/log.h"
#include "broker/net/tcp_socket.h"
#include "broker/net/tls/server_context.h"
#include "broker/net/transport.h"

namespace quorate::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kReadBufferSize = 256 << 10;
constexpr std::chrono::milliseconds kAcceptRetryDelay{100};
constexpr std::chrono::seconds kComplaintPeriod{10};

asio::ip::address AddressOf(const tcp::endpoint& endpoint) {
  asio::ip::address address = endpoint.address();
  if (!address.is_v6() || !address.to_v6().is_v4_mapped()) return address;
  return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
}

// Sets the socket's options. Gives nothing if the client has gone already.
std::optional<Link> Prepare(TcpStream& stream) {
  error_code error;
  const tcp::endpoint peer = stream.remote_endpoint(error);
  const tcp::endpoint local = error ? peer : stream.local_endpoint(error);
  // NOLINTBEGIN(bugprone-unused-return-value): each result repeats `error`.
  if (!error) stream.non_blocking(true, error);
  if (!error) stream.set_option(tcp::no_delay(true), error);
  if (!error) stream.set_option(TcpStream::keep_alive(true), error);
  // NOLINTEND(bugprone-unused-return-value)
  if (error) return std::nullopt;
  return Link{.peer = {AddressOf(peer).to_string(), peer.port()},
              .local = {AddressOf(local).to_string(), local.port()},
              .loopback = AddressOf(peer).is_loopback()};
}

// One loop's part. Only that loop touches `read_buffer`.
struct LoopSide {
  size_t number;
  asio::io_context& context;
  std::vector<char> read_buffer = std::vector<char>(kReadBufferSize);
};

// One listening port.
struct OpenPort {
  OpenPort(asio::io_context& context, Listener::Port given)
      : acceptor(context), retry_timer(context), port(std::move(given)) {}

  error_code Open() {
    error_code error;
    const auto found = tcp::resolver(acceptor.get_executor())
                           .resolve(port.host, Text(port.port), tcp::resolver::passive, error);
    if (error) return error;
    const tcp::endpoint endpoint = *found.begin();
    // NOLINTBEGIN(bugprone-unused-return-value): each result repeats `error`.
    acceptor.open(endpoint.protocol(), error);
    if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor.bind(endpoint, error);
    if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
    // NOLINTEND(bugprone-unused-return-value)
    return error;
  }

  tcp::acceptor acceptor;
  asio::steady_timer retry_timer;
  const Listener::Port port;
};

class TcpListener final : public Listener {
 public:
  explicit TcpListener(asio::io_context& context) : context_(context) {}

  error_code Open(const Port& port) { return ports_.emplace_back(context_, port).Open(); }

  void Start(std::vector<asio::io_context*> contexts) override {
    CHECK(!contexts.empty());
    for (asio::io_context* context : contexts) {
      loops_.push_back({loops_.size(), *context});
    }
    for (OpenPort& open : ports_) asio::post(context_, [this, &open] { Accept(open); });
  }

  std::atomic<size_t>& sockets() override { return sockets_; }

  void Close(Task done) override {
    asio::post(context_, [this, done = std::move(done)]() mutable {
      error_code ignored;
      // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats `ignored`.
      for (OpenPort& open : ports_) open.acceptor.close(ignored);
      done();
    });
  }

 private:
  void Accept(OpenPort& open) {
    if (!open.acceptor.is_open()) return;
    LoopSide& side = loops_[turn_++ % loops_.size()];
    open.acceptor.async_accept(
        side.context, [this, &open, &side](error_code error, TcpStream stream) {
          if (!open.acceptor.is_open()) return;
          if (error) return RetryLater(open, error);
          if (sockets_ < MaxSockets()) {
            ++sockets_;
            asio::post(side.context, [this, &open, &side, accepted = std::move(stream)]() mutable {
              Adopt(side, open.port, std::move(accepted));
            });
          } else {
            Complain(open, Text(MaxSockets(),
                                " are open, which is all that the limit on open files allows"));
          }
          Accept(open);
        });
  }

  void Adopt(LoopSide& side, const Port& port, TcpStream stream) {
    std::optional<Link> link = Prepare(stream);
    if (!link) {
      --sockets_;
      return;
    }
    const int descriptor = stream.native_handle();
    auto transport = port.tls != nullptr ? Transport::Secure(descriptor, port.tls->NewSession(),
                                                             link->peer.ToText())
                                         : Transport::Plain(descriptor);
    port.factory(side.number,
                 NewTcpSocket(std::move(stream), std::move(transport), side.read_buffer, sockets_),
                 *std::move(link));
  }

  // Most likely something else has used up the file descriptors. Clients wait in the backlog.
  void RetryLater(OpenPort& open, error_code error) {
    Complain(open, error.message());
    open.retry_timer.expires_after(kAcceptRetryDelay);
    open.retry_timer.async_wait([this, &open](error_code cancelled) {
      if (!cancelled) Accept(open);
    });
  }

  void Complain(const OpenPort& open, std::string_view reason) {
    const auto now = std::chrono::steady_clock::now();
    if (now < quiet_until_) return;
    quiet_until_ = now + kComplaintPeriod;
    LogError("cannot accept ", open.port.protocol, " connections: ", reason);
  }

  asio::io_context& context_;
  std::deque<OpenPort> ports_;
  std::deque<LoopSide> loops_;
  size_t turn_ = 0;
  std::atomic<size_t> sockets_ = 0;
  std::chrono::steady_clock::time_point quiet_until_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(asio::io_context& context,
                                                         const std::vector<Port>& ports) {
  auto listener = std::make_unique<TcpListener>(context);
  for (const Port& port : ports) {
    if (const error_code error = listener->Open(port)) {
      return absl::UnavailableError(Text("cannot listen for ", port.protocol, " on ", port.host,
                                         ":", port.port, ": ", error.message()));
    }
  }
  return std::unique_ptr<Listener>(std::move(listener));
}

}  // namespace quorate::net
