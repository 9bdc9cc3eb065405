#include "broker/catalog/topology/topology.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/catalog/testing/commands.h"

namespace quorate::catalog::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_F(TopologyTest, StandardExchangesCannotBeChanged) {
  EXPECT_TRUE(HasExchange("amq.topic"));
  Queues({"q"});
  for (const Command& command :
       {DeleteExchange("amq.topic"), DeleteExchange(""), DeclareExchange("amq.new"),
        DeclareExchange(""), Bind("", "q"), BindExchange("amq.topic", ""), Undo(Bind("", "q"))}) {
    EXPECT_EQ(NoChange(command).code(), 403);
  }
}

TEST_F(TopologyTest, DefaultExchangeRoutesByQueueName) {
  Queues({"a", "b", "c"});
  const std::vector<std::string_view> copies = {"a", "c", "absent"};
  EXPECT_THAT(RouteIn(topology_, "", {"c", copies}), ElementsAre("a", "c"));
}

TEST_F(TopologyTest, LoserOfARaceForANameLearnsTheWinner) {
  Queues({"q"});
  const proto::TopologyResult result = NoChange(DeclareQueue("q", Ref(9)));
  EXPECT_EQ(result.code(), 0);
  EXPECT_EQ(FromProto(result.queue()), Ref(1));
}

TEST_F(TopologyTest, LateRemovalSparesANewQueueOfTheSameName) {
  Queues({"q"});
  Change(Bind("amq.fanout", "q"));
  Change(RemoveQueue(Ref(1)));
  Change(DeclareQueue("q", Ref(2)));
  EXPECT_EQ(NoChange(RemoveQueue(Ref(1))).code(), 0);
  EXPECT_THAT(Route("", "q"), ElementsAre("q"));
  EXPECT_THAT(Route("amq.fanout"), IsEmpty());
}

TEST_F(TopologyTest, MalformedCommandsAreRefused) {
  Queues({"q"});
  const std::string too_long(256, 'x');
  const Table torn(fields::TableView("\x05na"));
  Command elsewhere = DeclareQueue("r", Ref(2));
  elsewhere.mutable_declare_queue()->set_vhost("absent");
  for (const Command& command :
       {Command(), elsewhere, DeclareQueue("", Ref(2)), DeclareQueue(too_long, Ref(2)),
        DeclareQueue("r", Ref(1)), DeclareQueue("r", Ref(0)), DeclareQueue("r", Ref(2), torn),
        DeclareQueue("r", Ref(2), One("x-max-length", "ten")), DeclareExchange(too_long),
        DeclareExchange("x", "direct", torn), DeclareDelayed("x", Ref(1)),
        Bind("amq.direct", "q", too_long), Bind("amq.direct", "q", "", torn),
        Bind("amq.match", "q", "", One("x-match", "most"))}) {
    EXPECT_NE(NoChange(command).code(), 0);
  }
}

TEST_F(TopologyTest, BindingNeedsBothEndsButUnbindingNeither) {
  Queues({"q"});
  EXPECT_EQ(NoChange(Bind("x", "q")).text(), "NOT_FOUND - no exchange 'x' in vhost '/'");
  EXPECT_EQ(NoChange(Bind("amq.direct", "r")).text(), "NOT_FOUND - no queue 'r' in vhost '/'");
  EXPECT_EQ(NoChange(BindExchange("amq.direct", "q")).code(), 404);
  EXPECT_EQ(NoChange(Undo(Bind("x", "r"))).code(), 0);
}

TEST_F(TopologyTest, BindingArgumentsAreComparedAsValues) {
  Queues({"q"});
  const Table narrow = One("s", "text").Set("n", {fields::FieldType::kInt8, "\x07"});
  const Table wide = Table().Set("n", FieldValue::Integer(7)).Set("s", FieldValue::String("text"));
  Change(Bind("amq.fanout", "q", "", narrow));
  NoChange(Bind("amq.fanout", "q", "", wide));
  NoChange(Undo(Bind("amq.fanout", "q")));
  Change(Undo(Bind("amq.fanout", "q", "", wide)));
  EXPECT_THAT(Route("amq.fanout"), IsEmpty());
}

TEST_F(TopologyTest, OnlyOutgoingBindingsPutAnExchangeInUse) {
  Change(DeclareExchange("from"));
  Change(DeclareExchange("to"));
  Change(BindExchange("from", "to"));
  EXPECT_THAT(NoChange(DeleteExchange("from", /*if_unused=*/true)).text(), HasSubstr("in use"));
  Change(DeleteExchange("to", /*if_unused=*/true));
  Change(DeleteExchange("from", /*if_unused=*/true));
}

