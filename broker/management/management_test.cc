#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "broker/management/api.h"
#include "broker/management/http_client.h"
#include "broker/management/http_server.h"

namespace quorate::management {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

class FakeBackend final : public Backend {
 public:
  bool IsReady() const override { return ready; }
  void Describe(absl::AnyInvocable<void(const ClusterReport&)> done) override { done(report); }
  void RemoveMember(std::string name, absl::AnyInvocable<void(absl::Status)> done) override {
    done(name == "n2" ? absl::OkStatus() : absl::FailedPreconditionError("needs " + name));
  }

  bool ready = false;
  ClusterReport report;
};

class ApiTest : public ::testing::Test {
 protected:
  HttpResponse Ask(const HttpRequest& request) {
    HttpResponse answer{.status = 0};
    HandleRequest(backend_, request, [&](HttpResponse response) { answer = std::move(response); });
    return answer;
  }

  HttpResponse AskAsGuest(const std::string& method, const std::string& target) {
    return Ask({method, target, BasicAuthorization("guest", "guest"), "", /*from_loopback=*/true});
  }

  FakeBackend backend_;
};

TEST_F(ApiTest, ProbesNeedNoCredentials) {
  EXPECT_EQ(Ask({"GET", "/livez"}).status, 200);
  EXPECT_EQ(Ask({"GET", "/readyz"}).status, 503);
  backend_.ready = true;
  EXPECT_EQ(Ask({"GET", "/readyz?verbose"}).status, 200);
}

TEST_F(ApiTest, EverythingElseNeedsGuestFromLoopback) {
  for (const std::string& wrong :
       {std::string(), std::string("Basic !"), BasicAuthorization("guest", "other")}) {
    EXPECT_EQ(Ask({"GET", "/api/cluster", wrong, "", /*from_loopback=*/true}).status, 401);
  }
  const HttpResponse remote = Ask({"GET", "/api/cluster", BasicAuthorization("guest", "guest")});
  EXPECT_EQ(remote.status, 401);
  EXPECT_THAT(ReasonOf(remote.body), HasSubstr("loopback"));
}

TEST_F(ApiTest, ReportSurvivesTheTripAsJson) {
  backend_.report = {"n1",
                     {1, {{"n2", "host:1", "zone"}}, {{GroupId(2), "n2", Term(3), Index(4)}}}};
  const std::string json = AskAsGuest("GET", "/api/cluster").body;
  EXPECT_THAT(json, HasSubstr(R"("commit":4)"));
  EXPECT_EQ(ToJson(ParseClusterReport(json).value()), json);
  EXPECT_FALSE(ParseClusterReport("<html>").ok());
}

TEST_F(ApiTest, RemovalIsAcceptedOrExplained) {
  EXPECT_EQ(AskAsGuest("DELETE", "/api/cluster/members/n2").status, 202);
  const HttpResponse refused = AskAsGuest("DELETE", "/api/cluster/members/n1");
  EXPECT_EQ(refused.status, 409);
  EXPECT_EQ(ReasonOf(refused.body), "needs n1");
  EXPECT_EQ(AskAsGuest("GET", "/api/cluster/members/n2").status, 405);
  EXPECT_EQ(AskAsGuest("GET", "/api/other").status, 404);
}

class RawClient {
 public:
  explicit RawClient(uint16_t port) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  ~RawClient() { close(socket_); }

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
  auto server = HttpServer::Listen("127.0.0.1", 0, limits).value();
  server->Start([](const HttpRequest& request, Respond respond) {
    respond({request.from_loopback ? 200U : 500U, request.method + request.target + request.body});
  });
  return server;
}

absl::StatusOr<HttpResponse> Put(const HttpServer& server) {
  return Fetch("127.0.0.1", server.port(), {"PUT", "/a", "", "+body"}, std::chrono::seconds(60));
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
  EXPECT_THAT(heard, HasSubstr("GET/1HTTP/1.1 200"));
  EXPECT_THAT(heard, EndsWith("Content-Length: 5\r\n\r\n"));
}

TEST(HttpServerTest, RefusesMalformedAndOversizedRequests) {
  const auto server = StartEcho({.body_bytes = 10});
  EXPECT_THAT(RawClient(server->port()).Converse("AMQP\x01\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(RawClient(server->port()).Converse("PUT / HTTP/1.1\r\nContent-Length: 11\r\n\r\n"),
              StartsWith("HTTP/1.1 413"));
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

TEST(HttpClientTest, GivesUpOnASilentServer) {
  const auto silent = HttpServer::Listen("127.0.0.1", 0).value();
  EXPECT_TRUE(
      absl::IsUnavailable(Fetch("127.0.0.1", silent->port(), {"GET", "/"}, Duration(20)).status()));
}

}  // namespace
}  // namespace quorate::management
