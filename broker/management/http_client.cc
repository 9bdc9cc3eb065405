#include "broker/management/http_client.h"

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <utility>

namespace quorate::management {

absl::StatusOr<HttpResponse> Fetch(const std::string& host, uint16_t port,
                                   const HttpRequest& request, Duration timeout) {
  namespace http = boost::beast::http;
  using boost::asio::ip::tcp;
  using boost::system::error_code;

  http::request<http::string_body> sent;
  sent.method_string(request.method);
  sent.target(request.target);
  sent.set(http::field::host, host);
  sent.set(http::field::authorization, request.authorization);
  sent.body() = request.body;
  sent.content_length(request.body.size());
  http::response<http::string_body> received;
  boost::beast::flat_buffer buffer;

  boost::asio::io_context context;
  tcp::socket socket(context);
  error_code outcome;
  const auto endpoints = tcp::resolver(context).resolve(host, std::to_string(port), outcome);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const auto finish = [&](error_code error, const auto&) { outcome = error; };
  const auto await = [&] {
    outcome = boost::asio::error::timed_out;
    context.restart();
    context.run_until(deadline);
  };
  if (!outcome) {
    boost::asio::async_connect(socket, endpoints, finish);
    await();
  }
  if (!outcome) {
    http::async_write(socket, sent, finish);
    await();
  }
  if (!outcome) {
    http::async_read(socket, buffer, received, finish);
    await();
  }
  if (outcome) return absl::UnavailableError(outcome.message());
  return HttpResponse{received.result_int(), std::move(received.body()),
                      std::string(received[http::field::content_type])};
}

}  // namespace quorate::management
