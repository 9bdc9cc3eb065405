#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "broker/cli/commands/cluster_commands.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/settings/configuration.h"
#include "broker/cli/settings/secrets.h"
#include "broker/cli/settings/sources.h"
#include "broker/cli/testing/files.h"

namespace quorate::cli {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TEST(TableTest, AlignsByColumnsAndEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(
      FormatTable({{"NAME", "N"}, {"注文票", "1"}, {"żółw", ""}, {"\x1b[2J\n", "\xff\xc2\x9b"}}),
      "NAME       N\n"
      "注文票     1\n"
      "żółw       -\n"
      "\\x1b[2J\\n  \\xff\\xc2\\x9b\n");
}

TEST_F(FilesTest, WhatAnEditorAddsIsNoPartOfASecret) {
  for (const char* contents :
       {"sixteen  letters", "sixteen  letters\n", "\n sixteen  letters \t\r\n\r\n",
        "\xef\xbb\xbfsixteen  letters\r\n"}) {
    EXPECT_THAT(ReadClusterSecrets(Write("secret", contents)).value(),
                ElementsAre("sixteen  letters"));
    EXPECT_EQ(ReadPassword(Write("password", contents)).value(), "sixteen  letters");
  }
  EXPECT_THAT(ReadClusterSecrets(Write("two",
                                       "sixteen  letters\r\n\r\n\xef\xbb\xbf"
                                       "0123456789abcdef\r\n"))
                  .value(),
              ElementsAre("sixteen  letters", "0123456789abcdef"));
}

TEST_F(FilesTest, UnfitSecretIsRefused) {
  for (const auto& [path, complaint] : std::vector<std::pair<std::string, std::string>>{
           {Write("empty", "\r\n"), "is empty"},
           {Write("wide", "\xff\xfes"), "UTF-16"},
           {Write("pem", "-----BEGIN KEY-----\nabc\n-----END KEY-----\n"), "has 3 lines"},
           {Write("wrapped", "0123456789abcdef\nZg==\n"), "at least 16 characters"},
           {Write("short", "\xef\xbb\xbf fifteen letters \r\n"), "rotate it before upgrading"},
           {Write("accented", "éééééééé"), "at least 16 characters"},
           {Write("half-rotated", "old\n0123456789abcdef\n"), "remove the old line"},
           {"/dev/zero", "longer than"},
           {folder_, "Is a directory"},
           {folder_ + "absent", "No such file"}}) {
    EXPECT_THAT(ReadClusterSecrets(path).status().ToString(), HasSubstr(complaint));
  }
}

class ConfigurationTest : public FilesTest {
 protected:
  absl::StatusOr<Configuration> Configure() const {
    Configuration configuration;
    absl::Status status = Apply(sources_, SettingsOf(configuration)).status();
    if (status.ok()) status = Complete(configuration);
    if (!status.ok()) return status;
    return configuration;
  }

  std::string Refusal() const { return std::string(Configure().status().message()); }

  void BeInACluster() {
    flags_ = {{"node-name", "a"}, {"cluster-secret-file", "s"}, {"peers", "a=one:1, b = [::1]:2,"}};
  }

