#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "broker/catalog/testing/commands.h"
#include "broker/catalog/topology/audit_trail.h"

namespace quorate::catalog::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Command FirstAdministrator(const std::string& name) {
  Command command;
  command.mutable_set_first_administrator()->mutable_user()->set_name(name);
  return command;
}

class AdministrationTest : public TopologyTest {
 protected:
  bool MayRead(const std::string& user, const std::string& name) {
    return topology_.FindUser(user)->FindPermission("/")->Allows(Right::kRead, name);
  }

  proto::QueueConfig Config(const std::string& queue) {
    return topology_.ConfigOf(*topology_.FindQueue("/", queue));
  }
};

TEST_F(AdministrationTest, NewClusterHasGuestUntilTheFirstAdministratorReplacesIt) {
  EXPECT_TRUE(auth::Matches("guest", topology_.FindUser("guest")->password));
  Change(FirstAdministrator("root"));
  EXPECT_EQ(topology_.FindUser("guest"), nullptr);
  EXPECT_TRUE(topology_.FindUser("root")->HasTag(kAdministratorTag));
  EXPECT_TRUE(MayRead("root", "anything"));

  Change(DeleteUser("root"));
  ASSERT_EQ(topology_.Load(topology_.Records()), absl::OkStatus());
  EXPECT_EQ(NoChange(FirstAdministrator("root")).code(), 0);
  EXPECT_THAT(topology_.Users(), IsEmpty());
}

TEST_F(AdministrationTest, ChangingTagsKeepsPasswordRightsAndSerial) {
  const User before = *topology_.FindUser("guest");
  EXPECT_FALSE(topology_.Preview(PutUser("guest")).created());
  Change(PutUser("guest"));
  const User& after = *topology_.FindUser("guest");
  EXPECT_THAT(after.tags, IsEmpty());
  EXPECT_EQ(after.password, before.password);
  EXPECT_EQ(after.serial, before.serial);
  EXPECT_TRUE(MayRead("guest", "q"));
}

TEST_F(AdministrationTest, NoUserPushesAnothersActsOutOfTheTrail) {
  const auto record = [&](const std::string& user) {
    Command command;
    command.mutable_record_acts()->add_acts()->set_user(user);
    Change(command);
  };
  topology_.set_version(kAuditVersion);
  record("quiet");
  for (size_t i = 0; i < 2 * AuditTrail::kKept; ++i) record("noisy");
  ASSERT_EQ(topology_.Load(topology_.Records()), absl::OkStatus());
  record("noisy");
  const std::vector<proto::Act> acts = topology_.Acts();
  ASSERT_EQ(acts.size(), AuditTrail::kKept);
  EXPECT_EQ(acts.front().number(), (2 * AuditTrail::kKept) + 2);
  EXPECT_EQ(acts.back().user(), "quiet");
}

TEST_F(AdministrationTest, RecreatedUserIsAnotherUser) {
  const uint64_t serial = topology_.FindUser("guest")->serial;
  const uint64_t revision = topology_.access_revision();
  Change(DeleteUser("guest"));
  Change(PutUser("guest"));
  EXPECT_NE(topology_.FindUser("guest")->serial, serial);
  EXPECT_EQ(topology_.FindUser("guest")->FindPermission("/"), nullptr);
  EXPECT_NE(topology_.access_revision(), revision);
}

TEST_F(AdministrationTest, BadAccessCommandsAreRefusedByName) {
  Command bad_hash = PutUser("u");
  bad_hash.mutable_put_user()->set_password_hash("not base64!");
  EXPECT_EQ(NoChange(bad_hash).code(), 406);
  EXPECT_EQ(NoChange(PutUser("")).code(), 406);
  EXPECT_EQ(NoChange(PutVhost(std::string(256, 'v'))).code(), 406);
  EXPECT_THAT(NoChange(Grant("absent", "")).text(), HasSubstr("no user 'absent'"));
  EXPECT_THAT(NoChange(Grant("guest", "(")).text(), HasSubstr("'read': invalid regular"));
  EXPECT_THAT(NoChange(LimitVhost("max-channels", 1)).text(), HasSubstr("unknown limit"));
}

TEST_F(AdministrationTest, UserNameStaysTextInATopicPattern) {
  Change(PutUser("a.b"));
  Change(GrantTopic("a.b", "amq.topic", "^{username}$"));
  const Permission& keys = topology_.FindUser("a.b")->FindTopicPermission("/", "amq.topic")->keys;
  EXPECT_TRUE(keys.Allows(Right::kRead, "a.b"));
  EXPECT_FALSE(keys.Allows(Right::kRead, "axb"));
  EXPECT_FALSE(keys.Allows(Right::kWrite, "a.b"));
}

