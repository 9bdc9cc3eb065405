#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "broker/message/mqtt_envelope.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

class RegistryTest : public Scenario {
 protected:
  using Request = proto::RegistryCommand;

  RegistryTest() {
    config_.set_holds_delayed(true);
    config_.set_is_registry(true);
    registry_ = Create();
  }

  static std::string RecordWith(std::string_view body, std::optional<Duration> ttl = std::nullopt) {
    std::string envelope;
    message::MqttEnvelope{.qos = 1}.AppendTo(envelope);
    std::string record;
    message::AppendRecord({.body = body, .ttl = ttl, .mqtt = envelope}, record);
    return record;
  }

  Reply Ask(uint64_t consumer, Request request) {
    request.set_queue(registry_.value());
    request.set_consumer(consumer);
    request.set_most_bytes(most_bytes_);
    Command command;
    *command.mutable_registry() = std::move(request);
    return Call(command);
  }

  // With the other settings of `claim_`.
  Reply Claim(uint64_t consumer, std::string_view will = "", const std::string& client = "meter") {
    Request request;
    *request.mutable_claim() = claim_;
    request.mutable_claim()->set_client(client);
    if (!will.empty()) request.mutable_claim()->mutable_will()->set_record(RecordWith(will));
    return Ask(consumer, request);
  }

  Reply Retain(const std::string& topic, std::string_view body,
               std::optional<Duration> ttl = std::nullopt) {
    Request request;
    request.mutable_admit()->set_topic(topic);
    request.mutable_admit()->set_record(body.empty() ? "" : RecordWith(body, ttl));
    request.mutable_admit()->set_most_retained_bytes(most_bytes_);
    return Ask(1, request);
  }

  Reply Receive(uint64_t consumer, uint32_t id, uint64_t number) {
    Request request;
    request.mutable_admit()->mutable_packet()->set_id(id);
    request.mutable_admit()->mutable_packet()->set_number(number);
    return Ask(consumer, request);
  }

  // The bodies, joined.
  std::string Search(const std::string& filter) {
    Request request;
    request.mutable_search()->set_filter(filter);
    std::string bodies;
    for (pages_ = 1;; ++pages_) {
      const proto::RegistryReply page = Ask(0, request).registry();
      for (const proto::RetainedMessage& found : page.found()) {
        ByteReader reader(found.record());
        bodies += message::ReadRecord(reader).body;
      }
      if (!page.has_next()) return bodies;
      request.mutable_search()->set_from(page.next());
    }
  }

  QueueId registry_;
  Request::Claim claim_;
  uint64_t most_bytes_ = 1 << 30;
  int pages_ = 0;
};

TEST_F(RegistryTest, AClaimDisplacesTheHolderAndSendsItsWill) {
  claim_.set_expiry_ms(1000);
  EXPECT_FALSE(Claim(1, "a").registry().is_resumed());
  CheckpointAndRestart();
  EXPECT_TRUE(Claim(2, "b").registry().is_resumed());
  EXPECT_EQ(events_.front().cancelled().consumer(), 1);
  EXPECT_EQ(OutboxOf(registry_), "aD");
  EXPECT_EQ(Receive(1, 7, 1).status(), Reply::OUTDATED);
  EXPECT_EQ(Retain("lamp", "x").status(), Reply::OUTDATED);
}

TEST_F(RegistryTest, APatientClaimWaitsForTheHolderToLeave) {
  claim_.set_is_patient(true);
  Claim(1);
  EXPECT_EQ(Claim(2).status(), Reply::IN_USE);
  Cancel(ConsumerId(1));
  EXPECT_EQ(Claim(2).status(), Reply::OK);
}

TEST_F(RegistryTest, OneUserCannotTakeAllTheRoomForSessions) {
  most_bytes_ = 40'000;
  claim_.set_expiry_ms(1000);
  claim_.set_user("greedy");
  uint64_t consumer = 1;
  while (Claim(consumer, "", Text(consumer)).status() == Reply::OK) ASSERT_LT(++consumer, 100);
  CheckpointAndRestart();
  claim_.set_user("modest");
  EXPECT_EQ(Claim(consumer, "a").status(), Reply::OK);
}

TEST_F(RegistryTest, TheEndOfANodeStartsTheDelayOfAWillAndTheExpiryOfASession) {
  claim_.set_expiry_ms(1000);
  claim_.mutable_will()->set_delay_ms(300);
  claim_.mutable_will()->set_retained_as("status");
  claim_.mutable_will()->set_most_retained_bytes(most_bytes_);
  Claim(1, "a");
  Wait(5000);
  End(1);
  sender_ = {Incarnation(2), 0};
  Wait(299);
  CheckpointAndRestart();
  EXPECT_EQ(OutboxOf(registry_) + Search("#"), "");
  Wait(1);
  EXPECT_EQ(OutboxOf(registry_) + Search("#"), "aDa");
  Wait(700);
  EXPECT_FALSE(Claim(1).registry().is_resumed());
  EXPECT_EQ(OutboxOf(registry_), "aD");
}

