#include "broker/catalog/arguments/stream_arguments.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>

namespace quorate::catalog {

std::optional<Duration> ParseAge(std::string_view text) {
  using std::chrono::days;
  constexpr std::string_view kUnits = "smhDMY";
  constexpr std::array<Duration, kUnits.size()> kLengths{std::chrono::seconds(1),
                                                         std::chrono::minutes(1),
                                                         std::chrono::hours(1),
                                                         days(1),
                                                         days(30),
                                                         days(365)};
  // As good as for ever, and safe to subtract from the time.
  constexpr Duration kLongestAge = days(365'000);

  uint64_t count = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), count);
  const size_t unit = rest + 1 == text.end() ? kUnits.find(*rest) : std::string_view::npos;
  if (error != std::errc() || count == 0 || unit == std::string_view::npos) return std::nullopt;
  return kLengths[unit] *
         static_cast<int64_t>(std::min<uint64_t>(count, kLongestAge / kLengths[unit]));
}

proto::QueueConfig::Stream ReadRetention(ArgumentReader& reader) {
  // As in RabbitMQ.
  constexpr uint64_t kUsualSegmentBytes = 500'000'000;
  constexpr uint64_t kLargestSegmentBytes = 3'000'000'000;

  proto::QueueConfig::Stream retention;
  if (const auto bytes = reader.NonNegative("x-max-length-bytes")) retention.set_max_bytes(*bytes);
  if (const auto text = reader.String("x-max-age")) {
    const std::optional<Duration> age = ParseAge(*text);
    age ? retention.set_max_age_ms(age->count()) : reader.Refuse("x-max-age", kAgeExpected);
  }
  retention.set_span_bytes(
      reader.NonNegative("x-stream-max-segment-size-bytes", kLargestSegmentBytes)
          .value_or(kUsualSegmentBytes));

  // Filters here are exact, and need no size.
  constexpr uint64_t kSmallestFilter = 16;
  if (reader.Positive("x-stream-filter-size-bytes", UINT8_MAX).value_or(kSmallestFilter) <
      kSmallestFilter) {
    reader.Refuse("x-stream-filter-size-bytes", "it must be from 16 to 255");
  }
  reader.Positive("x-initial-cluster-size");
  return retention;
}

void RefuseQueueArguments(ArgumentReader& reader) {
  for (const std::string_view name :
       {"x-message-ttl", "x-expires", "x-max-length", "x-overflow", "x-dead-letter-exchange",
        "x-dead-letter-routing-key", "x-dead-letter-strategy", "x-max-priority",
        "x-single-active-consumer", "x-delivery-limit", "x-delayed-retry-type",
        "x-message-deduplication", "x-quorum-initial-group-size"}) {
    if (reader.Has(name)) reader.Refuse(name, "a stream cannot have it");
  }
}

void RefuseStreamArguments(ArgumentReader& reader) {
  for (const std::string_view name : {"x-max-age", "x-stream-max-segment-size-bytes",
                                      "x-stream-filter-size-bytes", "x-initial-cluster-size"}) {
    if (reader.Has(name)) reader.Refuse(name, "it is only for streams");
  }
}

}  // namespace quorate::catalog
