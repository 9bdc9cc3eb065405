#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "broker/amqp091/testing/rig.h"
#include "broker/catalog/testing/commands.h"

namespace quorate::amqp091::testing {
namespace {

using Kind = Census::Seat::Kind;

class AccessTest : public ::testing::Test, public Rig {
 protected:
  void Change(const proto::TopologyCommand& command) {
    ASSERT_TRUE(gateway.catalog.Apply(command).changed());
    connections.OnStateChanged();
  }
  void PutUser(const std::string& name, const std::string& tag = "") {
    proto::TopologyCommand command = catalog::test::PutUser(name);
    if (!tag.empty()) command.mutable_put_user()->add_tags(tag);
    Change(command);
  }
  void Grant(const std::string& configure, const std::string& write, const std::string& read,
             const std::string& user = "guest") {
    proto::TopologyCommand command = catalog::test::Grant(user, read);
    command.mutable_put_permission()->set_configure(configure);
    command.mutable_put_permission()->set_write(write);
    Change(command);
  }
  void GrantTopic(const std::string& write) {
    proto::TopologyCommand command = catalog::test::GrantTopic("guest", "amq.topic", "");
    command.mutable_put_topic_permission()->set_write(write);
    Change(command);
  }
  void LimitGuest(const std::string& name, int value) {
    proto::TopologyCommand command;
    command.mutable_set_limit()->set_user("guest");
    command.mutable_set_limit()->set_name(name);
    command.mutable_set_limit()->set_value(value);
    Change(command);
  }
  void PublishToTopic(std::string_view key, const message::Properties& properties = {}) {
    std::string bytes = Frames(1, BasicPublish{.exchange = "amq.topic", .routing_key = key});
    AppendContent(bytes, 1, properties.Encode(), "", kFrameMax);
    Write(bytes);
  }
  // The text of the latest such close, once the cluster has answered everything.
  template <typename Close>
  std::string Reason() {
    AnswerCalls();
    Received();
    return std::string(Latest<Close>().reply_text);
  }
};

TEST_F(AccessTest, GuestIsRefusedFromAnotherMachine) {
  Connect(/*loopback=*/false);
  Write(Greeting(0));
  EXPECT_EQ(Received(), (Ids{ConnectionStart::kId, ConnectionClose::kId}));
  EXPECT_EQ(Latest<ConnectionClose>().reply_code, 403);
}

TEST_F(AccessTest, AnonymousIsGuestAndSoRefusedFromAnotherMachine) {
  Connect(/*loopback=*/false);
  Write(Greeting(0, "ANONYMOUS"));
  EXPECT_EQ(Reason<ConnectionClose>(),
            "ACCESS_REFUSED - Login was refused using authentication mechanism ANONYMOUS for user "
            "'guest': that user can only connect via localhost");
}

TEST_F(AccessTest, CertificateNamesTheUser) {
  PutUser("CN=app,O=shop");
  Grant("", "", "", "CN=app,O=shop");
  wire.tls = {.peer_subject = "CN=app,O=shop", .peer_common_name = "app"};
  Connect(/*loopback=*/false);
  Write(Greeting(0, "EXTERNAL"));
  EXPECT_EQ(Received().back(), ChannelOpenOk::kId);
}

TEST_F(AccessTest, CertificateDoesNotLetGuestInFromAnotherMachine) {
  options.certificate_login = session::CertificateLogin::kCommonName;
  wire.tls = {.peer_subject = "CN=guest", .peer_common_name = "guest"};
  Connect(/*loopback=*/false);
  Write(Greeting(0, "EXTERNAL"));
  EXPECT_EQ(Received(), (Ids{ConnectionStart::kId, ConnectionClose::kId}));
}

TEST_F(AccessTest, ExternalNeedsACertificate) {
  wire.tls = {.protocol = "TLSv1.3"};
  Connect();
  Write(Greeting(0, "EXTERNAL"));
  EXPECT_EQ(Received(), (Ids{ConnectionStart::kId, ConnectionClose::kId}));
  EXPECT_EQ(Latest<ConnectionStart>().mechanisms.bytes, "PLAIN AMQPLAIN ANONYMOUS");
}

TEST_F(AccessTest, RevokedWriteStopsTheVeryNextMessage) {
  Open();
  Write(PublishFrames("a"));
  gateway.Apply(0);
  Grant(".*", "", ".*");
  Write(PublishFrames("a"));
  EXPECT_EQ(gateway.published.size(), 1);
  EXPECT_EQ(Reason<ChannelClose>(),
            "ACCESS_REFUSED - write access to exchange 'amq.default' in vhost '/' refused for user "
            "'guest'");
}

TEST_F(AccessTest, RevokedReadStopsAConsumerThatIsStillStarting) {
  Open();
  Write(Frames(1, BasicConsume{.queue = "a"}));
  Grant(".*", ".*", "^b$");
  Elapse();
  AnswerCalls();
  EXPECT_EQ(Reason<ChannelClose>(),
            "ACCESS_REFUSED - read access to queue 'a' in vhost '/' refused for user 'guest'");
  EXPECT_TRUE(gateway.commands.back().cancel().release());
}

TEST_F(AccessTest, ChangeThatKeepsTheRightLeavesAConsumerAlone) {
  Open();
  Subscribe();
  Grant("", "", "^a$");
  Deliver(1);
  AnswerCalls();
  EXPECT_EQ(Received(), Ids{BasicDeliver::kId});
}

TEST_F(AccessTest, UserMadeAgainDoesNotInheritConnections) {
  Open();
  Change(catalog::test::DeleteUser("guest"));
  PutUser("guest");
  Grant(".*", ".*", ".*");
  Write(PublishFrames("a"));
  EXPECT_TRUE(gateway.published.empty());
  EXPECT_EQ(Reason<ConnectionClose>(), "CONNECTION_FORCED - user 'guest' is deleted");
}

TEST_F(AccessTest, LineBreakDoesNotTakeANamePastAPattern) {
  Grant("^(?!secret)", "", "");
  Open();
  Write(Frames(1, ExchangeDeclare{.exchange = "sec\nret", .type = "fanout"}));
  EXPECT_EQ(Reason<ChannelClose>(),
            "ACCESS_REFUSED - configure access to exchange 'secret' in vhost '/' refused for user "
            "'guest'");
}

TEST_F(AccessTest, TopicPermissionCoversCopies) {
  GrantTopic("^own");
  Open();
  PublishToTopic("own");
  EXPECT_EQ(Reason<ChannelClose>(), "");
  fields::Table headers;
  headers.Set("BCC", fields::FieldValue::Array(std::vector{fields::FieldValue::String("other")}));
  PublishToTopic("own", {.headers = headers.view()});
  EXPECT_EQ(Reason<ChannelClose>(),
            "ACCESS_REFUSED - write access to topic 'other' in exchange 'amq.topic' in vhost '/' "
            "refused for user 'guest'");
}

TEST_F(AccessTest, ChangedTopicPermissionForgetsTheKeyThatItAllowed) {
  GrantTopic("^own");
  Open();
  PublishToTopic("own");
  GrantTopic("^other");
  PublishToTopic("own");
  EXPECT_EQ(Received(), Ids{ChannelClose::kId});
}

TEST_F(AccessTest, OnlyAnImpersonatorMayNameAnotherUser) {
  Open();
  PutUser("guest", "impersonator");
  PublishToTopic("", {.user_id = "other"});
  EXPECT_EQ(Received(), Ids{});
  PutUser("guest");
  PublishToTopic("", {.user_id = "other"});
  EXPECT_EQ(Received(), Ids{ChannelClose::kId});
}

TEST_F(AccessTest, ConnectionLimitCountsTheOtherNodes) {
  LimitGuest("max-connections", 1);
  Census::Arrival arrival{"guest", "another"};
  const Census::Seat taken(elsewhere, Kind::kConnection, arrival);
  Connect();
  Write(Greeting(0));
  EXPECT_EQ(Reason<ConnectionClose>(),
            "NOT_ALLOWED - connection refused for user 'guest': user connection limit (1) is "
            "reached");
}

TEST_F(AccessTest, ClosedChannelMakesRoomAtOnce) {
  LimitGuest("max-connections", 1);
  LimitGuest("max-channels", 3);
  Census::Arrival arrival{"guest", "/"};
  const Census::Seat taken(elsewhere, Kind::kChannel, arrival);
  Open();
  Write(Frames(1, ChannelClose{}));
  Write(Frames(3, ChannelOpen{}));
  EXPECT_EQ(Received(), (Ids{ChannelCloseOk::kId, ChannelOpenOk::kId}));
  Write(Frames(4, ChannelOpen{}));
  EXPECT_EQ(Received(), Ids{ConnectionClose::kId});
  EXPECT_EQ(Latest<ConnectionClose>().reply_code, 530);
}

TEST_F(AccessTest, TotalsOutliveConnectionsAndTheirVhost) {
  Open();
  Subscribe();
  Deliver(1);
  Write(Frames(1, BasicAck{1}) + PublishFrames("nowhere"));
  Change(catalog::test::DeleteVhost("/"));
  Elapse();
  EXPECT_EQ(Reason<ConnectionClose>(), "CONNECTION_FORCED - vhost '/' is deleted");

  proto::ClientsReport report;
  connections.tallies().RetireDeleted(gateway.catalog);
  connections.tallies().Describe(report);
  ASSERT_EQ(report.totals_size(), 1);
  const proto::VhostTotals& totals = report.totals(0);
  EXPECT_EQ(totals.vhost(), "");
  EXPECT_EQ(totals.connections() + totals.channels() + totals.consumers() + totals.publishers(), 0);
  EXPECT_EQ(totals.channels_closed(), 2);
  EXPECT_EQ(totals.messages().acknowledged(), 1);
  EXPECT_EQ(totals.messages().unroutable_dropped(), 1);
  EXPECT_EQ(report.sizes().sum(), 4);
}

}  // namespace
}  // namespace quorate::amqp091::testing