TEST_F(TopologyTest, LoopOfExchangesDeliversOnceToEachQueue) {
  Queues({"shared", "far"});
  for (const char* name : {"a", "b", "c"}) {
    Change(DeclareExchange(name, "fanout"));
    Change(Bind(name, "shared"));
    Change(BindExchange(name, "a"));
  }
  Change(BindExchange("a", "b"));
  Change(BindExchange("b", "c"));
  Change(Bind("c", "far"));
  for (const char* name : {"a", "b", "c"}) EXPECT_THAT(Route(name), ElementsAre("shared", "far"));
}

TEST_F(TopologyTest, AlternateExchangeTakesOnlyWhatMatchesNoBinding) {
  Queues({"wanted", "rest"});
  Change(DeclareExchange("main", "direct", One("alternate-exchange", "spare")));
  Change(DeclareExchange("dead end"));
  Change(Bind("main", "wanted", "key"));
  Change(BindExchange("main", "dead end", "lost"));
  EXPECT_THAT(Route("main", "other"), IsEmpty());

  Change(DeclareExchange("spare", "fanout"));
  Change(Bind("spare", "rest"));
  EXPECT_THAT(Route("main", "key"), ElementsAre("wanted"));
  EXPECT_THAT(Route("main", "other"), ElementsAre("rest"));
  EXPECT_THAT(Route("main", "lost"), IsEmpty());
}

TEST_F(TopologyTest, LoopOfAlternateExchangesEnds) {
  Queues({"q"});
  Change(DeclareExchange("a", "direct", One("alternate-exchange", "b")));
  Change(DeclareExchange("b", "direct", One("alternate-exchange", "a")));
  Change(Bind("a", "q", "key"));
  EXPECT_THAT(Route("b", "key"), ElementsAre("q"));
  EXPECT_THAT(Route("b", "other"), IsEmpty());
}

TEST_F(TopologyTest, LongChainOfAutoDeleteExchangesRoutesAndGoesWithItsQueue) {
  constexpr int kLength = 20'000;
  Queues({"q"});
  for (int i = 0; i <= kLength; ++i) {
    Change(AutoDelete(DeclareExchange(Text(i), "fanout")));
    Change(i == 0 ? Bind("0", "q") : BindExchange(Text(i), Text(i - 1)));
  }
  EXPECT_THAT(Route(Text(kLength)), ElementsAre("q"));
  Change(RemoveQueue(Ref(1)));
  EXPECT_EQ(topology_.Records(), Topology().Records());
  EXPECT_EQ(topology_.Hash(), Topology().Hash());
}

TEST_F(TopologyTest, AutoDeleteExchangeStaysUntilItLosesItsLastBinding) {
  Queues({"q"});
  Change(AutoDelete(DeclareExchange("x")));
  NoChange(Undo(Bind("x", "q")));
  Change(Bind("x", "q", "1"));
  Change(Bind("x", "q", "2"));
  Change(Undo(Bind("x", "q", "1")));
  EXPECT_TRUE(HasExchange("x"));
  Change(Undo(Bind("x", "q", "2")));
  EXPECT_FALSE(HasExchange("x"));
}

TEST_F(TopologyTest, DelayedMessageWaitsOnceAndMeetsTheBindingsOfItsDueTime) {
  Queues({"q"});
  Change(DeclareDelayed("first", Ref(8)));
  Change(DeclareDelayed("second", Ref(9)));
  EXPECT_THAT(RouteIn(topology_, "first", {.routing_key = "key", .delayed = true}),
              ElementsAre(""));
  EXPECT_THAT(RouteDue(Ref(8), "key"), IsEmpty());

  Change(BindExchange("first", "second", "key"));
  Change(Bind("second", "q", "key"));
  EXPECT_THAT(RouteDue(Ref(8), "key"), ElementsAre("q"));
  EXPECT_THAT(Route("first", "key"), ElementsAre("q"));
  EXPECT_THAT(Route("", ""), IsEmpty());
}

TEST_F(TopologyTest, DeletedDelayedExchangeLeavesItsMessagesToNoSuccessor) {
  Queues({"q"});
  Change(DeclareDelayed("x", Ref(8)));
  EXPECT_EQ(FromProto(NoChange(DeclareDelayed("x", Ref(7))).queue()), Ref(8));
  EXPECT_THAT(topology_.DoomedQueues(kShard, 100), IsEmpty());

  Change(DeleteExchange("x"));
  Change(DeclareDelayed("x", Ref(9)));
  Change(Bind("x", "q", "key"));
  EXPECT_THAT(RouteDue(Ref(8), "key"), IsEmpty());
  EXPECT_THAT(topology_.DoomedQueues(kShard, 100), ElementsAre(Ref(8)));

  Change(RemoveQueue(Ref(8)));
  EXPECT_THAT(topology_.DoomedQueues(kShard, 100), IsEmpty());
  EXPECT_TRUE(HasExchange("x"));
}

