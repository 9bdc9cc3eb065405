#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "base/log.h"
#include "broker/cli/cluster_commands.h"
#include "broker/cli/configuration.h"
#include "broker/cli/resource_monitor.h"

namespace quorate::cli {
namespace {

using ::testing::HasSubstr;

class ConfigurationTest : public ::testing::Test {
 protected:
  ConfigurationTest() { WriteSecret("secret"); }
  ~ConfigurationTest() override { std::filesystem::remove(secret_file_); }

  void WriteSecret(std::string_view contents) const { std::ofstream(secret_file_) << contents; }

  static std::string Refusal(const ServeFlags& flags) {
    return std::string(Configure(flags).status().message());
  }

  const std::string secret_file_ = Text(::testing::TempDir(), "cli-test-secret-", getpid());
  ServeFlags flags_{
      .node_name = "a", .cluster_secret_file = secret_file_, .peers = "a=one:1, b = [::1]:2,"};
};

TEST_F(ConfigurationTest, NoFlagsMeanALoneNodeOnLoopback) {
  const Configuration configuration = Configure({}).value();
  EXPECT_EQ(configuration.amqp_listen.ToString(), "127.0.0.1:5672");
  EXPECT_EQ(configuration.http_listen.ToString(), "127.0.0.1:15672");
  EXPECT_FALSE(configuration.cluster_listen.has_value());
  EXPECT_EQ(configuration.node.address, "");
}

TEST_F(ConfigurationTest, OwnEntryInPeersIsAdvertisedAndListenedOnUnlessOverridden) {
  Configuration configuration = Configure(flags_).value();
  ASSERT_EQ(configuration.node.peers.size(), 2);
  EXPECT_EQ(configuration.node.peers[1].name, "b");
  EXPECT_EQ(configuration.node.peers[1].address, "[::1]:2");
  EXPECT_EQ(configuration.node.address, "one:1");
  EXPECT_EQ(configuration.cluster_listen->ToString(), "one:1");

  flags_.cluster_listen = "0.0.0.0:3";
  EXPECT_EQ(Configure(flags_)->node.address, "one:1");
  flags_.cluster_advertise = "other:4";
  configuration = Configure(flags_).value();
  EXPECT_EQ(configuration.node.address, "other:4");
  EXPECT_EQ(configuration.cluster_listen->ToString(), "0.0.0.0:3");
}

TEST_F(ConfigurationTest, JoiningNodeNeedsAnAddressOfItsOwnThatCanBeDialled) {
  flags_.node_name = "c";
  EXPECT_THAT(Refusal(flags_), HasSubstr("needs --cluster-listen"));
  flags_.cluster_listen = "0.0.0.0:3";
  EXPECT_THAT(Refusal(flags_), HasSubstr("Add --cluster-advertise"));
  flags_.cluster_listen = "one:1";
  EXPECT_THAT(Refusal(flags_), HasSubstr("calls one:1 a, but --node-name is c"));
  flags_.cluster_listen = "three:3";
  EXPECT_EQ(Configure(flags_)->node.address, "three:3");
}

TEST_F(ConfigurationTest, MistakesInPeersAreNamed) {
  for (const auto& [peers, complaint] :
       std::vector<std::pair<std::string, std::string>>{{"one:1", "not NAME=HOST:PORT"},
                                                        {"a=one", "not HOST:PORT"},
                                                        {"a=::1:1", "not HOST:PORT"},
                                                        {"a=one:1 b=two:2", "not HOST:PORT"},
                                                        {"a=one:65536", "from 1 to 65535"},
                                                        {"a=0.0.0.0:1", "cannot dial"},
                                                        {"a/b=one:1", "not a node name"},
                                                        {"a=one:1,a=two:2", "names a twice"},
                                                        {"a=one:1,b=one:1", "lists one:1 twice"}}) {
    flags_.peers = peers;
    EXPECT_THAT(Refusal(flags_), HasSubstr(complaint));
  }
}

TEST_F(ConfigurationTest, WhatAnEditorAddsIsNoPartOfTheSecret) {
  for (const char* contents :
       {"secret", "secret\n", "secret \t\r\n\r\n", "\xef\xbb\xbfsecret\r\n"}) {
    WriteSecret(contents);
    EXPECT_EQ(Configure(flags_).value().cluster_secret, "secret");
  }
}

TEST_F(ConfigurationTest, UnfitSecretIsRefused) {
  WriteSecret("\r\n");
  EXPECT_THAT(Refusal(flags_), HasSubstr("is empty"));
  WriteSecret("\xff\xfes");
  EXPECT_THAT(Refusal(flags_), HasSubstr("UTF-16"));
  flags_.cluster_secret_file = "/dev/zero";
  EXPECT_THAT(Refusal(flags_), HasSubstr("longer than"));
  flags_.cluster_secret_file = ::testing::TempDir();
  EXPECT_THAT(Refusal(flags_), HasSubstr("Is a directory"));
  flags_.cluster_secret_file = secret_file_ + ".absent";
  EXPECT_THAT(Refusal(flags_), HasSubstr("No such file"));
  flags_.cluster_secret_file.clear();
  EXPECT_THAT(Refusal(flags_), HasSubstr("needs --cluster-secret-file"));
}

TEST(ResourceAlarmTest, StartsAtALimitAndEndsATenthAwayFromIt) {
  ResourceAlarm alarm({.memory = 1000, .disk_free = 100});
  EXPECT_EQ(alarm.Update({1000, 100}), std::nullopt);
  EXPECT_EQ(alarm.Update({1001, 100}), "low on memory");
  EXPECT_EQ(alarm.Update({901, 99}), "low on disk & memory");
  EXPECT_EQ(alarm.Update({900, 109}), "low on disk");
  EXPECT_EQ(alarm.Update({999, 109}), std::nullopt);
  EXPECT_EQ(alarm.Update({999, 110}), "");
}

TEST(ResourceAlarmTest, AnIdleProcessIsWithinTheDefaultMemoryLimit) {
  const ResourceUsage usage = MeasureUsage(::testing::TempDir());
  EXPECT_GT(usage.memory, 0);
  EXPECT_LT(usage.memory, DefaultLimits(::testing::TempDir()).memory);
}

TEST(FormatStatusTest, ShowsMembersLeadersAndLag) {
  const cluster::ClusterStatus status{
      .version = 1,
      .members = {{"n1", "one:1", "east", 1, true, true, false, "low on disk"},
                  {"n2", "two:2", "", 2, false, false, true}},
      .groups = {
          {kCatalogGroup, "n1", Term(2), Index(30), 0, false, {{"n1", true}, {"n2", false, 5}}},
          {GroupId(2), "", Term(), Index(), 7, true, {{"n2"}}}}};
  EXPECT_EQ(FormatStatus(status), R"(Cluster version 1

MEMBER  ADDRESS  ZONE  VERSION  STATE
n1      one:1    east  1        ready, low on disk
n2      two:2    -     2        unreachable, leaving

GROUP    LEADER  TERM  COMMIT  QUEUES  REPLICAS
catalog  n1      2     30      -       n1 (lag 0), n2 (learner, lag 5)
shard 2  none    -     -       7       n2, moving
)");
}

}  // namespace
}  // namespace quorate::cli
