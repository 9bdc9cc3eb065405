#include "broker/net/web_socket.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <functional>
#include <random>
#include <utility>

#include "base/log.h"
#include "broker/net/web_origin.h"

namespace quorate::net {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

enum Opcode { kMore = 0, kText = 1, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };
using Message = std::pair<int, std::string>;

constexpr std::string_view kUpgrade =
    "GET /ws HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

std::string Frame(Opcode opcode, std::string_view payload, bool is_final = true) {
  constexpr std::string_view kMask = "mask";
  std::string frame(1, static_cast<char>((is_final ? 0x80 : 0) | opcode));
  const int size_bytes = payload.size() < 126 ? 0 : payload.size() <= UINT16_MAX ? 2 : 8;
  frame += static_cast<char>(0x80 | (size_bytes == 0 ? payload.size() : 126 + size_bytes / 8));
  for (int i = size_bytes - 1; i >= 0; --i) frame += static_cast<char>(payload.size() >> (8 * i));
  frame += kMask;
  for (size_t i = 0; i < payload.size(); ++i) frame += static_cast<char>(payload[i] ^ kMask[i % 4]);
  return frame;
}

std::vector<Message> MessagesIn(std::string_view bytes) {
  const auto next = [&] { return static_cast<uint8_t>(std::exchange(bytes, bytes.substr(1))[0]); };
  std::vector<Message> messages;
  while (!bytes.empty()) {
    const int opcode = next() & 0x0F;
    size_t size = next();
    const int size_bytes = size < 126 ? 0 : size == 126 ? 2 : 8;
    for (int i = 0; i < size_bytes; ++i) size = (i == 0 ? 0 : size << 8) | next();
    if (opcode != kMore) messages.emplace_back(opcode, "");
    messages.back().second += std::exchange(bytes, bytes.substr(size)).substr(0, size);
  }
  return messages;
}

// The client's side of the socket beneath.
struct Peer {
  SocketObserver* observer = nullptr;
  bool is_read = true;
  bool is_closed = false;
  size_t room = SIZE_MAX;
  std::string unsent;
  std::string received;
};

class PeerSocket final : public Socket {
 public:
  explicit PeerSocket(Peer& peer) : peer_(peer) {}
  ~PeerSocket() override { peer_.is_closed = true; }

  void Start(SocketObserver& observer) override { peer_.observer = &observer; }
  size_t Write(std::string_view bytes) override {
    bytes = bytes.substr(0, peer_.room);
    peer_.room -= bytes.size();
    peer_.received += bytes;
    return bytes.size();
  }
  void SetReading(bool reading) override { peer_.is_read = reading; }
  bool IsPeerGone() override { return false; }
  std::optional<tls::SessionInfo> DescribeTls() const override { return std::nullopt; }

 private:
  Peer& peer_;
};

class WebSocketTest : public testing::Test, public SocketObserver {
 protected:
  void Accept() {
    AcceptWebSocket(context_, std::make_unique<PeerSocket>(peer_), options_, "peer",
                    [this](std::unique_ptr<Socket> socket, const UpgradeHeaders& /*headers*/) {
                      socket_ = std::move(socket);
                      socket_->Start(*this);
                    });
  }

  void Open() {
    Accept();
    Send(kUpgrade);
    ASSERT_THAT(std::exchange(peer_.received, {}), StartsWith("HTTP/1.1 101"));
  }

  // Sends for as long as the socket is read.
  void Send(std::string_view bytes, size_t piece = 100'000) {
    peer_.unsent += bytes;
    for (Settle(); !peer_.unsent.empty() && peer_.is_read && !peer_.is_closed; Settle()) {
      const std::string part = peer_.unsent.substr(0, piece);
      peer_.unsent.erase(0, piece);
      peer_.observer->OnRead(part);
    }
  }

  void MakeRoom(size_t room) {
    peer_.room = room;
    peer_.observer->OnWritable();
    Settle();
  }

  void Settle() {
    context_.restart();
    context_.poll();
  }

  void OnRead(std::string_view bytes) override {
    read_ += bytes;
    ++reads_;
    if (on_read_) on_read_();
  }
  void OnWritable() override { ++wakings_; }
  void OnDisconnected() override {
    ++ends_;
    socket_.reset();
  }

