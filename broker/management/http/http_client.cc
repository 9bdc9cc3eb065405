#include "broker/management/http/http_client.h"

#include <boost/asio/connect.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/net/tls/session.h"

namespace quorate::management {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

using Local = asio::local::stream_protocol;
using AnySocket = asio::generic::stream_protocol::socket;

bool FitsAddress(const std::string& path) { return path.size() < sizeof(sockaddr_un::sun_path); }

// One request on a connection of its own, whose steps share a deadline.
class Exchange {
 public:
  Exchange(Duration timeout, size_t largest_response)
      : deadline_(std::chrono::steady_clock::now() + timeout) {
    received_.body_limit(largest_response);
  }

  absl::StatusOr<HttpResponse> Run(const HttpPeer& peer, const HttpRequest& request,
                                   tls::Session session) {
    std::vector<AnySocket::endpoint_type> endpoints;
    if (peer.local_socket.empty()) {
      for (const auto& found :
           tcp::resolver(context_).resolve(peer.host, Text(peer.port), outcome_))
        endpoints.emplace_back(found.endpoint());
    } else if (FitsAddress(peer.local_socket)) {
      endpoints.emplace_back(Local::endpoint(peer.local_socket));
    }
    if (outcome_ || !Step([&] { asio::async_connect(socket_, endpoints, Finish{outcome_}); })) {
      return absl::UnavailableError(outcome_.message());
    }
    Prepare(peer.host, peer.port, request);
    if (session == nullptr) return Converse(socket_);

    secure_.emplace(socket_, session.release());
    if (Step([&] { secure_->async_handshake(asio::ssl::stream_base::client, Finish{outcome_}); })) {
      return Converse(*secure_);
    }
    const bool distrusted = SSL_get_verify_result(secure_->native_handle()) != X509_V_OK;
    if (!distrusted) return absl::UnavailableError(outcome_.message());
    return absl::UnauthenticatedError(tls::FailureOf(*secure_->native_handle()));
  }

 private:
  struct Finish {
    void operator()(error_code error, const auto&... /*result*/) const { outcome = error; }
    error_code& outcome;
  };

  bool Step(const auto& begin) {
    outcome_ = asio::error::timed_out;
    begin();
    context_.restart();
    context_.run_until(deadline_);
    return !outcome_;
  }

  void Prepare(const std::string& host, uint16_t port, const HttpRequest& request) {
    const bool is_v6 = host.find(':') != std::string::npos;
    sent_.method_string(request.method);
    sent_.target(request.target);
    sent_.set(http::field::host,
              Text(is_v6 ? Text("[", host, "]") : host, port == 443 ? "" : Text(":", port)));
    if (!request.authorization.empty())
      sent_.set(http::field::authorization, request.authorization);
    for (const auto& [name, value] : request.headers) sent_.set(name, value);
    sent_.body() = request.body;
    sent_.content_length(request.body.size());
  }

  absl::StatusOr<HttpResponse> Converse(auto& stream) {
    Step([&] { http::async_write(stream, sent_, Finish{outcome_}); });
    // Any other failure may be a server that refused the request early, and said why.
    if (outcome_ == asio::error::timed_out ||
        !Step([&] { http::async_read(stream, buffer_, received_, Finish{outcome_}); })) {
      return absl::UnavailableError(outcome_.message());
    }
    http::response<http::string_body>& response = received_.get();
    return HttpResponse{response.result_int(), std::move(response.body()),
                        std::string(response[http::field::content_type])};
  }

  const std::chrono::steady_clock::time_point deadline_;
  error_code outcome_;
  http::request<http::string_body> sent_;
  http::response_parser<http::string_body> received_;
  boost::beast::flat_buffer buffer_;
  asio::io_context context_;
  AnySocket socket_{context_};
  std::optional<asio::ssl::stream<AnySocket&>> secure_;
};

}  // namespace

absl::StatusOr<tls::Session> NewClientSession(const ClientTls& options, const std::string& host) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  &SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (options.ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
  } else if (SSL_CTX_load_verify_file(context.get(), options.ca_file.c_str()) != 1) {
    return absl::InvalidArgumentError(Text("cannot read a PEM certificate from ", options.ca_file));
  }
  // An authority counts even if it is an intermediate one.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
  tls::Session session(SSL_new(context.get()));
  // It takes an IP address too.
  if (SSL_set1_host(session.get(), host.c_str()) != 1) {
    return absl::InvalidArgumentError(Text("no certificate can name ", host));
  }
  error_code is_a_name;
  asio::ip::make_address(host, is_a_name);
  if (is_a_name) SSL_set_tlsext_host_name(session.get(), host.c_str());
  return session;
}

absl::StatusOr<HttpResponse> Fetch(const HttpPeer& peer, const HttpRequest& request,
                                   Duration timeout, size_t largest_response) {
  absl::StatusOr<tls::Session> session =
      peer.tls ? NewClientSession(*peer.tls, peer.host) : tls::Session();
  if (!session.ok()) return session.status();
  return Exchange(timeout, largest_response).Run(peer, request, *std::move(session));
}

bool IsListening(const std::string& local_socket) {
  if (!FitsAddress(local_socket)) return false;
  asio::io_context context;
  Local::socket socket(context);
  // It does not block, as a plain connect would on a process that is stopped.
  error_code outcome;
  socket.async_connect(Local::endpoint(local_socket), [&](error_code error) { outcome = error; });
  context.run_for(std::chrono::seconds(1));
  return outcome != asio::error::connection_refused &&
         outcome != boost::system::errc::no_such_file_or_directory;
}

}  // namespace quorate::management