TEST_F(AdministrationTest, DeletingAVhostDoomsItsQueuesAndLeavesNothingToItsSuccessor) {
  const Owner owner{{Incarnation(1), 0}, 1};
  Change(Exclusive(DeclareQueue("q", Ref(1)), owner));
  Change(DeclareDelayed("later", Ref(2)));
  Change(Bind("amq.fanout", "q"));
  Change(PutPolicy("cap", "", One("max-length", 1)));
  Change(DeleteVhost("/"));
  ASSERT_EQ(topology_.Load(topology_.Records()), absl::OkStatus());
  EXPECT_THAT(topology_.DoomedQueues(kShard, 10), ElementsAre(Ref(1), Ref(2)));
  EXPECT_THAT(topology_.QueuesOf(owner), IsEmpty());

  Change(PutVhost("/"));
  EXPECT_THAT(topology_.Bindings("/"), IsEmpty());
  EXPECT_THAT(topology_.Policies(PolicyKind::kUser, "/"), IsEmpty());
  EXPECT_EQ(topology_.FindUser("guest")->FindPermission("/"), nullptr);
  Change(DeclareQueue("q", Ref(3)));
  Change(RemoveQueue(Ref(1)));
  EXPECT_EQ(topology_.FindQueue("/", "q")->ref, Ref(3));
}

TEST_F(AdministrationTest, QueueLimitRefusesOnlyNewQueues) {
  Change(LimitVhost("max-queues", 1));
  Queues({"q"});
  EXPECT_THAT(NoChange(DeclareQueue("other", Ref(2))).text(), HasSubstr("queue limit"));
  EXPECT_EQ(NoChange(DeclareQueue("q", Ref(2))).code(), 0);
  Change(LimitVhost("max-queues", -1));
  Change(DeclareQueue("other", Ref(2)));
}

TEST_F(AdministrationTest, HighestPriorityAndThenFirstNameWins) {
  Queues({"q"});
  Change(PutPolicy("b", "q", One("max-length", 2)));
  Change(PutPolicy("c", "q", One("max-length", 3)));
  EXPECT_EQ(Config("q").max_length(), 2);
  const Command high = PutPolicy("d", "q", One("message-ttl", 4), 1);
  Change(high);
  EXPECT_FALSE(Config("q").has_max_length());
  Change(Undo(high));
  EXPECT_EQ(Config("q").max_length(), 2);
}

TEST_F(AdministrationTest, PolicyAppliesExactlyWhereItsPatternMatches) {
  const Names names = {"a", "ab", "a.b", "axb", "b", "ba", "AB"};
  Queues(names);
  for (const char* text : {"^ab$", "^ab", "^ab?", "^ab*$", "^ab{0}", "^ab|b", "^a\\.b", "^a\\.?b",
                           "^a.b", "^ab(?#)?", "^ab\\E?", "^(?i)ab", "^", "b"}) {
    Change(PutPolicy("p", text, One("max-length", 1)));
    for (const std::string& name : names) {
      EXPECT_EQ(Config(name).has_max_length(), auth::Pattern::Compile(text)->Matches(name))
          << text << " on " << name;
    }
  }
}

TEST_F(AdministrationTest, OnlyTheQueuesThatAPolicyChangedAreNamedUntilALoad) {
  Change(DeclareQueue("a", Ref(1)));
  Change(DeclareQueue("b", Ref(2)));
  const auto changed_by = [&](const auto& action) {
    const uint64_t before = topology_.policy_revision();
    action();
    EXPECT_GT(topology_.policy_revision(), before);
    return topology_.QueuesChangedSince(before, Ref(1).shard);
  };
  const auto put = [&](const char* pattern) {
    return changed_by([&] { Change(PutPolicy("p", pattern, One("max-length", 1))); });
  };
  EXPECT_THAT(put("^a"), ElementsAre(Ref(1).id));
  EXPECT_THAT(put("^[ac]"), IsEmpty());
  EXPECT_THAT(put("^b"), ElementsAre(Ref(1).id, Ref(2).id));
  EXPECT_THAT(changed_by([&] { ASSERT_TRUE(topology_.Load(topology_.Records()).ok()); }),
              ElementsAre(Ref(1).id, Ref(2).id));
  EXPECT_THAT(put("^c"), ElementsAre(Ref(2).id));
}

TEST_F(AdministrationTest, SmallestLimitWinsAndNegativeMeansNone) {
  Change(DeclareQueue("q", Ref(1), One("x-delivery-limit", -1)));
  Change(DeclareQueue("tight", Ref(2), One("x-delivery-limit", 1)));
  Change(PutPolicy("p", "", One("delivery-limit", 9)));
  EXPECT_EQ(topology_.FindQueue("/", "q")->delivery_limit(), 9);
  Change(AsOperator(PutPolicy("p", "", One("delivery-limit", 5))));
  EXPECT_EQ(Config("q").delivery_limit(), 5);
  EXPECT_EQ(Config("tight").delivery_limit(), 1);
}

TEST_F(AdministrationTest, PolicyBeatsOnlyAQuorumQueuesOverflow) {
  Table arguments = One("x-overflow", "drop-head");
  Change(DeclareQueue("classic", Ref(1), arguments));
  arguments.Set("x-queue-type", fields::FieldValue::String("quorum"));
  Change(DeclareQueue("quorum", Ref(2), arguments));
  Change(PutPolicy("p", "", One("overflow", "reject-publish")));
  EXPECT_EQ(Config("classic").overflow(), proto::QueueConfig::DROP_HEAD);
  EXPECT_EQ(Config("quorum").overflow(), proto::QueueConfig::REJECT_PUBLISH);
}