TEST_F(TopologyTest, DelayedExchangeGoesWithItsHiddenQueue) {
  Change(DeclareDelayed("x", Ref(8)));
  Change(RemoveQueue(Ref(8)));
  EXPECT_EQ(topology_.Records(), Topology().Records());
  EXPECT_THAT(topology_.DoomedQueues(kShard, 100), IsEmpty());
}

TEST_F(TopologyTest, EndedIncarnationTakesOnlyItsOwnLocalQueues) {
  const auto local = [](uint64_t incarnation, uint32_t loop) {
    return QueueRef{LocalShardOf({Incarnation(incarnation), loop}), QueueId(1)};
  };
  const Owner owner{{Incarnation(5), 0}, 1};
  Queues({"replicated"});
  Change(DeclareQueue("before", local(4, kMaxLoops - 1)));
  Change(Exclusive(DeclareQueue("first", local(5, 0)), owner));
  Change(DeclareQueue("last", local(5, kMaxLoops - 1)));
  Change(DeclareQueue("after", local(6, 0)));
  for (const char* name : {"replicated", "before", "first", "last", "after"}) {
    Change(Bind("amq.fanout", name));
  }
  EXPECT_THAT(topology_.QueuesOf(owner), ElementsAre(local(5, 0)));
  EXPECT_THAT(topology_.QueuesOf(Owner{owner.sender, 2}), IsEmpty());

  topology_.RemoveLocalQueues(Incarnation(5));
  EXPECT_THAT(Route("amq.fanout"), ElementsAre("replicated", "before", "after"));
  EXPECT_THAT(topology_.QueuesOf(owner), IsEmpty());
  EXPECT_EQ(topology_.CountQueues(local(5, 0).shard), 0);
}

TEST_F(TopologyTest, AQueueListsItsBindingsInOrderWhileTheyComeAndGo) {
  Queues({"q"});
  std::mt19937 random(1);
  std::set<std::pair<std::string, std::string>> expected;
  for (int step = 0; step < 500; ++step) {
    const std::string source = random() % 2 == 0 ? "amq.topic" : "amq.direct";
    const std::string key = std::to_string(random() % 2);
    const bool was_bound = expected.erase({source, key}) > 0;
    Change(was_bound ? Undo(Bind(source, "q", key)) : Bind(source, "q", key));
    if (!was_bound) expected.emplace(source, key);
    std::vector<std::pair<std::string, std::string>> listed;
    for (const Binding& binding : topology_.BindingsTo(*topology_.FindQueue("/", "q")))
      listed.emplace_back(binding.source, binding.routing_key);
    ASSERT_THAT(listed, testing::ElementsAreArray(expected));
  }
}

TEST_F(TopologyTest, DamagedRecordsAreReportedAndLeaveTheStateAlone) {
  Queues({"q"});
  Change(DeclareDelayed("x", Ref(8)));
  Change(Bind("x", "q"));
  const std::vector<StateRecord> sound = topology_.Records();
  // Those four, the header, and "/" with its guest and the guest's rights.
  ASSERT_EQ(sound.size(), 8);

  std::vector<std::vector<StateRecord>> damaged;
  for (size_t i = 0; i < sound.size(); ++i) {
    damaged.emplace_back(sound)[i].value = "\xff";
    if (sound[i].key.starts_with("tq")) damaged.emplace_back(sound).push_back(sound[i]);
    damaged.emplace_back(sound)[i].key = "t?";
    const bool is_referred_to = std::string_view("eqvu").find(sound[i].key[1]) != std::string::npos;
    if (is_referred_to) damaged.emplace_back(sound)[i].value.reset();
  }
  for (const std::vector<StateRecord>& records : damaged) {
    EXPECT_EQ(topology_.Load(records).code(), absl::StatusCode::kDataLoss);
    EXPECT_EQ(topology_.Records(), sound);
  }
}

constexpr uint64_t kRandomNames = 5;

