#include <benchmark/benchmark.h>

#include <string>

#include "broker/amqp091/codec/methods.h"
#include "broker/message/properties.h"

namespace quorate::amqp091 {
namespace {

constexpr size_t kFrameMax = 128 << 10;

std::string UsualProperties() {
  fields::Table headers;
  headers.Set("tenant", fields::FieldValue::String("acme"))
      .Set("attempt", fields::FieldValue::Integer(1));
  return message::Properties{.content_type = "application/json",
                             .headers = headers.view(),
                             .delivery_mode = 2,
                             .message_id = "8c1f0a52-5f0e-4d3b-9a57-0d6c3e1b7f44"}
      .Encode();
}

void ParsePublish(benchmark::State& state) {
  std::string bytes;
  AppendMethod(bytes, 1, BasicPublish{.exchange = "orders", .routing_key = "eu.created"});
  AppendContent(bytes, 1, UsualProperties(), std::string(1024, 'x'), kFrameMax);
  while (state.KeepRunning()) {
    std::string_view rest = bytes;
    const auto next_payload = [&] {
      const ParsedFrame parsed = ParseFrame(rest, kFrameMax);
      rest.remove_prefix(parsed.size);
      return parsed.frame.payload;
    };
    benchmark::DoNotOptimize(ParseMethod<BasicPublish>(next_payload()).value());
    const ContentHeader header = ContentHeader::Parse(next_payload()).value();
    benchmark::DoNotOptimize(message::Properties::Parse(header.properties).value());
    benchmark::DoNotOptimize(next_payload());
  }
}
BENCHMARK(ParsePublish);

void WriteDelivery(benchmark::State& state) {
  const std::string properties = UsualProperties();
  const std::string body(state.range(), 'x');
  std::string bytes;
  while (state.KeepRunning()) {
    bytes.clear();
    AppendMethod(bytes, 1, BasicDeliver{"worker", 1, false, "orders", "eu.created"});
    AppendContent(bytes, 1, properties, body, kFrameMax);
    benchmark::DoNotOptimize(bytes);
  }
}
BENCHMARK(WriteDelivery)->Arg(16)->Arg(1024);

}  // namespace
}  // namespace quorate::amqp091