TEST_F(AdministrationTest, ShorterWaitAndThePolicysKindOfRetryCount) {
  const auto settings = [](const std::string& prefix, const char* type, int64_t min, int64_t max,
                           int64_t timeout) {
    return One(prefix + "delayed-retry-type", type)
        .Set(prefix + "delayed-retry-min", fields::FieldValue::Integer(min))
        .Set(prefix + "delayed-retry-max", fields::FieldValue::Integer(max))
        .Set(prefix + "consumer-timeout", fields::FieldValue::Integer(timeout));
  };
  Change(DeclareQueue("q", Ref(1), settings("x-", "all", 10, 900, 5000)));
  Change(PutPolicy("p", "", settings("", "failed", 20, 800, 4000)));
  EXPECT_EQ(Config("q").delayed_retry(), proto::QueueConfig::RETRY_FAILED);
  EXPECT_EQ(Config("q").delayed_retry_min_ms(), 10);
  EXPECT_EQ(Config("q").delayed_retry_max_ms(), 800);
  EXPECT_EQ(topology_.FindQueue("/", "q")->consumer_timeout(), Duration(4000));
}

TEST_F(AdministrationTest, PolicyThatSparesATypeLeavesItToTheNext) {
  Change(DeclareQueue("classic", Ref(1)));
  Change(DeclareQueue("quorum", Ref(2), One("x-queue-type", "quorum")));
  Change(PutPolicy("low", "", One("max-length", 7)));
  Command high = PutPolicy("high", "", One("delivery-limit", 3), 1);
  high.mutable_put_policy()->set_spares_other_types(true);
  Change(high);
  Change(AsOperator(high));
  topology_ = topology_.Copy();
  const auto names = [&](const char* queue) {
    const AppliedPolicies& applied = topology_.FindQueue("/", queue)->policies();
    return Names{applied.policy, applied.operator_policy};
  };
  EXPECT_THAT(names("classic"), ElementsAre("low", ""));
  EXPECT_THAT(names("quorum"), ElementsAre("high", "high"));
  EXPECT_TRUE(topology_.Apply(DeclareQueue("later", Ref(3))).created());
  EXPECT_THAT(names("later"), ElementsAre("low", ""));
}

TEST_F(AdministrationTest, NothingNewIsAcceptedWhileAMemberMayNotKnowIt) {
  Command protect;
  protect.mutable_protect_vhost()->set_vhost("/");
  protect.mutable_protect_vhost()->set_from_deletion(true);
  Command sparing = PutPolicy("p", "", One("delivery-limit", 3));
  sparing.mutable_put_policy()->set_spares_other_types(true);
  topology_.set_version(1);
  EXPECT_THAT(NoChange(protect).text(), HasSubstr("finish the upgrade"));
  EXPECT_THAT(NoChange(sparing).text(), HasSubstr("finish the upgrade"));
  topology_.set_version(kDefinitionsVersion);
  Change(protect);
  EXPECT_THAT(NoChange(DeleteVhost("/")).text(), HasSubstr("protected from deletion"));
}

TEST_F(AdministrationTest, PolicyGivesAnAlternateUnlessAnArgumentDoes) {
  Queues({"by-policy", "by-argument"});
  Change(Bind("amq.fanout", "by-policy"));
  Change(Bind("amq.topic", "by-argument", "#"));
  Change(DeclareExchange("x", "direct", One("alternate-exchange", "amq.topic")));
  Change(PutPolicy("p", "", One("alternate-exchange", "amq.fanout")));
  EXPECT_THAT(Route("amq.direct"), ElementsAre("by-policy"));
  EXPECT_THAT(Route("x"), ElementsAre("by-argument"));
  EXPECT_THAT(Route(""), IsEmpty());
}

TEST_F(AdministrationTest, BadPoliciesAreRefusedByKey) {
  const auto reason = [&](const Command& command) { return NoChange(command).text(); };
  EXPECT_THAT(reason(PutPolicy("p", "", One("max-lenght", 1))), HasSubstr("'max-lenght'"));
  EXPECT_THAT(reason(PutPolicy("p", "", One("message-ttl", -1))), HasSubstr("'message-ttl'"));
  EXPECT_THAT(reason(PutPolicy("p", "", One("max-age", "1D"))), HasSubstr("finish the upgrade"));
  topology_.set_version(kStreamsVersion);
  EXPECT_THAT(
      topology_.CheckAdmission(PutPolicy("p", "", One("max-age", "1d")), SIZE_MAX).value().text,
      HasSubstr("'max-age'"));
  EXPECT_THAT(reason(PutPolicy("p", "", {})), HasSubstr("empty"));
  EXPECT_THAT(reason(AsOperator(PutPolicy("p", "", One("dead-letter-exchange", "x")))),
              HasSubstr("operator policies"));
  Change(PutPolicy("p", "", One("ha-mode", "all")));
}

}  // namespace
}  // namespace quorate::catalog::test
