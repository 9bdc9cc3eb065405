#include "broker/server/listener.h"

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <deque>
#include <utility>

#include "base/log.h"
#include "broker/server/bounds.h"
#include "broker/server/clients.h"
#include "broker/server/connection_set.h"
#include "broker/server/tcp_socket.h"
#include "broker/server/transport.h"
#include "broker/tls/server_context.h"

namespace quorate::server {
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

// One loop's part. Only that loop touches `connections` and `read_buffer`.
struct Lane {
  asio::io_context& context;
  ConnectionSet& connections;
  std::vector<char> read_buffer = std::vector<char>(kReadBufferSize);
};

// One listening port.
struct Door {
  Door(asio::io_context& context, const tls::ServerContext* tls_context)
      : acceptor(context), retry_timer(context), tls(tls_context) {}

  error_code Open(const std::string& host, uint16_t port) {
    error_code error;
    const auto found = tcp::resolver(acceptor.get_executor())
                           .resolve(host, Text(port), tcp::resolver::passive, error);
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
  const tls::ServerContext* const tls;
};

class TcpListener final : public Listener {
 public:
  explicit TcpListener(asio::io_context& context) : context_(context) {}

  error_code Open(const Port& port) {
    return doors_.emplace_back(context_, port.tls).Open(port.host, port.port);
  }

  void Start(Clients& clients, std::vector<asio::io_context*> contexts) override {
    CHECK(!contexts.empty());
    clients_ = &clients;
    for (asio::io_context* context : contexts) {
      lanes_.push_back({*context, clients.on_loop(lanes_.size())});
    }
    for (Door& door : doors_) asio::post(context_, [this, &door] { Accept(door); });
  }

  void Shutdown(Task done) override {
    asio::post(context_, [this, done = std::move(done)]() mutable {
      error_code ignored;
      // NOLINTNEXTLINE(bugprone-unused-return-value): it repeats `ignored`.
      for (Door& door : doors_) door.acceptor.close(ignored);
      clients_->Shutdown(std::move(done));
    });
  }

 private:
  void Accept(Door& door) {
    if (!door.acceptor.is_open()) return;
    Lane& lane = lanes_[turn_++ % lanes_.size()];
    door.acceptor.async_accept(lane.context, [this, &door, &lane](error_code error,
                                                                  TcpStream stream) {
      if (!door.acceptor.is_open()) return;
      if (error) return RetryLater(door, error);
      if (sockets_ < MaxSockets()) {
        ++sockets_;
        asio::post(lane.context, [this, &door, &lane, accepted = std::move(stream)]() mutable {
          Adopt(lane, door.tls, std::move(accepted));
        });
      } else {
        Complain(Text(MaxSockets(), " are open, which is all that the limit on open files allows"));
      }
      Accept(door);
    });
  }

  void Adopt(Lane& lane, const tls::ServerContext* tls, TcpStream stream) {
    std::optional<Link> link = Prepare(stream);
    if (!link) {
      --sockets_;
      return;
    }
    const int descriptor = stream.native_handle();
    auto transport = tls != nullptr
                         ? Transport::Secure(descriptor, tls->NewSession(), link->peer.ToText())
                         : Transport::Plain(descriptor);
    lane.connections.Accept(
        NewTcpSocket(std::move(stream), std::move(transport), lane.read_buffer, sockets_),
        *std::move(link));
  }

  // Most likely something else has used up the file descriptors. Clients wait in the backlog.
  void RetryLater(Door& door, error_code error) {
    Complain(error.message());
    door.retry_timer.expires_after(kAcceptRetryDelay);
    door.retry_timer.async_wait([this, &door](error_code cancelled) {
      if (!cancelled) Accept(door);
    });
  }

  void Complain(std::string_view reason) {
    const auto now = std::chrono::steady_clock::now();
    if (now < quiet_until_) return;
    quiet_until_ = now + kComplaintPeriod;
    LogError("cannot accept AMQP connections: ", reason);
  }

  asio::io_context& context_;
  std::deque<Door> doors_;
  Clients* clients_ = nullptr;
  std::deque<Lane> lanes_;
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
      return absl::UnavailableError(
          Text("cannot listen for AMQP on ", port.host, ":", port.port, ": ", error.message()));
    }
  }
  return std::unique_ptr<Listener>(std::move(listener));
}

}  // namespace quorate::server
