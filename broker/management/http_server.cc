#include "broker/management/http_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "base/log.h"

namespace quorate::management {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr Duration kPauseAfterFailedAccept{100};

bool IsLoopback(const asio::ip::address& address) {
  if (!address.is_v6() || !address.to_v6().is_v4_mapped()) return address.is_loopback();
  return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
}

class Session;

// What the sessions of one server share.
struct Service {
  HttpLimits limits;
  HttpHandler handler;
  // The open ones, by the time of their last request.
  std::list<Session*> sessions;
};

class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(tcp::socket socket, Service& service)
      : socket_(std::move(socket)),
        timer_(socket_.get_executor()),
        service_(service),
        place_(service.sessions.insert(service.sessions.end(), this)) {}

  void Read() {
    parser_.emplace();
    parser_->body_limit(service_.limits.body_bytes);
    SetDeadline();
    http::async_read(
        socket_, buffer_, *parser_,
        [self = shared_from_this()](error_code error, size_t) { self->OnRead(error); });
  }

  void Close() {
    if (!socket_.is_open()) return;
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    service_.sessions.erase(place_);
  }

 private:
  void SetDeadline() {
    timer_.expires_after(service_.limits.timeout);
    timer_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->Close();
    });
  }

  void OnRead(error_code error) {
    if (!socket_.is_open()) return;
    if (error) {
      RefuseOrClose(error);
      return;
    }
    service_.sessions.splice(service_.sessions.end(), service_.sessions, place_);
    http::request<http::string_body>& parsed = parser_->get();
    const bool head = parsed.method() == http::verb::head;
    const tcp::endpoint peer = socket_.remote_endpoint(error);
    const HttpRequest request{.method = head ? "GET" : std::string(parsed.method_string()),
                              .target = std::string(parsed.target()),
                              .authorization = std::string(parsed[http::field::authorization]),
                              .body = std::move(parsed.body()),
                              .from_loopback = !error && IsLoopback(peer.address())};
    service_.handler(request, [self = shared_from_this(), executor = socket_.get_executor(), head,
                               keep_alive = parsed.keep_alive()](HttpResponse response) mutable {
      asio::post(executor, [self = std::move(self), response = std::move(response), head,
                            keep_alive] { self->Write(response, head, keep_alive); });
    });
  }

  void RefuseOrClose(error_code error) {
    const bool is_bad_request =
        error.category() == error_code(http::error::bad_method).category() &&
        error != http::error::end_of_stream;
    if (!is_bad_request) {
      Close();
      return;
    }
    const unsigned status = error == http::error::body_limit     ? 413
                            : error == http::error::header_limit ? 431
                                                                 : 400;
    Write({status, error.message() + "\n", "text/plain"}, /*head=*/false, /*keep_alive=*/false);
  }

  void Write(const HttpResponse& response, bool head, bool keep_alive) {
    if (!socket_.is_open()) return;
    response_ = {};
    response_.result(response.status);
    response_.set(http::field::content_type, response.content_type);
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.keep_alive(keep_alive);
    response_.content_length(response.body.size());
    if (!head) response_.body() = response.body;
    SetDeadline();
    http::async_write(socket_, response_,
                      [self = shared_from_this(), keep_alive](error_code error, size_t) {
                        if (!error && keep_alive && self->socket_.is_open()) {
                          self->Read();
                        } else {
                          self->Close();
                        }
                      });
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  Service& service_;
  std::list<Session*>::iterator place_;
  boost::beast::flat_buffer buffer_{64 << 10};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
};

class BeastServer final : public HttpServer {
 public:
  explicit BeastServer(HttpLimits limits) : service_{limits} {}

  ~BeastServer() override { context_.stop(); }

  absl::Status Bind(const std::string& host, uint16_t port) {
    try {
      const auto found = tcp::resolver(context_).resolve(host, Text(port), tcp::resolver::passive);
      acceptor_ = tcp::acceptor(context_, found.begin()->endpoint());
      return absl::OkStatus();
    } catch (const boost::system::system_error& error) {
      return absl::UnavailableError(
          Text("cannot listen for HTTP on ", host, ":", port, ": ", error.code().message()));
    }
  }

  void Start(HttpHandler handler) override {
    service_.handler = std::move(handler);
    Accept();
    thread_ = std::jthread([this] { context_.run(); });
    pthread_setname_np(thread_.native_handle(), "http");
  }

  uint16_t port() const override { return acceptor_.local_endpoint().port(); }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (error) {
        // Most likely the process is out of file descriptors.
        pause_.expires_after(kPauseAfterFailedAccept);
        pause_.async_wait([this](error_code) { Accept(); });
        return;
      }
      if (service_.sessions.size() >= service_.limits.connections) {
        service_.sessions.front()->Close();
      }
      std::make_shared<Session>(std::move(socket), service_)->Read();
      Accept();
    });
  }

  Service service_;
  asio::io_context context_{1};
  tcp::acceptor acceptor_{context_};
  asio::steady_timer pause_{context_};
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& host,
                                                               uint16_t port, HttpLimits limits) {
  auto server = std::make_unique<BeastServer>(limits);
  if (absl::Status bound = server->Bind(host, port); !bound.ok()) return bound;
  return server;
}

}  // namespace quorate::management
