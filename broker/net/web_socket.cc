#include "broker/net/web_socket.h"

#include <algorithm>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/client_log.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/net/async_stream.h"
#include "broker/net/web_origin.h"

namespace quorate::net {

// Beast calls these to end a stream. Its owner does that, once the last bytes are out.
// NOLINTBEGIN(readability-identifier-naming)
void beast_close_socket(AsyncStream& /*stream*/) {}

template <typename Handler>
void async_teardown(boost::beast::role_type /*role*/, AsyncStream& stream, Handler&& handler) {
  stream.Complete([done = std::forward<Handler>(handler)](AsyncStream::ErrorCode error,
                                                          size_t) mutable { done(error); },
                  {}, 0);
}
// NOLINTEND(readability-identifier-naming)

namespace {

namespace http = boost::beast::http;
namespace websocket = boost::beast::websocket;
using boost::system::error_code;
using UpgradeRequest = http::request<http::empty_body>;

// A browser sends all its cookies for the host.
constexpr uint32_t kLargestUpgrade = 32 << 10;
// About the most input that is held, beside one read of the socket.
constexpr size_t kReadBatch = 64 << 10;
// A client that stops reading holds less than twice this, which no memory budget counts.
constexpr size_t kWriteBatch = 16 << 10;
// What a socket that waits for input keeps for it.
constexpr size_t kIdleBuffer = 256;
// For the client to take the last bytes and answer the close frame.
constexpr std::chrono::seconds kLongestClose{5};

std::string ChooseSubprotocol(const UpgradeRequest& request, const WebSocketOptions& options) {
  const auto [first, last] = request.equal_range(http::field::sec_websocket_protocol);
  for (const std::string& known : options.subprotocols) {
    for (auto header = first; header != last; ++header) {
      for (const auto offered : http::token_list(header->value())) {
        if (offered == known) return known;
      }
    }
  }
  return "";
}

// Only browsers have to name an origin, and any other client could name what it likes.
bool IsFromAllowedPage(const UpgradeRequest& request, const WebSocketOptions& options) {
  if (options.origins.empty() || request.count(http::field::origin) == 0) return true;
  return std::ranges::count(options.origins, NormalizeOrigin(request[http::field::origin])) > 0;
}

UpgradeHeaders HeadersOf(const UpgradeRequest& request) {
  UpgradeHeaders headers;
  for (const auto& header : request)
    headers.emplace_back(absl::AsciiStrToLower(std::string(header.name_string())), header.value());
  return headers;
}

// The work of a WebSocket, which begins before it has an owner and ends after that has let go. At
// those times its timer holds it, so it never goes inside one of its own calls.
class WebSocketPump : public std::enable_shared_from_this<WebSocketPump> {
 public:
  WebSocketPump(boost::asio::io_context& context, std::unique_ptr<Socket> socket,
                const WebSocketOptions& options, std::string peer)
      : options_(options),
        peer_(std::move(peer)),
        stream_(context, std::move(socket), [this] { Advance(); }),
        timer_(context) {
    upgrade_->header_limit(kLargestUpgrade);
    web_.auto_fragment(false);
    // Messages are passed on in pieces, and each protocol limits its own frames.
    web_.read_message_max(0);
  }

  Socket& socket() const { return stream_.socket(); }
  bool has_ended() const { return has_ended_; }

  void Accept(OnUpgraded on_upgraded) {
    on_upgraded_ = std::move(on_upgraded);
    timer_.expires_after(options_.upgrade_timeout);
    timer_.async_wait([self = shared_from_this()](error_code /*error*/) {
      if (self->upgrade_)
        self->Complain(
            Text("the upgrade took longer than ", self->options_.upgrade_timeout.count(), " ms"));
    });
    stream_.Start();
  }

  void Start(SocketObserver& observer) {
    observer_ = &observer;
    SetReading(true);
  }

  void SetReading(bool reading) {
    is_reading_ = reading;
    if (reading) stream_.CallOwnerSoon();
  }

  size_t Write(std::string_view bytes) {
    size_t taken = 0;
    while (taken < bytes.size() && web_.is_open() && stream_.unwritten() == 0) {
      while (taken < bytes.size() && web_.is_open() && stream_.unwritten() < kWriteBatch)
        taken += WriteFragment(bytes.substr(taken));
      stream_.Flush();
    }
    awaits_room_ = taken < bytes.size() && web_.is_open();
    return taken;
  }

