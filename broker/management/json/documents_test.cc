#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "broker/management/http/listing.h"
#include "broker/management/http/multipart.h"
#include "broker/management/http/target.h"
#include "broker/management/json/json_input.h"
#include "broker/management/json/json_writer.h"
#include "broker/management/monitoring/history.h"

namespace quorate::management {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::string RoundTrip(std::string_view text) {
  const absl::StatusOr<fields::Table> table = ParseJsonObject(text);
  if (!table.ok()) return std::string(table.status().message());
  EXPECT_EQ(table->view().Validate(), absl::OkStatus());
  JsonWriter out;
  out.Value(table->view());
  return std::move(out).Finish();
}

std::string Nested(int depth) {
  return R"({"a":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
}

TEST(JsonTest, EveryKindOfValueSurvivesAsAFieldTable) {
  const std::string text =
      R"({"a":[1,-9223372036854775808,2.5,true,null,{},[],":","["],"é\"\n":{"b":"\u0000\\"}})";
  EXPECT_EQ(RoundTrip(text), text);
}

TEST(JsonTest, WhatATableCannotHoldIsRefusedByName) {
  EXPECT_EQ(RoundTrip(Nested(fields::kMaxNesting)), Nested(fields::kMaxNesting));
  EXPECT_THAT(RoundTrip(Nested(fields::kMaxNesting + 1)), HasSubstr("nested"));
  EXPECT_THAT(RoundTrip(R"({"a":9223372036854775808})"), HasSubstr("too large"));
  EXPECT_THAT(RoundTrip("{\"" + std::string(256, 'k') + "\":1}"), HasSubstr("255"));
}

TEST(JsonTest, ASyntaxErrorGivesItsLineButNotItsText) {
  const std::string fault = RoundTrip("{\n\"password\": \"hunter2");
  EXPECT_THAT(fault, HasSubstr("line 2"));
  EXPECT_THAT(fault, Not(HasSubstr("hunter2")));
}

TEST(TargetTest, SplitsBeforeItDecodes) {
  const Target target = Target::Parse("/api/a%2Fb//c+%25/?name=a+b%26|=&x").value();
  EXPECT_THAT(target.segments, ElementsAre("api", "a/b", "", "c+%"));
  EXPECT_EQ(target.Parameter("name"), "a b&|=");
  EXPECT_EQ(target.Parameter("x"), "");
  EXPECT_FALSE(Target::Parse("/a%2").ok());
}

TEST(MultipartTest, FindsTheFieldAmongOthers) {
  const std::string body =
      "--b\r\nContent-Disposition: form-data; name=\"x\"; filename=\"file\"\r\n\r\n1\r\n"
      "--b\r\nContent-Disposition: form-data; name=file\r\nContent-Type: a/b\r\n\r\n{\r\n\r\n}\r\n"
      "--b--\r\n";
  EXPECT_EQ(UploadedFile("multipart/form-data; boundary=\"b\"", body, "file").value(),
            "{\r\n\r\n}");
  EXPECT_FALSE(UploadedFile("multipart/form-data", body, "file").ok());
}

std::string List(const std::string& query) {
  const std::vector<std::string> names = {"a.1", "B.10", "b+2"};
  const std::vector<std::optional<int>> sizes = {10, 9, std::nullopt};
  return Listing::Parse(Target::Parse("/?" + query).value(), /*most_bytes=*/1 << 20)
      .value()
      .Render(
          names.size(), [&](size_t row) -> std::string_view { return names[row]; },
          [&](JsonWriter& out, size_t row) {
            out.Member("id", row);
            out.Member("in", [&] {
              out.Member("size", sizes[row]);
              out.Member("other", 0);
            });
          })
      .body;
}

TEST(ListingTest, SortsByANestedNumberWithAbsentOnesFirst) {
  EXPECT_EQ(List("columns=id&sort=in.size"), R"([{"id":2},{"id":1},{"id":0}])");
}

TEST(ListingTest, ANameIsPlainTextUnlessItIsCalledAPattern) {
  EXPECT_EQ(List("columns=in.size&name=b."), R"([{"in":{"size":9}}])");
  EXPECT_EQ(List("columns=id&name=b.&use_regex=true"), R"([{"id":1},{"id":2}])");
}

TEST(RateMeterTest, MeasuresFromTheOlderOfTwoSamples) {
  const auto figures = [](uint64_t ready, uint64_t published) {
    Figures made;
    Add(made, Figures::READY, ready);
    Add(made, Figures::PUBLISHED, published);
    return made;
  };
  RateMeter<int, Figures::PUBLISHED + 1> meter;
  const auto rates = [&](int key, Figures now) {
    meter.AddRates(key, Instant(std::chrono::seconds(13)), now);
    return std::vector{RateOf(now, Figures::READY), RateOf(now, Figures::PUBLISHED)};
  };
  EXPECT_THAT(rates(1, figures(5, 5)), ElementsAre(0, 0));
  for (const int second : {0, 5, 10}) {
    meter.BeginSample(Instant(std::chrono::seconds(second)));
    meter.Record(1, figures(16, second * 100));
  }
  EXPECT_THAT(rates(1, figures(0, 1300)), ElementsAre(-2, 100));
  EXPECT_THAT(rates(1, figures(16, 8)), ElementsAre(0, 1));
  EXPECT_THAT(rates(2, figures(8, 16)), ElementsAre(1, 2));
}

TEST(RateMeterTest, ARateFallsToZeroOverRepeatedSamples) {
  Figures figures;
  Add(figures, Figures::PUBLISHED, 100);
  RateMeter<int, Figures::PUBLISHED + 1> meter;
  const auto rate_at = [&](int second) {
    Figures now = figures;
    meter.AddRates(1, Instant(std::chrono::seconds(second)), now);
    return RateOf(now, Figures::PUBLISHED);
  };
  meter.BeginSample(Instant());
  meter.BeginSample(Instant(std::chrono::seconds(5)));
  meter.Record(1, figures);
  EXPECT_EQ(rate_at(5), 20);
  meter.RepeatSample(Instant(std::chrono::seconds(10)));
  EXPECT_EQ(rate_at(10), 0);
  meter.RepeatSample(Instant(std::chrono::seconds(15)));
  Add(figures, Figures::PUBLISHED, 30);
  EXPECT_EQ(rate_at(16), 5);
}

}  // namespace
}  // namespace quorate::management
