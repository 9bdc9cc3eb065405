#include "broker/management/http/http_server.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <cstring>
#include <filesystem>
#include <functional>
#include <list>
#include <optional>
#include <sstream>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "broker/management/http/http_client.h"
#include "broker/management/http/responses.h"
#include "broker/net/tls/server_context.h"

namespace quorate::management {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
// TCP, or the local socket.
using Stream = asio::generic::stream_protocol;
using boost::system::error_code;

constexpr Duration kPauseAfterFailedAccept{100};
constexpr Duration kUploadPoll{10};
constexpr Duration kHangUpPoll{500};
constexpr size_t kReadBytes = 64 << 10;

bool IsLoopback(const asio::ip::address& address) {
  if (!address.is_v6() || !address.to_v6().is_v4_mapped()) return address.is_loopback();
  return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
}

tcp::endpoint AsTcp(const Stream::endpoint& any) {
  tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), any.data(), std::min(any.size(), endpoint.capacity()));
  return endpoint;
}

// A socket, with or without TLS.
class HttpSocket {
 public:
  using executor_type = Stream::socket::executor_type;

  HttpSocket(Stream::socket socket, const tls::ServerContext* tls) : socket_(std::move(socket)) {
    if (tls != nullptr) secure_.emplace(socket_, tls->NewSession().release());
  }

  Stream::socket& socket() { return socket_; }
  executor_type get_executor() { return socket_.get_executor(); }

  template <typename Handler>
  void Handshake(Handler handler) {
    if (!secure_) return handler(error_code());
    secure_->async_handshake(asio::ssl::stream_base::server, std::move(handler));
  }

  template <typename Buffers, typename Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    if (secure_) return secure_->async_read_some(buffers, std::forward<Handler>(handler));
    socket_.async_read_some(buffers, std::forward<Handler>(handler));
  }

  template <typename Buffers, typename Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    if (secure_) return secure_->async_write_some(buffers, std::forward<Handler>(handler));
    socket_.async_write_some(buffers, std::forward<Handler>(handler));
  }

 private:
  Stream::socket socket_;
  std::optional<asio::ssl::stream<Stream::socket&>> secure_;
};

class HttpConnection;

// What the sessions of one server share.
struct Shared {
  HttpLimits limits;
  const tls::ServerContext* tls = nullptr;
  HttpHandler handler;
  // The open ones, by the time of their last request.
  std::list<HttpConnection*> sessions;
  size_t held_bytes = 0;
  bool is_local = false;
};

