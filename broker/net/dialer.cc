#include "broker/net/dialer.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <boost/asio/connect.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <filesystem>
#include <map>
#include <tuple>
#include <vector>

#include "base/log.h"
#include "broker/net/tcp_socket.h"
#include "broker/net/transport.h"

namespace quorate::net {
namespace {

// Loading the system's authorities is slow and takes a megabyte, so dials share the outcome.
// Renewed files count once it is this old.
constexpr Duration kContextLifetime = std::chrono::seconds(10);

struct DialerParts {
  boost::asio::io_context& context;
  std::atomic<size_t>& sockets;
  std::vector<char> read_buffer;
};

// Its pending operations keep it alive.
class Dialing : public std::enable_shared_from_this<Dialing> {
 public:
  Dialing(DialerParts& parts, Destination destination, Dialer::Callback done)
      : parts_(parts),
        destination_(std::move(destination)),
        done_(std::move(done)),
        resolver_(parts.context),
        stream_(parts.context),
        deadline_(parts.context, destination_.timeout) {}

  void Start(const absl::StatusOr<tls::Context>& secure) {
    if (!secure.ok()) return Finish(secure.status());
    if (destination_.tls) PrepareTls(*secure, *destination_.tls);
    deadline_.async_wait([self = shared_from_this()](boost::system::error_code /*error*/) {
      self->Fail("no answer in time");
    });
    resolver_.async_resolve(
        destination_.endpoint.host, std::to_string(destination_.endpoint.port),
        [self = shared_from_this()](boost::system::error_code error, const auto& endpoints) {
          error ? self->Fail(error.message()) : self->Connect(endpoints);
        });
  }