  Sources sources_;
  Strings& flags_ = sources_.flags;
};

TEST_F(ConfigurationTest, NoFlagsMeanALoneNodeOnLoopback) {
  const Configuration configuration = Configure().value();
  EXPECT_EQ(configuration.amqp_listen->ToString(), "127.0.0.1:5672");
  EXPECT_EQ(configuration.http_listen->ToString(), "127.0.0.1:15672");
  EXPECT_EQ(configuration.metrics_listen->ToString(), "127.0.0.1:15692");
  EXPECT_FALSE(configuration.cluster_listen.has_value());
  EXPECT_EQ(configuration.node.address, "");
  EXPECT_EQ(configuration.administrator.user, "");
}

TEST_F(ConfigurationTest, MovingTheHttpPortTurnsMetricsOffUnlessTheyAreAskedFor) {
  flags_["http-listen"] = "127.0.0.1:1";
  EXPECT_FALSE(Configure().value().metrics_listen.has_value());
  sources_.file = Write("q.toml", "metrics-listen = '127.0.0.1:2'");
  EXPECT_EQ(Configure().value().metrics_listen.value().port, 2);
}

TEST_F(ConfigurationTest, FlagWinsOverVariableAndVariableOverFile) {
  sources_.file = Write("q.toml", "admin-vhost = 'file'");
  const auto vhost = [&] { return Configure().value().administrator.vhost; };
  sources_.environment["QUORATE_ADMIN_VHOST"] = "";
  EXPECT_EQ(vhost(), "file");
  sources_.environment["RABBITMQ_DEFAULT_VHOST"] = "rabbit";
  EXPECT_EQ(vhost(), "rabbit");
  sources_.environment["QUORATE_ADMIN_VHOST"] = "variable \r";
  EXPECT_EQ(vhost(), "variable");
  flags_["admin-vhost"] = "flag";
  EXPECT_EQ(vhost(), "flag");
}

TEST_F(ConfigurationTest, FileGivesTheSameHoweverItWasSaved) {
  const std::string clean =
      "node-name = 'a'\npeers = [\n'a=localhost:1',\n'b=two:2',\n]\ndata_dir = 'data'\nloops = 3\n"
      "memory-limit = '2 GiB'\nconsumer-timeout = '1h30m'\n";
  for (const std::string& text :
       {clean, "\xef\xbb\xbf" + clean, absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
        absl::StrReplaceAll(clean, {{"\n", "\r"}}),
        absl::StrReplaceAll(clean, {{"\n", " \t\n\n\t"}, {" = ", "\t=\t"}})}) {
    sources_.file = Write("q.toml", text);
    const Configuration configuration = Configure().value();
    EXPECT_EQ(configuration.node.peers.at(1).address, "two:2");
    EXPECT_EQ(configuration.data_directory, folder_ + "data");
    EXPECT_EQ(configuration.loops, 3);
    EXPECT_EQ(configuration.memory_limit, uint64_t{2} << 30);
    EXPECT_EQ(configuration.clients.consumer_timeout, std::chrono::minutes(90));
  }
}

TEST_F(ConfigurationTest, MistakeInAFileIsNamedWithItsLine) {
  for (const auto& [line, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"amqp-listn = 'a:1'",
            ", amqp-listn: there is no such setting. Did you mean amqp-listen?"},
           {"colour = 1", ", colour: there is no such setting. 'quorate serve --help'"},
           {"[cluster]", ", cluster: there are no sections"},
           {"amqp-listen = 5672", ", amqp-listen: the value must be a string"},
           {"amqp-listen = 'host'", ", amqp-listen: 'host' is not HOST:PORT"},
           {"peers = [1]", ", peers: each item must be a string"},
           {"loops = 0", ", loops: '0' is not a number from 1"},
           {"memory-limit = 0.4", ", memory-limit: the value must be a whole number or a string"},
           {"memory-limit = -1", ", memory-limit: '-1' is not a size"},
           {"memory-limit = '010MB'", ", memory-limit: '010MB' is not a size"},
           {"memory-limit = '1.5GB'", ", memory-limit: '1.5GB' is not a size"},
           {"memory-limit = '99EiB'", ", memory-limit: '99EiB' is not a size"},
           {"max-message-size = '1GiB'", ", max-message-size: '1GiB' is not from 1B to 32MiB"},
           {"consumer-timeout = 1800000",
            ", consumer-timeout: '1800000' is not a time with a unit"},
           {"log-format = 'xml'", ", log-format: 'xml' is not one of text, json"},
           {"tls-key-file = ''", ", tls-key-file: it is empty"},
           {"log_level = 'info'", ", log_level: it repeats"},
           {"zone = east", ": Error while parsing"},
           {"admin-password = topsecret", ": this is not valid TOML"}}) {
    sources_.file = Write("q.toml", "# A comment\r\nlog-level = 'info'\r\n" + line);
    EXPECT_THAT(Refusal(), StartsWith(sources_.file + ", line 3" + complaint));
  }
}

TEST_F(ConfigurationTest, OnlyANearMissAmongVariablesIsWarnedOf) {
  Configuration configuration;
  EXPECT_THAT(FindMisspeltVariables({{"QUORATE_DATADIR", ""},
                                     {"QUORATE_DATA_DIR", ""},
                                     {"QUORATE_CONFIG", ""},
                                     {"QUORATE_PASSWORD_FILE", ""},
                                     {"QUORATE_PORT", ""},
                                     {"QUORATE_SERVICE_HOST", ""}},
                                    SettingsOf(configuration)),
              ElementsAre("ignoring QUORATE_DATADIR. Did you mean QUORATE_DATA_DIR?"));
}

