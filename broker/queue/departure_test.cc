#include "broker/queue/departure.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/log.h"

namespace quorate::queue {
namespace {

using amqp::FieldValue;
using Keys = std::vector<std::string_view>;

class DepartureTest : public testing::Test {
 protected:
  void Publish(Record record, const amqp::Properties& properties = {}) {
    const std::string encoded = properties.Encode();
    record.properties = encoded;
    Store(record);
  }

  // The message leaves `queue`, and is stored again for the next call.
  void Leave(const std::string& queue, OutboxReason reason) {
    route_.set_queue(queue);
    message_ = {.reason = reason, .time = WallTime(Duration(7000)), .record = stored_};
    departure_.Prepare(route_, message_);
    ASSERT_EQ(departure_.damage(), "");
    Store(departure_.record());
  }

  amqp::Properties properties() { return *amqp::Properties::Parse(departure_.record().properties); }
  std::string Header(std::string_view name) { return Show(properties().FindHeader(name)); }
  Keys extra_keys() const {
    return {departure_.extra_keys().begin(), departure_.extra_keys().end()};
  }

  // One part of each entry of x-death.
  std::string Deaths(std::string_view part) {
    std::string text;
    const auto deaths = properties().FindHeader("x-death").value_or(amqp::FieldView()).AsArray();
    for (const amqp::FieldView entry : deaths.value_or(amqp::ArrayView(""))) {
      text += Text(Show(entry.AsTable().value_or(amqp::TableView()).Find(part)), ";");
    }
    return text;
  }

  proto::QueueConfig::Route route_;
  Departure departure_;

 private:
  static std::string Show(std::optional<amqp::FieldView> value) {
    if (!value) return "none";
    if (const auto time = value->AsTimestamp()) return Text(*time);
    if (const auto number = value->AsInteger()) return Text(*number);
    const auto items = value->AsArray();
    if (!items) return std::string(value->payload());
    std::string text;
    for (const amqp::FieldView item : *items) text += item.payload();
    return text;
  }

  void Store(const Record& record) {
    std::string bytes;
    AppendRecord(record, bytes);
    stored_ = SharedBytes(std::move(bytes));
  }