 private:
  void PrepareTls(const tls::Context& secure, const ClientTls& options) {
    session_.reset(SSL_new(secure.handle.get()));
    CHECK(session_ != nullptr);
    std::string name =
        options.server_name.empty() ? destination_.endpoint.host : options.server_name;
    SSL_set_connect_state(session_.get());
    SSL_set_verify(session_.get(), options.verifies ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
    // It takes an address as well as a name.
    if (SSL_set1_host(session_.get(), name.c_str()) != 1) return Fail("TLS cannot check that name");
    SSL_ctrl(session_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
  }

  void Connect(const boost::asio::ip::tcp::resolver::results_type& endpoints) {
    if (done_ == nullptr) return;
    boost::asio::async_connect(
        stream_, endpoints,
        [self = shared_from_this()](boost::system::error_code error,
                                    const boost::asio::ip::tcp::endpoint& endpoint) {
          // NOLINTBEGIN(bugprone-unused-return-value): each result repeats `error`.
          if (!error) self->stream_.non_blocking(true, error);
          if (!error) self->stream_.set_option(boost::asio::ip::tcp::no_delay(true), error);
          // NOLINTEND(bugprone-unused-return-value)
          if (!error)
            self->loopback_ =
                IsSelf(endpoint.address(), self->stream_.local_endpoint(error).address());
          if (error) return self->Fail(error.message());
          if (self->session_ != nullptr)
            SSL_set_fd(self->session_.get(), self->stream_.native_handle());
          self->Shake();
        });
  }

  static bool IsSelf(const boost::asio::ip::address& peer, const boost::asio::ip::address& local) {
    const auto is_loopback = [](const boost::asio::ip::address& address) {
      return address.is_v6() && address.to_v6().is_v4_mapped()
                 ? make_address_v4(boost::asio::ip::v4_mapped, address.to_v6()).is_loopback()
                 : address.is_loopback();
    };
    // The unspecified address reaches this machine too.
    return is_loopback(peer) || is_loopback(local);
  }

  void Shake() {
    if (done_ == nullptr) return;
    ERR_clear_error();
    const int result = session_ == nullptr ? 1 : SSL_do_handshake(session_.get());
    if (result == 1) return HandOver();
    const int need = SSL_get_error(session_.get(), result);
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
      return Fail("TLS failed: " + tls::FailureOf(*session_));
    stream_.async_wait(
        need == SSL_ERROR_WANT_READ ? TcpStream::wait_read : TcpStream::wait_write,
        [self = shared_from_this()](boost::system::error_code /*error*/) { self->Shake(); });
  }

  void HandOver() {
    if (++parts_.sockets > MaxSockets()) {
      --parts_.sockets;
      return Fail("this node has no file descriptor to spare");
    }
    const int descriptor = stream_.native_handle();
    auto transport = session_ == nullptr ? Transport::Plain(descriptor)
                                         : Transport::Secure(descriptor, std::move(session_),
                                                             destination_.endpoint.ToText());
    Finish(Dialed{
        NewTcpSocket(std::move(stream_), std::move(transport), parts_.read_buffer, parts_.sockets),
        loopback_});
  }

  void Fail(const std::string& reason) { Finish(absl::UnavailableError(reason)); }

  void Finish(absl::StatusOr<Dialed> outcome) {
    if (done_ == nullptr) return;
    boost::system::error_code ignored;
    stream_.close(ignored);  // NOLINT(bugprone-unused-return-value): it repeats `ignored`.
    deadline_.cancel();
    std::exchange(done_, nullptr)(std::move(outcome));
  }

  DialerParts& parts_;
  const Destination destination_;
  // Null once it has run.
  Dialer::Callback done_;
  boost::asio::ip::tcp::resolver resolver_;
  TcpStream stream_;
  boost::asio::steady_timer deadline_;
  tls::Session session_;
  bool loopback_ = false;
};

class TcpDialer final : public Dialer {
 public:
  TcpDialer(boost::asio::io_context& context, std::atomic<size_t>& sockets)
      : parts_{context, sockets} {}

  void Dial(const Destination& destination, Callback done) override {
    constexpr size_t kReadBytes = 256 << 10;
    parts_.read_buffer.resize(kReadBytes);
    auto start = [&context = parts_.context,
                  dialing = std::make_shared<Dialing>(parts_, destination, std::move(done))](
                     absl::StatusOr<tls::Context> secure) mutable {
      boost::asio::post(context, [dialing = std::move(dialing), secure = std::move(secure)] {
        dialing->Start(secure);
      });
    };
    if (!destination.tls) return start(tls::Context());
    if (!file_reader_) file_reader_.emplace(1);
    boost::asio::post(*file_reader_,
                      [this, files = destination.tls->files, then = std::move(start)]() mutable {
                        then(ContextFor(files));
                      });
  }

 private:
  // Runs on `file_reader_`.
  absl::StatusOr<tls::Context> ContextFor(const tls::Files& files) {
    if (const auto now = std::chrono::steady_clock::now(); now - emptied_at_ > kContextLifetime) {
      emptied_at_ = now;
      contexts_.clear();
    }
    const auto [entry, is_new] =
        contexts_.try_emplace({files.certificate, files.key, files.authorities});
    if (!is_new) return entry->second;
    for (const std::string& path : {files.certificate, files.key, files.authorities}) {
      // Opening a pipe could wait for ever.
      if (std::error_code ignored;
          !path.empty() && !std::filesystem::is_regular_file(path, ignored)) {
        return entry->second = absl::NotFoundError(Text(path, " is no file on this node"));
      }
    }
    const absl::StatusOr<tls::Credentials> credentials = tls::ReadCredentials(files);
    return entry->second =
               credentials.ok() ? tls::MakeClientContext(*credentials) : credentials.status();
  }

  DialerParts parts_;
  std::map<std::tuple<std::string, std::string, std::string>, absl::StatusOr<tls::Context>>
      contexts_;
  std::chrono::steady_clock::time_point emptied_at_;
  std::optional<boost::asio::thread_pool> file_reader_;
};

}  // namespace

std::unique_ptr<Dialer> NewTcpDialer(boost::asio::io_context& context,
                                     std::atomic<size_t>& sockets) {
  return std::make_unique<TcpDialer>(context, sockets);
}

}  // namespace quorate::net