  void Close() {
    observer_ = nullptr;
    is_closing_ = true;
    timer_.expires_after(kLongestClose);
    timer_.async_wait([self = shared_from_this()](error_code /*error*/) {});
    awaits_close_frame_ = web_.is_open();
    if (awaits_close_frame_) {
      web_.async_close(close_code_, lifetime_.Guard([this](error_code /*error*/) {
        awaits_close_frame_ = false;
        Advance();
      }));
    }
    Advance();
  }

 private:
  std::unique_ptr<Socket> NewSocket();

  // Each call to the observer may close the socket, which leaves `observer_` null.
  void Advance() {
    if (is_closing_) return AdvanceClose();
    if (upgrade_) return ReadUpgrade();
    if (observer_ != nullptr && awaits_room_ && stream_.unwritten() == 0) {
      awaits_room_ = false;
      observer_->OnWritable();
    }
    // Small messages that arrived together are passed on together.
    const bool is_batch_over = stream_.is_read_waiting() || has_ended_ || IsBatchFull();
    if (IsHeard() && is_batch_over && !received_.empty())
      observer_->OnRead(std::exchange(received_, {}));
    if (IsHeard() && has_ended_ && !std::exchange(knows_of_end_, true)) observer_->OnDisconnected();
    if (observer_ == nullptr) return;
    if (!has_ended_ && !is_read_under_way_ && !IsBatchFull()) ReadFragment();
    stream_.SetReading(is_reading_ && stream_.is_read_waiting());
  }

  bool IsHeard() const { return observer_ != nullptr && is_reading_; }
  bool IsBatchFull() const { return received_.size() >= kReadBatch; }

  void AdvanceClose() {
    if (awaits_close_frame_ || (stream_.unwritten() > 0 && !socket().IsPeerGone()))
      return stream_.SetReading(stream_.is_read_waiting());
    lifetime_.Reset();
    stream_.Close();
    timer_.cancel();
  }

  void ReadUpgrade() {
    ByteQueue& input = stream_.input();
    error_code error = http::error::need_more;
    if (!input.empty()) input.Consume(upgrade_->put(boost::asio::buffer(input.view()), error));
    if (error == http::error::need_more && !stream_.has_input_ended()) return;

    if (error == http::error::header_limit) {
      Refuse(http::status::request_header_fields_too_large,
             Text("the request is larger than ", kLargestUpgrade, " bytes"));
    } else if (!error) {
      Answer(upgrade_->get());
    } else if (error != http::error::need_more) {
      Refuse(http::status::bad_request, Text("the request is not HTTP: ", error.message()));
    }
    const auto parser = std::exchange(upgrade_, nullptr);
    input.Shrink();
    stream_.Flush();
    if (!web_.is_open()) return Close();
    timer_.cancel();
    std::exchange(on_upgraded_, nullptr)(NewSocket(), HeadersOf(parser->get()));
  }

  void Answer(const UpgradeRequest& request) {
    const std::string_view target = request.target();
    if (target.substr(0, target.find('?')) != "/ws")
      return Refuse(http::status::not_found, "the path must be /ws");
    if (!websocket::is_upgrade(request) || !upgrade_->is_done())
      return Refuse(http::status::bad_request, "this port serves only WebSockets");
    if (!IsFromAllowedPage(request, options_)) {
      const std::string_view origin = request[http::field::origin];
      return Refuse(http::status::forbidden,
                    Text("--websocket-origins does not list ", origin.substr(0, 256)));
    }
    const std::string subprotocol = ChooseSubprotocol(request, options_);
    if (subprotocol.empty() && options_.needs_subprotocol) {
      return Refuse(http::status::bad_request,
                    Text("the subprotocol must be ", absl::StrJoin(options_.subprotocols, " or ")));
    }
    web_.set_option(
        websocket::stream_base::decorator([subprotocol](websocket::response_type& response) {
          response.set(http::field::server, "Quorate");
          if (!subprotocol.empty()) response.set(http::field::sec_websocket_protocol, subprotocol);
        }));
    error_code error;
    web_.accept(request, error);
    if (error) Complain(error.message());
  }

  void Refuse(http::status status, const std::string& reason) {
    Complain(reason);
    websocket::response_type response(status, 11, reason + "\n");
    response.set(http::field::content_type, "text/plain; charset=utf-8");
    response.set("X-Content-Type-Options", "nosniff");
    response.keep_alive(false);
    response.prepare_payload();
    error_code ignored;
    http::write(stream_, response, ignored);
  }

