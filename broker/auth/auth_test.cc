#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/auth/password.h"
#include "broker/auth/pattern.h"

namespace quorate::auth {
namespace {

std::future<Verdict> Check(Authenticator& authenticator, const Login& login,
                           std::optional<PasswordHash> stored) {
  std::promise<Verdict> verdict;
  std::future<Verdict> future = verdict.get_future();
  authenticator.Check(
      login, std::move(stored),
      [verdict = std::move(verdict)](Verdict given) mutable { verdict.set_value(given); });
  return future;
}

bool IsReady(const std::future<Verdict>& verdict) {
  return verdict.wait_for(Duration(0)) == std::future_status::ready;
}

// Keeps the authenticator's thread busy for as long as the result lives.
std::promise<void> Occupy(Authenticator& authenticator) {
  std::promise<void> release;
  const auto started = std::make_shared<std::promise<void>>();
  authenticator.Hash("", [started, released = release.get_future()](const auto& /*hash*/) {
    started->set_value();
    released.wait();
  });
  started->get_future().wait();
  return release;
}

TEST(PatternTest, IsUnanchoredAndMayLookAhead) {
  const Pattern pattern = *Pattern::Compile("^(?!secret).*jobs");
  EXPECT_TRUE(pattern.Matches("my-jobs-1"));
  EXPECT_FALSE(pattern.Matches("secret-jobs"));
  EXPECT_TRUE(Pattern::Compile("")->Matches(std::string_view()));
  EXPECT_FALSE(Pattern().Matches(""));
}

TEST(PatternTest, ErrorNamesTheFault) {
  EXPECT_EQ(Pattern::Compile("a(").status().message(),
            "invalid regular expression 'a(': missing closing parenthesis at offset 2");
}

TEST(PatternTest, QuotedTextMatchesOnlyItself) {
  const Pattern pattern = *Pattern::Compile(Text("^", Pattern::Quote("é.*|\\E("), "$"));
  EXPECT_TRUE(pattern.Matches("é.*|\\E("));
  EXPECT_FALSE(pattern.Matches("éa"));
}

TEST(PatternTest, EndlessSearchIsGivenUpButALongOneIsNot) {
  EXPECT_FALSE(Pattern::Compile("^(a|aa)+$")->Matches(std::string(254, 'a') + "b"));
  EXPECT_TRUE(Pattern::Compile("^(a|b|c|d)*(?<!x)e$")->Matches(std::string(254, 'd') + "e"));
  std::string names = "^(none";
  for (int name = 0; name < 1000; ++name) names += Text("|queue-", name);
  EXPECT_TRUE(Pattern::Compile(names + ")$")->Matches("queue-999"));
}

TEST(PasswordTest, NewHashesAreSaltedAndMatchOnlyTheirPassword) {
  for (const Hashing hashing : {Hashing::kArgon2id, Hashing::kSha256}) {
    const PasswordHash hash = HashPassword("pässword", hashing);
    EXPECT_TRUE(Validate(hash).ok());
    EXPECT_TRUE(Matches("pässword", hash));
    EXPECT_FALSE(Matches("password", hash));
    EXPECT_NE(hash, HashPassword("pässword", hashing));
    EXPECT_EQ(RabbitMqCanCheck(hash), hashing == Hashing::kSha256);
  }
}

TEST(PasswordTest, HashesExportedByRabbitMqMatch) {
  EXPECT_TRUE(Matches(
      "guest", {std::string(kRabbitMqSha256), "YGmdE6eQvZAMo85L0h+UFvBgCqLbUTfOBR011bXG4tXq/R6V"}));
  EXPECT_TRUE(
      Matches("billing-app-sample",
              {std::string(kRabbitMqSha512),
               "xGXkKCFIWvOElqGwTHOENUzLfVBbaBSexIm8GDMICl96aRU+E2RZLFah5cQz0SLTACHtBsS15f39"
               "U5jYXPy06eKPol8="}));
}

TEST(PasswordTest, MalformedOrCostlyHashesAreInvalidAndMatchNothing) {
  const PasswordHash sound = HashPassword("", Hashing::kArgon2id);
  const std::string tail = sound.text.substr(sound.text.find(",t="));
  for (const PasswordHash& hash : std::vector<PasswordHash>{
           {"rot13", "AAAA"},
           {std::string(kRabbitMqMd5), HashPassword("", Hashing::kSha256).text},
           {std::string(kRabbitMqSha256), "not base64"},
           {sound.algorithm, "$argon2id$v=19$m=4000000" + tail},
           {sound.algorithm, sound.text.substr(0, sound.text.rfind('$'))}}) {
    EXPECT_FALSE(Validate(hash).ok()) << hash.text;
    EXPECT_FALSE(Matches("", hash)) << hash.text;
  }
}

TEST(AuthenticatorTest, UnknownUserAndEmptyHashAreRefused) {
  Authenticator authenticator;
  const PasswordHash empty{std::string(kRabbitMqSha256), ""};
  EXPECT_EQ(Check(authenticator, {"nobody", ""}, std::nullopt).get(), Verdict::kRefused);
  EXPECT_EQ(Check(authenticator, {"certified", ""}, empty).get(), Verdict::kRefused);
}

TEST(AuthenticatorTest, VerdictIsRememberedUntilThePasswordChanges) {
  Authenticator authenticator;
  const PasswordHash hash = HashPassword("old", Hashing::kArgon2id);
  ASSERT_EQ(Check(authenticator, {"app", "old"}, hash).get(), Verdict::kAccepted);

  std::promise<void> release = Occupy(authenticator);
  std::future<Verdict> again = Check(authenticator, {"app", "old"}, hash);
  std::future<Verdict> wrong = Check(authenticator, {"app", "other"}, hash);
  std::future<Verdict> rotated =
      Check(authenticator, {"app", "old"}, HashPassword("new", Hashing::kArgon2id));
  EXPECT_TRUE(IsReady(again));
  release.set_value();
  EXPECT_EQ(again.get(), Verdict::kAccepted);
  EXPECT_EQ(wrong.get(), Verdict::kRefused);
  EXPECT_EQ(rotated.get(), Verdict::kRefused);
}

TEST(AuthenticatorTest, GuessingHostIsThrottledButKeepsTheLoginsThatItHasMade) {
  for (const Hashing hashing : {Hashing::kArgon2id, Hashing::kSha256}) {
    Authenticator authenticator(hashing, std::chrono::hours(1));
    const PasswordHash hash = HashPassword("secret", hashing);
    const auto from = [&](std::string_view host, std::string_view password) {
      return Check(authenticator, {"app", password, host == "::1", host}, hash).get();
    };
    ASSERT_EQ(from("shared", "secret"), Verdict::kAccepted);
    for (size_t guess = 0; guess < Authenticator::kMaxWrongPasswords; ++guess) {
      for (const char* host : {"shared", "guesser", "::1"}) {
        ASSERT_EQ(from(host, Text(guess)), Verdict::kRefused);
      }
      ASSERT_EQ(from("stale", "0"), Verdict::kRefused);
    }
    EXPECT_EQ(from("guesser", "secret"), Verdict::kThrottled);
    EXPECT_EQ(from("shared", "another"), Verdict::kThrottled);
    EXPECT_EQ(from("shared", "secret"), Verdict::kAccepted);
    EXPECT_EQ(from("stale", "secret"), Verdict::kAccepted);
    EXPECT_EQ(from("::1", "another"), Verdict::kRefused);
  }
}

TEST(AuthenticatorTest, AnotherSpellingOfANameGivesNoMoreGuesses) {
  Authenticator authenticator(Hashing::kSha256, std::chrono::hours(1));
  for (size_t guess = 0; guess < Authenticator::kMaxWrongPasswords; ++guess)
    ASSERT_EQ(Check(authenticator, {"ada l", Text(guess), false, "host"}, std::nullopt).get(),
              Verdict::kRefused);
  EXPECT_EQ(Check(authenticator, {"Ada  L", "x", false, "host"}, std::nullopt).get(),
            Verdict::kThrottled);
}

TEST(AuthenticatorTest, WrongPasswordsAreForgottenAfterThePeriod) {
  Authenticator authenticator(Hashing::kSha256, Duration(0));
  for (size_t guess = 0; guess <= Authenticator::kMaxWrongPasswords; ++guess) {
    EXPECT_EQ(Check(authenticator, {"app", Text(guess), false, "host"}, std::nullopt).get(),
              Verdict::kRefused);
  }
}

TEST(AuthenticatorTest, OneHostCannotFillTheQueue) {
  Authenticator authenticator;
  const std::promise<void> release = Occupy(authenticator);
  for (size_t user = 0; user < Authenticator::kMaxWaitingPerHost; ++user) {
    ASSERT_FALSE(IsReady(Check(authenticator, {Text(user), "", false, "noisy"}, std::nullopt)));
  }
  EXPECT_TRUE(IsReady(Check(authenticator, {"app", "", false, "noisy"}, std::nullopt)));
  EXPECT_FALSE(IsReady(Check(authenticator, {"app", "", false, "quiet"}, std::nullopt)));
}

TEST(AuthenticatorTest, OnlyDifferentLoginsCountTowardTheBound) {
  Authenticator authenticator;
  const PasswordHash hash = HashPassword("secret", Hashing::kArgon2id);
  const std::promise<void> release = Occupy(authenticator);
  for (size_t guess = 0; guess < Authenticator::kMaxWaiting; ++guess) {
    ASSERT_FALSE(IsReady(Check(authenticator, {"app", "secret"}, hash)));
    ASSERT_FALSE(IsReady(Check(authenticator, {"app", guess == 0 ? "secret" : Text(guess)}, hash)));
  }
  std::future<Verdict> last = Check(authenticator, {"app", "one more"}, hash);
  ASSERT_TRUE(IsReady(last));
  EXPECT_EQ(last.get(), Verdict::kBusy);
}

}  // namespace
}  // namespace quorate::auth