TEST_F(ConfigurationTest, OwnEntryInPeersIsAdvertisedAndListenedOnUnlessOverridden) {
  BeInACluster();
  Configuration configuration = Configure().value();
  ASSERT_EQ(configuration.node.peers.size(), 2);
  EXPECT_EQ(configuration.node.peers[1].name, "b");
  EXPECT_EQ(configuration.node.peers[1].address, "[::1]:2");
  EXPECT_EQ(configuration.node.address, "one:1");
  EXPECT_EQ(configuration.cluster_listen->ToString(), "one:1");

  flags_["cluster-listen"] = "0.0.0.0:3";
  EXPECT_EQ(Configure()->node.address, "one:1");
  flags_["cluster-advertise"] = "other:4";
  configuration = Configure().value();
  EXPECT_EQ(configuration.node.address, "other:4");
  EXPECT_EQ(configuration.cluster_listen->ToString(), "0.0.0.0:3");
}

TEST_F(ConfigurationTest, JoiningNodeNeedsAnAddressOfItsOwnThatCanBeDialled) {
  BeInACluster();
  flags_["node-name"] = "c";
  EXPECT_THAT(Refusal(), HasSubstr("needs --cluster-listen"));
  flags_["cluster-listen"] = "0.0.0.0:3";
  EXPECT_THAT(Refusal(), HasSubstr("Add --cluster-advertise"));
  flags_["cluster-listen"] = "one:1";
  EXPECT_THAT(Refusal(), HasSubstr("calls one:1 a, but --node-name is c"));
  flags_["cluster-listen"] = "three:3";
  EXPECT_EQ(Configure()->node.address, "three:3");
}

TEST_F(ConfigurationTest, MistakesInPeersAreNamed) {
  BeInACluster();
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
    flags_["peers"] = peers;
    EXPECT_THAT(Refusal(), AllOf(StartsWith("--peers: "), HasSubstr(complaint)));
  }
}

TEST_F(ConfigurationTest, ClusterListenerNeedsASecretBeyondLoopback) {
  flags_["cluster-advertise"] = "127.0.0.1:1";
  for (const char* address : {"127.0.0.1:1", "127.8.0.1:1", "[::1]:1", "localhost:1"}) {
    flags_["cluster-listen"] = address;
    EXPECT_EQ(Refusal(), "");
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "10.0.0.127:1", "127.0.0.1.example:1"}) {
    flags_["cluster-listen"] = address;
    EXPECT_THAT(Refusal(), HasSubstr("needs --cluster-secret-file"));
  }
}

TEST_F(ConfigurationTest, SettingThatCouldNotTakeEffectIsRefused) {
  for (const auto& [flags, complaint] : std::vector<std::pair<Strings, std::string>>{
           {{{"amqp-listen", "off"}}, "needs --amqps-listen"},
           {{{"https-listen", "a:1"}, {"tls-cert-file", "c"}}, "--https-listen needs"},
           {{{"tls-cert-file", "c"}, {"tls-key-file", "k"}},
            "need --amqps-listen, --streams-listen or"},
           {{{"web-stomps-listen", "a:1"}}, "--web-stomps-listen needs --tls-cert-file"},
           {{{"websocket-origins", "shop.example"}}, "'shop.example' is not a page's origin"},
           {{{"websocket-origins", "wss://broker.example"}}, "is not a page's origin"},
           {{{"websocket-origins", "https://a.example,*"}}, "'*' is not a page's origin"},
           {{{"websocket-origins", ","}}, "at least one origin"},
           {{{"tls-client-ca-file", "a"}}, "needs --amqps-listen"},
           {{{"tls-client-certificate", "required"}}, "needs --tls-client-ca-file"},
           {{{"cluster-tls-cert-file", "c"}, {"cluster-tls-key-file", "k"}}, "needs all of"},
           {{{"admin-user", "ada"}}, "needs both"},
           {{{"admin-password", "p"}}, "needs both"},
           {{{"admin-password", "p"}, {"admin-password-file", "f"}}, "not both"}}) {
    flags_ = flags;
    EXPECT_THAT(Refusal(), HasSubstr(complaint));
  }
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
