#include "broker/message/republication.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/log.h"

namespace quorate::message {
namespace {

using fields::FieldValue;
using Keys = std::vector<std::string_view>;

class RepublicationTest : public testing::Test {
 protected:
  void Publish(Record record, const Properties& properties = {}) {
    const std::string encoded = properties.Encode();
    record.properties = encoded;
    Store(record);
  }

  // The message leaves `queue`, and is stored again for the next call.
  void Leave(const std::string& queue, OutboxReason reason) {
    route_.set_queue(queue);
    leaving_ = stored_;
    republication_.Prepare(route_, leaving_.view(), {reason, WallTime(Duration(7000))});
    ASSERT_EQ(republication_.damage(), "");
    Store(republication_.record());
  }

  Properties properties() { return *Properties::Parse(republication_.record().properties); }
  std::string Header(std::string_view name) { return Show(properties().FindHeader(name)); }
  Keys extra_keys() const {
    return {republication_.extra_keys().begin(), republication_.extra_keys().end()};
  }

  // One part of each entry of x-death.
  std::string Deaths(std::string_view part) {
    std::string text;
    const auto deaths = properties().FindHeader("x-death").value_or(fields::FieldView()).AsArray();
    for (const fields::FieldView entry : deaths.value_or(fields::ArrayView(""))) {
      text += Text(Show(entry.AsTable().value_or(fields::TableView()).Find(part)), ";");
    }
    return text;
  }

  proto::QueueConfig::Route route_;
  Republication republication_;

 private:
  static std::string Show(std::optional<fields::FieldView> value) {
    if (!value) return "none";
    if (const auto time = value->AsTimestamp()) return Text(*time);
    if (const auto number = value->AsInteger()) return Text(*number);
    const auto items = value->AsArray();
    if (!items) return std::string(value->payload());
    std::string text;
    for (const fields::FieldView item : *items) text += item.payload();
    return text;
  }

  void Store(const Record& record) {
    std::string bytes;
    AppendRecord(record, bytes);
    stored_ = SharedBytes(std::move(bytes));
  }

  SharedBytes stored_;
  SharedBytes leaving_;
};

TEST_F(RepublicationTest, DeadLetterLosesItsExpirationToItsHistory) {
  route_.set_exchange("dlx");
  Publish({.exchange = "in", .routing_key = "k", .body = "body", .ttl = Duration(20)},
          {.expiration = "20", .message_id = "id"});
  Leave("q", OutboxReason::kExpired);

  const Record& record = republication_.record();
  EXPECT_EQ(Text(record.exchange, " ", record.routing_key, " ", record.body), "dlx k body");
  EXPECT_FALSE(record.ttl);
  EXPECT_FALSE(properties().expiration);
  EXPECT_EQ(properties().message_id, "id");
  EXPECT_EQ(Deaths("original-expiration"), "20;");
  EXPECT_EQ(Deaths("exchange"), "in;");
  EXPECT_EQ(Deaths("time"), "7;");
}

TEST_F(RepublicationTest, RepeatedDeathIsCountedAndMovesToTheFront) {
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

TEST_F(RepublicationTest, OnlyALoopWithoutARejectionIsACycle) {
  Publish({});
  Leave("a", OutboxReason::kExpired);
  Leave("b", OutboxReason::kRejected);
  Leave("c", OutboxReason::kExpired);
  Leave("d", OutboxReason::kMaxLength);
  std::string cycles;
  for (const char* queue : {"a", "b", "c", "d", "e"}) {
    if (republication_.history().WouldCycle(queue)) cycles += queue;
  }
  EXPECT_EQ(cycles, "cd");
  EXPECT_TRUE(republication_.history().HasDiedIn("a"));
  EXPECT_FALSE(republication_.history().HasDiedIn("e"));
}

TEST_F(RepublicationTest, HistoryFromAPublisherIsReplaced) {
  Publish({});
  Leave("a", OutboxReason::kExpired);
  Publish({}, properties());
  Leave("b", OutboxReason::kExpired);
  EXPECT_EQ(Deaths("queue"), "b;");
  EXPECT_EQ(Header("x-first-death-queue"), "b");
  EXPECT_FALSE(republication_.history().WouldCycle("a"));
}

TEST_F(RepublicationTest, CopiesAreRoutedUntilAKeyReplacesThemAndBlindOnesStayHidden) {
  fields::Table headers;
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

TEST_F(RepublicationTest, DueMessageChangesOnlyTheSignOfItsDelay) {
  fields::Table headers;
  headers.Set("x-delay", FieldValue::String("50"));
  Publish({.exchange = "in", .ttl = Duration(20), .delay = Duration(50), .deduplication_id = "1"},
          {.headers = headers.view(), .expiration = "20"});
  Leave("", OutboxReason::kDue);
  const Record& record = republication_.record();
  EXPECT_EQ(record, (Record{.exchange = "in",
                            .properties = record.properties,
                            .ttl = Duration(20),
                            .delay = Duration(0),
                            .deduplication_id = "1"}));
  EXPECT_EQ(Header("x-delay"), "-50");
  EXPECT_EQ(Header("x-death"), "none");
  EXPECT_EQ(properties().expiration, "20");
}

TEST_F(RepublicationTest, DamagedRecordLeavesAsTheBodyOfALetter) {
  route_.set_routing_key("failed");
  republication_.Prepare(route_, "\xff", {});
  EXPECT_EQ(republication_.record().body, "\xff");
  EXPECT_EQ(republication_.record().routing_key, "failed");
  EXPECT_EQ(Header("x-unreadable"), republication_.damage());
  EXPECT_EQ(Deaths("reason"), "rejected;");
}

TEST_F(RepublicationTest, UnreadablePropertiesLeaveAsAHeader) {
  std::string stored;
  AppendRecord({.routing_key = "key", .properties = "\x80\x01?", .body = "body"}, stored);
  republication_.Prepare(route_, stored, {OutboxReason::kExpired});
  EXPECT_NE(republication_.damage(), "");
  EXPECT_EQ(republication_.record().body, "body");
  EXPECT_EQ(republication_.record().routing_key, "key");
  EXPECT_EQ(Header("x-unreadable-properties"), "\x80\x01?");
  EXPECT_EQ(Deaths("reason"), "expired;");
}

TEST_F(RepublicationTest, KeptLetterDiesOnceWithItsFirstReasonAndTakesTheNewestRoute) {
  Publish({.routing_key = "own"});
  route_.set_routing_key("mistyped");
  Leave("work", OutboxReason::kExpired);
  std::string kept;
  AppendRecord(republication_.returned(), kept);

  route_.clear_routing_key();
  republication_.Prepare(route_, kept, {OutboxReason::kKept});
  EXPECT_EQ(republication_.record().routing_key, "own");
  EXPECT_FALSE(republication_.record().demise);
  EXPECT_EQ(Deaths("reason") + Deaths("count") + Deaths("time"), "expired;1;7;");
}

}  // namespace
}  // namespace quorate::message