TEST_F(RegistryTest, ResumingCancelsADelayedWillAndACleanStartSendsIt) {
  claim_.set_expiry_ms(1000);
  claim_.mutable_will()->set_delay_ms(300);
  Claim(1, "a");
  Claim(2, "b");
  claim_.set_starts_clean(true);
  EXPECT_TRUE(Claim(3, "c").registry().notes().must_discard());
  EXPECT_EQ(OutboxOf(registry_), "bD");
}

TEST_F(RegistryTest, AnOpenPacketKeepsItsFirstReceiptUntilItIsForgotten) {
  claim_.set_expiry_ms(1000);
  Claim(1);
  EXPECT_FALSE(Receive(1, 7, 41).registry().has_packet());
  CheckpointAndRestart();
  Claim(2);
  EXPECT_EQ(Receive(2, 7, 42).registry().packet().number(), 41);
  Request release;
  release.mutable_amend()->set_forget_received(7);
  Ask(2, release);
  EXPECT_FALSE(Receive(2, 7, 43).registry().has_packet());
}

TEST_F(RegistryTest, RetainedMessagesAreFoundByFilterUntilTheyAreReplacedOrExpire) {
  Claim(1);
  for (const auto& [topic, body] : {std::pair("a", "1"),
                                    {"a/b", "2"},
                                    {"a/b/c", "3"},
                                    {"ab", "4"},
                                    {"$a/b", "5"},
                                    {"a/b", "6"}})
    Retain(topic, body);
  Retain("a/z", "7", Duration(100));
  CheckpointAndRestart();
  EXPECT_EQ(Search("a/#"), "1637");
  EXPECT_EQ(Search("+/b"), "6");
  EXPECT_EQ(Search("$a/+") + Search("a"), "51");
  Retain("a", "");
  Wait(100);
  CheckpointAndRestart();
  EXPECT_EQ(Search("#"), "634");
}

TEST_F(RegistryTest, ALargeSearchTakesSeveralEntries) {
  Claim(1);
  const std::string body(100'000, 'x');
  for (int i = 0; i < 10; ++i) Retain(Text("large/", i), body);
  EXPECT_EQ(Search("#").size(), 10 * body.size());
  EXPECT_EQ(pages_, 4);
}

TEST_F(RegistryTest, AtItsLimitsItKeepsWhatItHasAndTakesNothingNew) {
  claim_.set_expiry_ms(1000);
  Claim(1, "a");
  Retain("lamp", "on");
  most_bytes_ = 1;
  EXPECT_EQ(Retain("door", "open").status(), Reply::FULL);
  EXPECT_EQ(Retain("lamp", "dimmed").status(), Reply::FULL);
  EXPECT_EQ(Retain("lamp", "no").status(), Reply::OK);
  EXPECT_EQ(Search("#"), "no");
  EXPECT_EQ(Claim(2, "", "stranger").status(), Reply::FULL);
  EXPECT_EQ(Claim(3, "b").status(), Reply::OK);
  claim_.set_expiry_ms(0);
  EXPECT_EQ(Claim(4, "c", "visitor").status(), Reply::OK);
}

TEST_F(RegistryTest, DeletingItLeavesNoRecord) {
  Claim(1, "a");
  Retain("lamp", "on");
  CheckpointAndRestart();
  Delete(registry_);
  CheckpointAndRestart();
  EXPECT_EQ(shard().queue_count(), 0);
}

TEST_F(RegistryTest, AConsumerDisplacesThoseOfALowerRankAndGetsWhatTheyHeldFirst) {
  config_ = {};
  const QueueId queue = Create();
  Publish(queue, "ab");
  consume_.set_exclusive(true);
  consume_.set_displaces(true);
  consume_.set_is_link(true);
  consume_.set_priority(5);
  EXPECT_EQ(Received(Consume(queue, 1)), "a");
  consume_.set_priority(4);
  Consume(queue);
  EXPECT_EQ(reply_.status(), Reply::EXCLUSIVE_USE);
  consume_.set_priority(6);
  EXPECT_EQ(Received(Consume(queue)), "a?b");
  EXPECT_EQ(Counts(queue).consumers, 1);
}

}  // namespace
}  // namespace quorate::queue