Command RandomAdministration(std::mt19937_64& random) {
  const std::string name = Text(random() % 3);
  const std::string pattern = Text("[0-", random() % kRandomNames, "]|amq");
  const auto number = static_cast<int64_t>(random() % 3);
  const Command policy = PutPolicy(
      name, pattern, random() % 2 == 0 ? One("max-length", number) : One("alternate-exchange", "1"),
      number);
  const Command ceiling = AsOperator(PutPolicy(name, pattern, One("max-length", number)));
  const Command grant = random() % 2 == 0 ? Grant(name, pattern) : GrantTopic(name, pattern, name);
  const std::vector<Command> commands = {policy,        policy,
                                         Undo(policy),  ceiling,
                                         Undo(ceiling), grant,
                                         grant,         Undo(grant),
                                         PutUser(name), DeleteUser(name),
                                         PutVhost("/"), LimitVhost("max-queues", number + 3)};
  return commands[random() % commands.size()];
}

// Names are few, so that commands collide.
Command RandomCommand(std::mt19937_64& random) {
  if (random() % 200 == 0) return DeleteVhost("/");
  if (random() % 20 == 0) return PutVhost("/");
  if (random() % 4 == 0) return RandomAdministration(random);
  const std::string first = Text(random() % kRandomNames);
  const std::string second = Text(random() % kRandomNames);
  const std::string key = Text(1 + (random() % 2));
  const QueueRef ref = Ref(1 + (random() % 12));
  const Command bind =
      random() % 3 == 0 ? BindExchange(first, second, key) : Bind(first, second, key);
  const Names types = {"direct", "fanout", "topic", "headers", "x-consistent-hash"};
  const Command exchange = random() % 4 == 0
                               ? DeclareDelayed(first, ref)
                               : DeclareExchange(first, types[random() % types.size()],
                                                 One("alternate-exchange", second));
  const std::vector<Command> commands = {DeclareQueue(first, ref),
                                         RemoveQueue(ref),
                                         exchange,
                                         AutoDelete(exchange),
                                         DeleteExchange(first),
                                         Undo(bind),
                                         bind,
                                         bind,
                                         bind};
  return commands[random() % commands.size()];
}

void ExpectSame(const Topology& left, const Topology& right) {
  EXPECT_EQ(left.Records(), right.Records());
  EXPECT_EQ(left.Hash(), right.Hash());
  EXPECT_EQ(left.DoomedQueues(kShard, 100), right.DoomedQueues(kShard, 100));
  for (const Exchange* exchange : left.Exchanges("/")) {
    EXPECT_EQ(exchange->policies, right.FindExchange("/", exchange->name)->policies);
  }
  // Policies are applied one change at a time, which must end as applying them afresh does.
  for (const Queue* queue : left.Queues("/")) {
    EXPECT_EQ(
        left.ConfigOf(*queue).SerializeAsString(),
        right.ConfigOf(WithPolicies(right, DeclareQueue(queue->name, {}))).SerializeAsString());
  }
  for (uint64_t i = 0; i < kRandomNames; ++i) {
    if (left.FindExchange("/", Text(i)) == nullptr) continue;
    for (const routing::Envelope& envelope :
         {routing::Envelope{"1"}, {"2"}, {"3"}, {.routing_key = "1", .delayed = true}}) {
      EXPECT_EQ(RouteIn(left, Text(i), envelope), RouteIn(right, Text(i), envelope));
    }
  }
}

TEST(TopologyRandomTest, ReplicaThatKeepsRestartingFromItsChangesStaysEqual) {
  int changes = 0;
  for (uint64_t seed = 1; seed <= 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(Text("seed ", seed));
    std::mt19937_64 random(seed);
    Topology steady;
    Topology restarting;
    std::map<std::string, std::optional<std::string>> disk;
    for (int step = 0; step < 500 && !HasFailure(); ++step) {
      const Command command = RandomCommand(random);
      const uint64_t hash = steady.Hash();
      const proto::TopologyResult preview = steady.Preview(command);
      EXPECT_EQ(steady.Apply(command).SerializeAsString(), preview.SerializeAsString());
      EXPECT_EQ(restarting.Apply(command).SerializeAsString(), preview.SerializeAsString());
      EXPECT_EQ(steady.Hash() != hash, preview.changed());
      changes += preview.changed();
      if (random() % 8 != 0) continue;

      for (StateRecord& record : restarting.TakeChanges()) disk[record.key] = record.value;
      std::vector<StateRecord> saved;
      saved.reserve(disk.size());
      for (const auto& [key, value] : disk) saved.push_back({key, value});
      std::ranges::shuffle(saved, random);
      restarting = Topology();
      ASSERT_EQ(restarting.Load(saved), absl::OkStatus());
      ExpectSame(steady, restarting);
    }
  }
  EXPECT_GT(changes, 2'000);
}

}  // namespace
}  // namespace quorate::catalog::test