  void Complain(std::string_view reason) const {
    LogOfClient(LogLevel::kWarning, "connection from ", peer_, ": WebSocket failed: ", reason);
  }

  void ReadFragment() {
    fragment_.resize(std::clamp(stream_.input().size(), kIdleBuffer, kReadBatch));
    if (stream_.input().empty()) fragment_.shrink_to_fit();
    is_read_under_way_ = true;
    web_.async_read_some(boost::asio::buffer(fragment_),
                         lifetime_.Guard([this](error_code error, size_t size) {
                           is_read_under_way_ = false;
                           if (observer_ != nullptr) TakeFragment(error, size);
                           Advance();
                         }));
  }

  void TakeFragment(error_code error, size_t size) {
    has_ended_ = error || (web_.got_text() && !options_.accepts_text);
    if (!has_ended_) {
      received_.append(fragment_, 0, size);
    } else if (!error) {
      close_code_ = websocket::close_code::unknown_data;
      Complain("messages must be binary, and this one is text");
    } else if (error == boost::asio::error::no_buffer_space) {
      Complain("the client sends pings, and does not read the answers");
    } else if (error != websocket::error::closed && error != boost::asio::error::eof) {
      Complain(error.message());
    }
  }

  // Returns how much it has taken.
  size_t WriteFragment(std::string_view bytes) {
    if (rest_of_message_ == 0) {
      const bool is_framed = options_.size_of_frame != nullptr;
      rest_of_message_ =
          is_framed ? options_.size_of_frame(bytes) : std::min(bytes.size(), kWriteBatch);
      CHECK(rest_of_message_ > 0 && rest_of_message_ <= bytes.size());
      // A browser ends the connection at a text message that is not UTF-8.
      web_.text(is_framed && fields::IsUtf8(bytes.substr(0, rest_of_message_)));
    }
    const std::string_view part = bytes.substr(0, std::min(rest_of_message_, kWriteBatch));
    rest_of_message_ -= part.size();
    error_code error;
    web_.write_some(/*fin=*/rest_of_message_ == 0, boost::asio::buffer(part), error);
    return error ? 0 : part.size();
  }

  const WebSocketOptions& options_;
  const std::string peer_;
  AsyncStream stream_;
  // Its writes need no handler, since the stream takes each one whole.
  websocket::stream<AsyncStream&, /*deflateSupported=*/false> web_{stream_};
  // Null once the upgrade is answered.
  std::unique_ptr<http::request_parser<http::empty_body>> upgrade_ =
      std::make_unique<http::request_parser<http::empty_body>>();
  OnUpgraded on_upgraded_;
  SocketObserver* observer_ = nullptr;
  // Beast reads into the first, and the second collects that for the observer.
  std::string fragment_;
  std::string received_;
  size_t rest_of_message_ = 0;
  bool is_reading_ = false;
  bool is_read_under_way_ = false;
  bool awaits_room_ = false;
  bool has_ended_ = false;
  bool knows_of_end_ = false;
  bool is_closing_ = false;
  bool awaits_close_frame_ = false;
  websocket::close_code close_code_ = websocket::close_code::normal;
  boost::asio::steady_timer timer_;
  Lifetime lifetime_;
};

class WebSocket final : public Socket {
 public:
  explicit WebSocket(std::shared_ptr<WebSocketPump> pump) : pump_(std::move(pump)) {}
  ~WebSocket() override { pump_->Close(); }

  void Start(SocketObserver& observer) override { pump_->Start(observer); }
  size_t Write(std::string_view bytes) override { return pump_->Write(bytes); }
  void SetReading(bool reading) override { pump_->SetReading(reading); }
  bool IsPeerGone() override { return pump_->has_ended() || pump_->socket().IsPeerGone(); }
  std::optional<tls::SessionInfo> DescribeTls() const override {
    return pump_->socket().DescribeTls();
  }

 private:
  const std::shared_ptr<WebSocketPump> pump_;
};

std::unique_ptr<Socket> WebSocketPump::NewSocket() {
  return std::make_unique<WebSocket>(shared_from_this());
}

}  // namespace

void AcceptWebSocket(boost::asio::io_context& context, std::unique_ptr<Socket> socket,
                     const WebSocketOptions& options, std::string peer, OnUpgraded on_upgraded) {
  std::make_shared<WebSocketPump>(context, std::move(socket), options, std::move(peer))
      ->Accept(std::move(on_upgraded));
}

}  // namespace quorate::net