class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(Stream::socket socket, Shared& shared)
      : stream_(std::move(socket), shared.tls),
        timer_(stream_.get_executor()),
        pause_(stream_.get_executor()),
        shared_(shared),
        place_(shared.sessions.insert(shared.sessions.end(), this)) {}

  void Start() {
    error_code ignored;
    std::ignore = stream_.socket().set_option(tcp::no_delay(true), ignored);
    SetDeadline();
    stream_.Handshake(Then(&HttpConnection::ReadRequest));
  }

  void Close() {
    if (!is_open()) return;
    error_code ignored;
    std::ignore = stream_.socket().close(ignored);
    timer_.cancel();
    *abandoned_ = true;
    shared_.sessions.erase(place_);
    Hold(0);
  }

  // From the end of a request until the socket has taken its answer.
  bool is_answering() const { return is_answering_; }

 private:
  // The end of an operation on the stream. There is one such type, because each is slow to compile.
  struct Continuation {
    void operator()(error_code error, size_t /*bytes*/ = 0) const {
      if (!session->is_open()) return;
      error ? session->OnError(error) : std::invoke(step, session);
    }

    std::shared_ptr<HttpConnection> session;
    void (HttpConnection::*step)();
  };

  Continuation Then(void (HttpConnection::*step)()) { return {shared_from_this(), step}; }
  bool is_open() { return stream_.socket().is_open(); }

  void SetDeadline() { SetDeadline(std::chrono::steady_clock::now() + shared_.limits.timeout); }

  void SetDeadline(std::chrono::steady_clock::time_point deadline) {
    timer_.expires_at(deadline);
    timer_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->Close();
    });
  }

  void Hold(size_t bytes) { shared_.held_bytes += bytes - std::exchange(held_bytes_, bytes); }

  bool HoldsTooMuch() const {
    return held_bytes_ > kReadBytes && shared_.held_bytes - held_bytes_ > shared_.limits.held_bytes;
  }

  void EndAnswer() {
    is_answering_ = false;
    Hold(0);
    output_body_.clear();
    output_body_.shrink_to_fit();
    room_.reset();
  }

  void ReadRequest() {
    EndAnswer();
    paused_ = Duration(0);
    parser_.emplace();
    parser_->header_limit(shared_.limits.header_bytes);
    parser_->body_limit(shared_.limits.body_bytes);
    head_ = false;
    SetDeadline();
    http::async_read_some(stream_, buffer_, *parser_, Then(&HttpConnection::OnHeader));
  }

  void OnHeader() {
    if (parser_->is_done()) return Dispatch();
    // A read takes only as much as there is room for.
    buffer_.reserve(kReadBytes);
    if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      return ReadBody();
    }
    output_header_ = "HTTP/1.1 100 Continue\r\n\r\n";
    Flush(&HttpConnection::ReadBody);
  }

  void ReadBody() {
    const size_t size = parser_->get().body().size();
    if (size > kReadBytes && upload_ == nullptr) {
      upload_ = std::make_shared<UploadBudget::Share>(shared_.limits.uploads);
    }
    const bool may_read = upload_ == nullptr || upload_->GrowTo(size);
    if (parser_->is_done()) return Dispatch();
    if (!may_read) return AwaitUploadBudget();
    http::async_read_some(stream_, buffer_, *parser_, Then(&HttpConnection::ReadBody));
  }

  void AwaitUploadBudget() {
    if (paused_ >= kLongestWait) {
      return Refuse(Unavailable(Text("other large requests have filled the ",
                                     shared_.limits.uploads->size() >> 20,
                                     " MiB for bodies that are arriving for ", kLongestWait.count(),
                                     " s; nothing was changed")));
    }
    paused_ += kUploadPoll;
    // The wait is not the client's fault.
    SetDeadline(timer_.expiry() + kUploadPoll);
    pause_.expires_after(kUploadPoll);
    pause_.async_wait(Then(&HttpConnection::ReadBody));
  }

  // Nothing reads the socket while a request is with the handler.
  void WatchForHangUp() {
    pollfd watched{.fd = stream_.socket().native_handle(), .events = POLLRDHUP};
    pause_.expires_after(kHangUpPoll);
    pause_.async_wait([self = shared_from_this(), watched](error_code cancelled) mutable {
      if (cancelled || !self->is_open() || !self->is_answering_) return;
      if (poll(&watched, 1, 0) <= 0) return self->WatchForHangUp();
      *self->abandoned_ = true;
    });
  }

  void Dispatch() {
    timer_.cancel();
    is_answering_ = true;
    WatchForHangUp();
    shared_.sessions.splice(shared_.sessions.end(), shared_.sessions, place_);
    http::request<http::string_body> parsed = parser_->release();
    head_ = parsed.method() == http::verb::head;
    reads_only_ = head_ || parsed.method() == http::verb::get;
    keep_alive_ = parsed.keep_alive() && parsed.version() > 10;
    error_code error;
    const tcp::endpoint peer = shared_.is_local ? tcp::endpoint(asio::ip::address_v4::loopback(), 0)
                                                : AsTcp(stream_.socket().remote_endpoint(error));
    HttpRequest request{.method = head_ ? "GET" : std::string(parsed.method_string()),
                        .target = std::string(parsed.target()),
                        .authorization = std::string(parsed[http::field::authorization]),
                        .body = std::move(parsed.body()),
                        .from_loopback = !error && IsLoopback(peer.address()),
                        .peer_host = peer.address().to_string(),
                        .encrypted = shared_.tls != nullptr,
                        .upload = std::move(upload_),
                        .abandoned = abandoned_,
                        .from_local_socket = shared_.is_local};
    for (const auto& field : parsed) {
      request.headers.emplace_back(absl::AsciiStrToLower(std::string(field.name_string())),
                                   field.value());
    }
    shared_.handler(
        std::move(request), [self = shared_from_this(),
                             executor = stream_.get_executor()](HttpResponse response) mutable {
          asio::post(executor, [self = std::move(self), response = std::move(response)]() mutable {
            if (self->is_open()) self->Write(std::move(response));
          });
        });
  }

  void OnError(error_code error) {
    const HttpLimits& limits = shared_.limits;
    if (error == http::error::body_limit) {
      Refuse(ErrorResponse(413, "payload_too_large",
                           Text("the body is larger than ", limits.body_bytes, " bytes")));
    } else if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      Refuse(ErrorResponse(431, "headers_too_large",
                           Text("the headers are larger than ", limits.header_bytes, " bytes")));
    } else if (error.category() == error_code(http::error::bad_method).category() &&
               error != http::error::end_of_stream) {
      Refuse(BadRequest(Text("not valid HTTP: ", error.message())));
    } else {
      Close();
    }
  }

  void Refuse(HttpResponse response) {
    parser_.reset();
    upload_.reset();
    keep_alive_ = false;
    Write(std::move(response));
  }

  void Write(HttpResponse response) {
    pause_.cancel();
    room_ = std::move(response.room);
    if (room_ == nullptr) Hold(response.body.size());
    // Any other response may tell of a change, or carry messages that have left their queue.
    if (reads_only_ && HoldsTooMuch()) {
      response = Unavailable(Text("more than ", shared_.limits.held_bytes >> 20,
                                  " MiB of other responses are waiting to be read"));
      Hold(0);
    }
    http::response<http::empty_body> header;
    header.result(response.status);
    if (header.result() != http::status::no_content) header.content_length(response.body.size());
    if (!response.body.empty()) header.set(http::field::content_type, response.content_type);
    header.set("X-Content-Type-Options", "nosniff");
    header.set(http::field::cache_control, "no-store");
    for (const auto& [name, value] : response.headers) header.set(name, value);
    header.keep_alive(keep_alive_);
    output_header_ = (std::ostringstream() << header.base()).str();
    if (!head_) output_body_ = std::move(response.body);
    SetDeadline();
    Flush(keep_alive_ ? &HttpConnection::ReadRequest : &HttpConnection::HangUp);
  }

  void Flush(void (HttpConnection::*step)()) {
    const std::array buffers{asio::buffer(output_header_), asio::buffer(output_body_)};
    asio::async_write(stream_, buffers, Then(step));
  }

  // Closing with unread input would reset the connection, and the client would miss the answer.
  void HangUp() {
    EndAnswer();
    error_code ignored;
    std::ignore = stream_.socket().shutdown(Stream::socket::shutdown_send, ignored);
    Discard();
  }

  void Discard() {
    buffer_.clear();
    stream_.socket().async_read_some(buffer_.prepare(kReadBytes), Then(&HttpConnection::Discard));
  }

  HttpSocket stream_;
  asio::steady_timer timer_;
  // For the polls of a body that waits, and of a client that does.
  asio::steady_timer pause_;
  Shared& shared_;
  std::list<HttpConnection*>::iterator place_;
  boost::beast::flat_buffer buffer_{kReadBytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  std::shared_ptr<UploadBudget::Share> upload_;
  Duration paused_{0};
  const std::shared_ptr<std::atomic<bool>> abandoned_ = std::make_shared<std::atomic<bool>>(false);
  std::shared_ptr<void> room_;
  size_t held_bytes_ = 0;
  bool is_answering_ = false;
  bool head_ = false;
  bool reads_only_ = false;
  bool keep_alive_ = false;
  std::string output_header_;
  std::string output_body_;
};

