#include "broker/management/http/http_server.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <future>
#include <optional>
#include <thread>

#include "broker/management/http/http_client.h"

namespace quorate::management {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class RawClient {
 public:
  explicit RawClient(uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  ~RawClient() { close(socket_); }

  void Ask(std::string_view bytes) const {
    EXPECT_EQ(write(socket_, bytes.data(), bytes.size()), bytes.size());
  }

  void AskAndReadOneByte(std::string_view bytes) const {
    Ask(bytes);
    char first = 0;
    EXPECT_EQ(read(socket_, &first, 1), 1);
  }

  // Returns all that the server says before it closes the connection.
  std::string Converse(std::string_view bytes) const {
    EXPECT_EQ(write(socket_, bytes.data(), bytes.size()), bytes.size());
    std::string heard;
    std::array<char, 1024> chunk{};
    for (ssize_t size = 0; (size = read(socket_, chunk.data(), chunk.size())) > 0;) {
      heard.append(chunk.data(), size);
    }
    return heard;
  }

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
};

std::unique_ptr<HttpServer> StartEcho(HttpLimits limits = {}) {
  auto server = HttpServer::Listen("127.0.0.1", 0, std::move(limits)).value();
  server->Start([](const HttpRequest& request, Respond respond) {
    respond({request.from_loopback ? 200U : 500U, request.method + request.target + request.body});
  });
  return server;
}

absl::StatusOr<HttpResponse> Put(const HttpServer& server) {
  return Fetch({"127.0.0.1", server.port()}, {"PUT", "/a", "", "+body"}, std::chrono::seconds(60));
}

TEST(HttpServerTest, AnswersARequestAndRefusesASecondListener) {
  const auto server = StartEcho();
  const HttpResponse response = Put(*server).value();
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(response.body, "PUT/a+body");
  EXPECT_THAT(HttpServer::Listen("127.0.0.1", server->port()).status().ToString(),
              HasSubstr("in use"));
}

TEST(HttpServerTest, KeepsAConnectionOpenAndSendsNoBodyForHead) {
  const auto server = StartEcho();
  const std::string heard =
      RawClient(server->port())
          .Converse("GET /1 HTTP/1.1\r\n\r\nHEAD /2 HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(heard, HasSubstr("GET/1HTTP/1.1 200 OK\r\nContent-Length: 5\r\n"));
  EXPECT_THAT(heard, EndsWith("\r\n\r\n"));
}

TEST(HttpServerTest, RefusesMalformedAndOversizedRequests) {
  const auto server = StartEcho({.body_bytes = 10});
  EXPECT_THAT(RawClient(server->port()).Converse("AMQP\x01\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(RawClient(server->port()).Converse("PUT / HTTP/1.1\r\nContent-Length: 11\r\n\r\n"),
              StartsWith("HTTP/1.1 413"));
}

TEST(HttpServerTest, InvitesABodyThatTheClientHoldsBack) {
  const auto server = StartEcho();
  const std::string heard = RawClient(server->port())
                                .Converse(
                                    "PUT / HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: "
                                    "chunked\r\nConnection: close\r\n\r\n"
                                    "2\r\nab\r\n0\r\n\r\n");
  EXPECT_THAT(heard, StartsWith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200"));
  EXPECT_THAT(heard, EndsWith("PUT/ab"));
}

TEST(HttpServerTest, HoldsNoSecondLargeResponseForClientsThatDoNotRead) {
  const auto server = HttpServer::Listen("127.0.0.1", 0, {.held_bytes = 1 << 20}).value();
  server->Start([](const HttpRequest& request, Respond respond) {
    respond({200, std::string(request.target == "/large" ? 32 << 20 : 1, 'x')});
  });
  const RawClient slow(server->port());
  slow.AskAndReadOneByte("GET /large HTTP/1.1\r\n\r\n");
  EXPECT_THAT(RawClient(server->port()).Converse("GET /large HTTP/1.0\r\n\r\n").substr(0, 12),
              EndsWith("503"));
  EXPECT_THAT(RawClient(server->port()).Converse("GET /small HTTP/1.0\r\n\r\n"),
              StartsWith("HTTP/1.1 200"));
}

TEST(HttpServerTest, DropsAClientThatNeverFinishesItsRequest) {
  const auto server = StartEcho({.timeout = Duration(20)});
  EXPECT_EQ(RawClient(server->port()).Converse("GET /"), "");
}

TEST(HttpServerTest, AnIdleConnectionMakesWayForANewOne) {
  const auto server = StartEcho({.connections = 1, .timeout = std::chrono::hours(1)});
  const RawClient idle(server->port());
  EXPECT_EQ(Put(*server).status(), absl::OkStatus());
  EXPECT_EQ(idle.Converse(""), "");
}

TEST(HttpServerTest, TellsTheHandlerThatItsClientHasHungUp) {
  const auto server = HttpServer::Listen("127.0.0.1", 0).value();
  std::promise<std::pair<HttpRequest, Respond>> asked;
  server->Start([&](HttpRequest request, Respond respond) {
    asked.set_value({std::move(request), std::move(respond)});
  });
  std::optional<RawClient> client(server->port());
  client->Ask("GET / HTTP/1.1\r\n\r\n");
  auto [request, respond] = asked.get_future().get();
  EXPECT_FALSE(*request.abandoned);
  client.reset();
  while (!*request.abandoned) std::this_thread::yield();
  respond({});
}

TEST(UploadBudgetTest, LetsOneBodyAtATimeGoBeyondIt) {
  const auto budget = std::make_shared<UploadBudget>(10);
  std::optional<UploadBudget::Share> first(budget);
  UploadBudget::Share second(budget);
  EXPECT_TRUE(second.GrowTo(6));
  EXPECT_TRUE(first->GrowTo(100));
  EXPECT_FALSE(second.GrowTo(7));
  first.reset();
  EXPECT_TRUE(second.GrowTo(100));
}

TEST(HttpClientTest, GivesUpOnASilentServer) {
  const auto silent = HttpServer::Listen("127.0.0.1", 0).value();
  EXPECT_TRUE(absl::IsUnavailable(
      Fetch({"127.0.0.1", silent->port()}, {"GET", "/"}, Duration(20)).status()));
}

}  // namespace
}  // namespace quorate::management
