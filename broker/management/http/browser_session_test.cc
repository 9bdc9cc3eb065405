#include "broker/management/http/browser_session.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "broker/catalog/access/ended_sessions.h"

namespace quorate::management {
namespace {

using ::testing::EndsWith;

class SessionTest : public ::testing::Test {
 protected:
  static constexpr WallTime kNow{Duration(1'000'000)};

  SessionTest() { topology_.Apply(NewSessionKeyCommand()); }

  HttpRequest SignIn(WallTime expiry = kNow + kSessionLength) {
    const std::string cookie =
        NewSessionCookie(topology_, {}, *topology_.FindUser("guest"), expiry);
    return {.headers = {{"cookie", "other=1; " + cookie.substr(0, cookie.find(';'))},
                        {"x-requested-with", "test"}}};
  }

  void SignOut(const HttpRequest& request) {
    proto::TopologyCommand command;
    command.mutable_end_session()->set_user("guest");
    *command.mutable_end_session()->mutable_session() =
        FindSession(topology_, request, kNow).value_or(BrowserSession()).identity;
    ASSERT_TRUE(topology_.Apply(command).changed());
  }

  bool Works(const HttpRequest& request, WallTime now = kNow) {
    return FindSession(topology_, request, now).has_value();
  }

  catalog::Topology topology_;
};

TEST_F(SessionTest, EndsAtItsExpiry) {
  const HttpRequest request = SignIn();
  EXPECT_TRUE(Works(request, kNow + kSessionLength - Duration(1)));
  EXPECT_FALSE(Works(request, kNow + kSessionLength));
}

TEST_F(SessionTest, NoPartOfTheCookieCanBeChangedOrCut) {
  const HttpRequest genuine = SignIn();
  const std::string& cookie = genuine.headers[0].second;
  // The last letter has bits to spare.
  for (size_t i = cookie.rfind('='); i + 1 < cookie.size(); ++i) {
    HttpRequest forged = genuine;
    forged.headers[0].second[i] = cookie[i] == 'A' ? 'B' : 'A';
    EXPECT_FALSE(Works(forged)) << i;
    forged.headers[0].second = cookie.substr(0, i + 1);
    EXPECT_FALSE(Works(forged)) << i;
  }
}

TEST_F(SessionTest, TheFirstKeyStaysAndAnotherClustersIsUseless) {
  const HttpRequest request = SignIn();
  EXPECT_FALSE(topology_.Apply(NewSessionKeyCommand()).changed());
  EXPECT_TRUE(Works(request));

  topology_ = catalog::Topology();
  EXPECT_FALSE(Works(request));
  topology_.Apply(NewSessionKeyCommand());
  EXPECT_FALSE(Works(request));
}

TEST_F(SessionTest, SigningOutIsRememberedInBoundedSpace) {
  const HttpRequest first = SignIn(kNow + Duration(1));
  const HttpRequest kept = SignIn();
  SignOut(first);
  for (int i = 0; i < 2 * catalog::kMostEndedSessions; ++i) {
    SignOut(SignIn(kNow + Duration(2 + i)));
  }
  ASSERT_EQ(topology_.Load(topology_.Records()), absl::OkStatus());
  EXPECT_EQ(topology_.FindUser("guest")->ended_sessions.sessions_size(),
            catalog::kMostEndedSessions);
  EXPECT_FALSE(Works(first));
  EXPECT_TRUE(Works(kept));
}

TEST_F(SessionTest, OverTlsTheCookieIsSecure) {
  for (const HttpRequest& request :
       {HttpRequest{.encrypted = true}, HttpRequest{.headers = {{"origin", "https://proxy"}}}}) {
    EXPECT_THAT(NewSessionCookie(topology_, request, *topology_.FindUser("guest"), kNow),
                EndsWith("; Secure"));
  }
}

}  // namespace
}  // namespace quorate::management