  WebSocketOptions options_{.upgrade_timeout = std::chrono::hours(1)};
  Peer peer_;
  boost::asio::io_context context_;
  std::unique_ptr<Socket> socket_;
  std::function<void()> on_read_;
  std::string read_;
  int reads_ = 0;
  int wakings_ = 0;
  int ends_ = 0;
};

TEST_F(WebSocketTest, InputMayBeCutAtEveryByte) {
  Accept();
  const std::string long_one(700, 'x');
  Send(Text(kUpgrade, Frame(kBinary, "a", false), Frame(kPing, "?"), Frame(kMore, "b"),
            Frame(kBinary, ""), Frame(kBinary, long_one)),
       1);
  EXPECT_EQ(read_, "ab" + long_one);
  EXPECT_THAT(peer_.received, testing::EndsWith("\r\n\r\n\x8a\x01?"));
}

TEST_F(WebSocketTest, MessagesThatArriveTogetherArePassedOnTogether) {
  Accept();
  std::string input(kUpgrade);
  for (int i = 0; i < 1000; ++i) input += Frame(kBinary, "abc");
  Send(input);
  EXPECT_EQ(read_.size(), 3000);
  EXPECT_EQ(reads_, 1);
}

TEST_F(WebSocketTest, LongMessageIsPassedOnInPiecesAndOnlyWhileTheObserverReads) {
  Open();
  const std::string payload(20 << 20, 'x');
  on_read_ = [&] { socket_->SetReading(false); };
  Send(Frame(kBinary, payload));
  EXPECT_EQ(reads_, 1);
  EXPECT_GE(peer_.unsent.size(), payload.size() - 100'000);

  on_read_ = nullptr;
  socket_->SetReading(true);
  EXPECT_EQ(reads_, 1);
  Send("");
  EXPECT_TRUE(read_ == payload);
}

TEST_F(WebSocketTest, EndFollowsTheLastInputAndWaitsForAnObserverThatReads) {
  Open();
  on_read_ = [&] { socket_->SetReading(false); };
  Send(Frame(kBinary, "last") + Frame(kClose, "\x03\xe9"));
  EXPECT_EQ(read_, "last");
  EXPECT_EQ(ends_, 0);
  EXPECT_TRUE(socket_->IsPeerGone());
  socket_->SetReading(true);
  Settle();
  EXPECT_EQ(ends_, 1);
  EXPECT_THAT(MessagesIn(peer_.received), ElementsAre(Message(kClose, "\x03\xe9")));
  EXPECT_TRUE(peer_.is_closed);
}

TEST_F(WebSocketTest, EachFrameIsOneMessageHoweverSlowlyTheClientReads) {
  options_.size_of_frame = [](std::string_view bytes) { return bytes.find('.') + 1; };
  Open();
  const std::string long_one = std::string(1 << 20, 'x') + "\xff.";
  const std::string output = "süß." + long_one + "z.";
  peer_.room = 0;
  std::string_view rest = output;
  rest.remove_prefix(socket_->Write(rest));
  EXPECT_GT(rest.size(), output.size() - 33'000);
  while (!rest.empty()) {
    EXPECT_EQ(socket_->Write(rest), 0);
    for (const int before = wakings_; wakings_ == before;) MakeRoom(9999);
    peer_.room = 0;
    rest.remove_prefix(socket_->Write(rest));
  }
  MakeRoom(SIZE_MAX);
  EXPECT_TRUE(MessagesIn(peer_.received) ==
              (std::vector<Message>{{kText, "süß."}, {kBinary, long_one}, {kText, "z."}}));
}

TEST_F(WebSocketTest, LastBytesAndACloseFrameGoOutAfterTheSocketIsDestroyed) {
  Open();
  peer_.room = 1;
  on_read_ = [&] {
    EXPECT_EQ(socket_->Write("goodbye"), 7);
    socket_.reset();
  };
  Send(Frame(kBinary, "hello"));
  MakeRoom(SIZE_MAX);
  EXPECT_THAT(MessagesIn(peer_.received),
              ElementsAre(Message(kBinary, "goodbye"), Message(kClose, "\x03\xe8")));
  EXPECT_FALSE(peer_.is_closed);
  Send(Frame(kBinary, "unheard") + Frame(kBinary, "too") + Frame(kClose, ""));
  EXPECT_TRUE(peer_.is_closed);
  EXPECT_EQ(read_, "hello");
}

TEST_F(WebSocketTest, TextEndsAProtocolOfBinaryMessages) {
  Open();
  Send(Frame(kBinary, "a") + Frame(kText, "b") + Frame(kBinary, "c"));
  EXPECT_EQ(read_, "a");
  EXPECT_EQ(ends_, 1);
  EXPECT_THAT(MessagesIn(peer_.received), ElementsAre(Message(kClose, "\x03\xeb")));
}

TEST_F(WebSocketTest, ClientThatPingsAndDoesNotReadIsEnded) {
  Open();
  peer_.room = 0;
  std::string pings;
  for (int i = 0; i < 3000; ++i) pings += Frame(kPing, std::string(125, 'p'));
  Send(pings);
  EXPECT_EQ(ends_, 1);
}

TEST_F(WebSocketTest, EndlessUpgradeIsRefused) {
  Accept();
  Send("GET /ws HTTP/1.1\r\nCookie: " + std::string(100'000, 'c'), 1000);
  EXPECT_THAT(peer_.received, HasSubstr(" 431 "));
  EXPECT_GT(peer_.unsent.size(), 60'000);
  EXPECT_TRUE(peer_.is_closed);
}

TEST_F(WebSocketTest, LateUpgradeIsDropped) {
  options_.upgrade_timeout = Duration(1);
  Accept();
  context_.run();
  EXPECT_TRUE(peer_.is_closed);
  EXPECT_EQ(socket_, nullptr);
}

// Sanitizers and Beast's own assertions judge this one too.
TEST_F(WebSocketTest, EveryOrderOfEventsEndsWithTheSocketClosed) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t bound) { return random() % bound; };
    peer_ = {};
    Open();
    on_read_ = [&] {
      if (below(8) == 0) socket_.reset();
    };
    for (int step = 0; step < 40 && !peer_.is_closed; ++step) {
      constexpr std::array kOpcodes{kBinary, kBinary, kBinary, kBinary, kPing, kPing, kPong};
      const Opcode opcode = below(40) == 0 ? kClose : kOpcodes.at(below(kOpcodes.size()));
      peer_.unsent += Frame(opcode, std::string(opcode == kBinary ? below(3000) : 0, 'x'));
      if (below(60) == 0) peer_.unsent[below(peer_.unsent.size())] = static_cast<char>(random());
      const std::string part = peer_.unsent.substr(0, peer_.is_read ? below(3000) : 0);
      peer_.unsent.erase(0, part.size());
      if (!part.empty()) peer_.observer->OnRead(part);

      if (socket_ && below(3) == 0) socket_->Write(std::string(below(3000), 'y'));
      if (socket_ && below(4) == 0) socket_->SetReading(below(3) != 0);
      if (below(30) == 0) socket_.reset();
      peer_.room = below(3000);
      if (!peer_.is_closed && below(2) == 0) peer_.observer->OnWritable();
      context_.restart();
      for (size_t tasks = below(12); tasks > 0; --tasks) context_.poll_one();
    }
    socket_.reset();
    if (!peer_.is_closed) MakeRoom(SIZE_MAX);
    Settle();
    if (!peer_.is_closed && peer_.is_read) peer_.observer->OnDisconnected();
    Settle();
    ASSERT_TRUE(peer_.is_closed) << "seed " << seed;
  }
}

TEST(OriginTest, HasOneSpelling) {
  for (const char* text : {"https://shop.example", "HTTPS://Shop.Example/",
                           "https://shop.example:443", "https://shop.example:443/"})
    EXPECT_EQ(NormalizeOrigin(text), "https://shop.example") << text;
  for (const char* text : {"http://shop.example:443", "http://[::1]:3000", "capacitor://localhost"})
    EXPECT_EQ(NormalizeOrigin(text), text);
  for (const char* text : {"", "null", "shop.example", "localhost:3000", "https://*.example",
                           "https://shop.example/app", "https://a@shop.example",
                           "https://shop.example:70000", "https://shop.example?a"})
    EXPECT_EQ(NormalizeOrigin(text), std::nullopt) << text;
}

}  // namespace
}  // namespace quorate::net
