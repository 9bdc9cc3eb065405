#include "raft/grpc/peer_authenticator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "raft/grpc/addresses.h"
#include "raft/grpc/secret_keys.h"

namespace quorate::raft {
namespace {

using Role = PeerAuthenticator::Role;
using ::testing::ElementsAre;

constexpr const char* kRemote = "ipv4:192.0.2.1:1";
constexpr const char* kNear = "ipv4:127.0.0.1:1";
constexpr Approach kOld{.encrypted = false, .old = true};

std::vector<std::string> Tried(const PeerAuthenticator& authenticator, const char* target) {
  std::vector<std::string> names;
  for (const Approach approach : authenticator.ApproachesTo(target)) {
    const char* name = approach.encrypted ? "tls" : "clear";
    names.emplace_back(approach.old ? "old" : name);
  }
  return names;
}

TEST(PeerAuthenticatorTest, OnlyAMemberOfAnOldClusterDealsInTheOldDigest) {
  PeerAuthenticator authenticator({.secrets = {"secret"}}, /*is_local=*/false);
  const Showing old{kOld, "", authenticator.Proof(Role::kDialler, kOld)};
  authenticator.Expect(OldPeers::kPossible);
  EXPECT_THAT(Tried(authenticator, kRemote), ElementsAre("tls", "old"));
  EXPECT_TRUE(authenticator.AcceptsClearText() && authenticator.Check(Role::kDialler, old).ok());
  EXPECT_TRUE(absl::IsUnauthenticated(authenticator.Check(Role::kDialler, {kOld, "", "guess"})));

  for (const OldPeers old_peers : {OldPeers::kUnknown, OldPeers::kNone}) {
    const uint64_t revision = authenticator.revision();
    authenticator.Expect(old_peers);
    EXPECT_NE(authenticator.revision(), revision);
    EXPECT_THAT(Tried(authenticator, kRemote), ElementsAre("tls"));
    EXPECT_THAT(Tried(authenticator, kNear), ElementsAre("tls"));
    EXPECT_FALSE(authenticator.AcceptsClearText());
    EXPECT_FALSE(authenticator.Check(Role::kDialler, old).ok());
    EXPECT_FALSE(authenticator.Check(Role::kAnswerer, old).ok());
  }
}

TEST(PeerAuthenticatorTest, NodeOnLoopbackSendsClearTextOnlyThere) {
  PeerAuthenticator authenticator({}, /*is_local=*/true);
  authenticator.Expect(OldPeers::kUnknown);
  EXPECT_THAT(Tried(authenticator, kNear), ElementsAre("clear", "tls", "old"));
  EXPECT_THAT(Tried(authenticator, kRemote), ElementsAre("tls"));

  for (const char* near :
       {"localhost:1", "dns:///127.8.0.1:1", "ipv6:[::ffff:127.0.0.1]:1,[::1]:1"}) {
    EXPECT_TRUE(IsLoopback(near)) << near;
  }
  for (const char* far :
       {"127.0.0.1.example:1", "0.0.0.0:1", "ipv6:[::1]:1,[fd00::1]:1", "ipv4:"}) {
    EXPECT_FALSE(IsLoopback(far)) << far;
  }
}

TEST(PeerAuthenticatorTest, UpgradingEndsWithTheChangeover) {
  PeerAuthenticator authenticator({.encryption = Encryption::kUpgrading}, /*is_local=*/false);
  authenticator.Expect(OldPeers::kUnknown);
  EXPECT_THAT(Tried(authenticator, kRemote), ElementsAre("tls", "old"));
  authenticator.Expect(OldPeers::kNone);
  EXPECT_THAT(Tried(authenticator, kRemote), ElementsAre("tls"));
}

TEST(PeerAuthenticatorTest, OverheardProofIsOfNoUseWithAnotherKeyOrInAnotherRole) {
  const PeerAuthenticator member({.secrets = {"secret"}}, /*is_local=*/true);
  const Approach tls{.encrypted = true};
  const Approach clear{.encrypted = false};
  const OwnTls impostor;
  for (const Approach overheard : {tls, clear, kOld}) {
    const Showing shown{tls, impostor.certificate(), member.Proof(Role::kDialler, overheard)};
    EXPECT_TRUE(absl::IsUnauthenticated(member.Check(Role::kDialler, shown)));
    EXPECT_TRUE(absl::IsUnauthenticated(member.Check(Role::kAnswerer, shown)));
  }
  const Showing echoed{clear, "", member.Proof(Role::kDialler, clear)};
  EXPECT_TRUE(member.Check(Role::kDialler, echoed).ok());
  EXPECT_FALSE(member.Check(Role::kAnswerer, echoed).ok());
}

// Nodes of different releases must agree on it.
TEST(SecretKeysTest, SignatureStaysTheSame) {
  EXPECT_EQ(absl::BytesToHexString(SecretKeys({"0123456789abcdef"}).Sign("claim")),
            "6b996bd5fc58afba35486a56f2c8f6ae16fef9eee3979f7a7f5dcb77c604df21");
}

}  // namespace
}  // namespace quorate::raft