  SharedBytes stored_;
  OutboxMessage message_;
};

TEST_F(DepartureTest, DeadLetterLosesItsExpirationToItsHistory) {
  route_.set_exchange("dlx");
  Publish({.exchange = "in", .routing_key = "k", .body = "body", .ttl = Duration(20)},
          {.expiration = "20", .message_id = "id"});
  Leave("q", OutboxReason::kExpired);

  const Record& record = departure_.record();
  EXPECT_EQ(Text(record.exchange, " ", record.routing_key, " ", record.body), "dlx k body");
  EXPECT_FALSE(record.ttl);
  EXPECT_FALSE(properties().expiration);
  EXPECT_EQ(properties().message_id, "id");
  EXPECT_EQ(Deaths("original-expiration"), "20;");
  EXPECT_EQ(Deaths("exchange"), "in;");
  EXPECT_EQ(Deaths("time"), "7;");
}

TEST_F(DepartureTest, RepeatedDeathIsCountedAndMovesToTheFront) {
  Publish({});
  Leave("a", OutboxReason::kRejected);
  Leave("a", OutboxReason::kDeliveryLimit);
  Leave("b", OutboxReason::kMaxLength);
  Leave("a", OutboxReason::kDeliveryLimit);
  EXPECT_EQ(Deaths("queue"), "a;b;a;");
  EXPECT_EQ(Deaths("reason"), "delivery_limit;maxlen;rejected;");
  EXPECT_EQ(Deaths("count"), "2;1;1;");
  EXPECT_EQ(Header("x-first-death-reason"), "rejected");
  EXPECT_EQ(Header("x-last-death-reason"), "delivery_limit");
}

TEST_F(DepartureTest, OnlyALoopWithoutARejectionIsACycle) {
  Publish({});
  Leave("a", OutboxReason::kExpired);
  Leave("b", OutboxReason::kRejected);
  Leave("c", OutboxReason::kExpired);
  Leave("d", OutboxReason::kMaxLength);
  std::string cycles;
  for (const char* queue : {"a", "b", "c", "d", "e"}) {
    if (departure_.history().WouldCycle(queue)) cycles += queue;
  }
  EXPECT_EQ(cycles, "cd");
  EXPECT_TRUE(departure_.history().HasDiedIn("a"));
  EXPECT_FALSE(departure_.history().HasDiedIn("e"));
}

TEST_F(DepartureTest, HistoryFromAPublisherIsReplaced) {
  Publish({});
  Leave("a", OutboxReason::kExpired);
  Publish({}, properties());
  Leave("b", OutboxReason::kExpired);
  EXPECT_EQ(Deaths("queue"), "b;");
  EXPECT_EQ(Header("x-first-death-queue"), "b");
  EXPECT_FALSE(departure_.history().WouldCycle("a"));
}

TEST_F(DepartureTest, CopiesAreRoutedUntilAKeyReplacesThemAndBlindOnesStayHidden) {
  amqp::Table headers;
  headers.Set("CC", FieldValue::Array(std::vector{FieldValue::String("c")}));
  Publish({.routing_key = "k", .hidden_keys = "\1z"}, {.headers = headers.view()});
  for (const char* queue : {"a", "b"}) {
    Leave(queue, OutboxReason::kRejected);
    EXPECT_EQ(extra_keys(), (Keys{"z", "c"}));
  }
  route_.set_routing_key("n");
  Leave("c", OutboxReason::kRejected);
  route_.clear_routing_key();
  Leave("d", OutboxReason::kRejected);
  EXPECT_EQ(extra_keys(), Keys{});
  EXPECT_EQ(Deaths("routing-keys"), "n;kc;kc;kc;");
  EXPECT_EQ(Header("CC"), "c");
}

TEST_F(DepartureTest, DueMessageChangesOnlyTheSignOfItsDelay) {
  amqp::Table headers;
  headers.Set("x-delay", FieldValue::String("50"));
  Publish({.exchange = "in", .ttl = Duration(20), .delay = Duration(50), .deduplication_id = "1"},
          {.headers = headers.view(), .expiration = "20"});
  Leave("", OutboxReason::kDue);
  const Record& record = departure_.record();
  EXPECT_EQ(record, (Record{.exchange = "in",
                            .properties = record.properties,
                            .ttl = Duration(20),
                            .delay = Duration(0),
                            .deduplication_id = "1"}));
  EXPECT_EQ(Header("x-delay"), "-50");
  EXPECT_EQ(Header("x-death"), "none");
  EXPECT_EQ(properties().expiration, "20");
}

TEST_F(DepartureTest, DamagedRecordLeavesAsTheBodyOfALetter) {
  route_.set_routing_key("failed");
  const OutboxMessage message{.record = SharedBytes("\xff")};
  departure_.Prepare(route_, message);
  EXPECT_EQ(departure_.record().body, "\xff");
  EXPECT_EQ(departure_.record().routing_key, "failed");
  EXPECT_EQ(Header("x-unreadable"), departure_.damage());
  EXPECT_EQ(Deaths("reason"), "rejected;");
}

TEST_F(DepartureTest, UnreadablePropertiesLeaveAsAHeader) {
  std::string stored;
  AppendRecord({.routing_key = "key", .properties = "\x80\x01?", .body = "body"}, stored);
  const OutboxMessage message{.reason = OutboxReason::kExpired, .record = SharedBytes(stored)};
  departure_.Prepare(route_, message);
  EXPECT_NE(departure_.damage(), "");
  EXPECT_EQ(departure_.record().body, "body");
  EXPECT_EQ(departure_.record().routing_key, "key");
  EXPECT_EQ(Header("x-unreadable-properties"), "\x80\x01?");
  EXPECT_EQ(Deaths("reason"), "expired;");
}

TEST_F(DepartureTest, KeptLetterDiesOnceWithItsFirstReasonAndTakesTheNewestRoute) {
  Publish({.routing_key = "own"});
  route_.set_routing_key("mistyped");
  Leave("work", OutboxReason::kExpired);
  std::string kept;
  AppendRecord(departure_.returned(), kept);

  route_.clear_routing_key();
  const OutboxMessage again{.reason = OutboxReason::kKept, .record = SharedBytes(kept)};
  departure_.Prepare(route_, again);
  EXPECT_EQ(departure_.record().routing_key, "own");
  EXPECT_FALSE(departure_.record().demise);
  EXPECT_EQ(Deaths("reason") + Deaths("count") + Deaths("time"), "expired;1;7;");
}

}  // namespace
}  // namespace quorate::queue