class BeastServer final : public HttpServer {
 public:
  BeastServer(HttpLimits limits, const tls::ServerContext* tls) : shared_{std::move(limits), tls} {}

  ~BeastServer() override { context_.stop(); }

  absl::Status Bind(const std::string& host, uint16_t port) {
    try {
      const auto found = tcp::resolver(context_).resolve(host, Text(port), tcp::resolver::passive);
      acceptor_ = Acceptor(context_, Stream::endpoint(found.begin()->endpoint()));
      return absl::OkStatus();
    } catch (const boost::system::system_error& error) {
      return absl::UnavailableError(Text("cannot listen for HTTP",
                                         shared_.tls != nullptr ? "S" : "", " on ", host, ":", port,
                                         ": ", error.code().message()));
    }
  }

  absl::Status BindLocally(const std::string& path) {
    shared_.is_local = true;
    try {
      if (std::filesystem::is_socket(path) && !IsListening(path)) std::filesystem::remove(path);
      const Stream::endpoint endpoint = asio::local::stream_protocol::endpoint(path);
      acceptor_.open(endpoint.protocol());
      acceptor_.bind(endpoint);
      // Nobody can connect before it listens.
      std::filesystem::permissions(
          path, std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
      acceptor_.listen();
      return absl::OkStatus();
    } catch (const std::runtime_error& error) {
      return absl::UnavailableError(Text("cannot listen on ", path, ": ", error.what()));
    }
  }

  void Start(HttpHandler handler) override {
    shared_.handler = std::move(handler);
    Accept();
    thread_ = std::jthread([this] { context_.run(); });
    pthread_setname_np(thread_.native_handle(), "http");
  }

  uint16_t port() const override { return AsTcp(acceptor_.local_endpoint()).port(); }

 private:
  using Acceptor = asio::basic_socket_acceptor<Stream>;

  // The newest connections are idle too, until their requests have been read. So some are spared.
  void MakeWay() {
    const std::list<HttpConnection*>& open = shared_.sessions;
    const size_t usual = shared_.limits.connections;
    if (open.size() < usual) return;
    const auto is_idle = std::not_fn(&HttpConnection::is_answering);
    const size_t idle = std::ranges::count_if(open, is_idle);
    if (idle <= usual / 4 && open.size() < 2 * usual) return;
    (idle > 0 ? *std::ranges::find_if(open, is_idle) : open.front())->Close();
  }

  void Accept() {
    acceptor_.async_accept([this](error_code error, Stream::socket socket) {
      if (error) {
        // Most likely the process is out of file descriptors.
        pause_.expires_after(kPauseAfterFailedAccept);
        pause_.async_wait([this](error_code) { Accept(); });
        return;
      }
      MakeWay();
      std::make_shared<HttpConnection>(std::move(socket), shared_)->Start();
      Accept();
    });
  }

  Shared shared_;
  asio::io_context context_{1};
  Acceptor acceptor_{context_};
  asio::steady_timer pause_{context_};
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::ListenLocally(const std::string& path,
                                                                      HttpLimits limits) {
  auto server = std::make_unique<BeastServer>(std::move(limits), nullptr);
  if (absl::Status bound = server->BindLocally(path); !bound.ok()) return bound;
  return server;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& host,
                                                               uint16_t port, HttpLimits limits,
                                                               const tls::ServerContext* tls) {
  auto server = std::make_unique<BeastServer>(std::move(limits), tls);
  if (absl::Status bound = server->Bind(host, port); !bound.ok()) return bound;
  return server;
}

}  // namespace quorate::management
