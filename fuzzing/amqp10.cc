#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "broker/amqp10/codec/frame.h"
#include "broker/amqp10/codec/performatives.h"
#include "broker/amqp10/filters/sql.h"
#include "broker/message/annotations.h"
#include "broker/message/conversion.h"
#include "broker/message/original.h"
#include "broker/message/properties.h"
#include "fuzzing/lone_node.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {

// What a client of AMQP 1.0 can send to a node: frames, messages and filters.

namespace {

using amqp10::Code;
using amqp10::Encode;
using amqp10::Role;
using amqp10::Value;
using message::amqp10::Section;
using message::amqp10::Sections;

// The values are encodings.
std::string MapOf(const std::vector<std::pair<std::string_view, std::string>>& entries) {
  std::string encoded;
  amqp10::Writer out(encoded);
  out.Compound(Code::kMap32, [&] {
    for (const auto& [key, value] : entries) {
      out.Symbol(key);
      out.Raw(value);
    }
    return 2 * entries.size();
  });
  return encoded;
}

std::string StringOf(std::string_view text) {
  std::string encoded;
  amqp10::Writer(encoded).String(text);
  return encoded;
}

std::string DescribedAs(std::string_view name, std::string_view value) {
  std::string encoded(1, '\0');
  amqp10::Writer(encoded).Symbol(name);
  return encoded.append(value);
}

std::string SampleMessage() {
  const std::string headers = SampleTable();
  fields::Table nested;
  nested.Set("x-nested", fields::FieldValue::Nested(fields::TableView(headers)))
      .Set("size", fields::FieldValue::Integer(3));
  const message::Properties properties{.content_type = "text/plain",
                                       .headers = nested.view(),
                                       .priority = 3,
                                       .reply_to = "q",
                                       .expiration = "9000",
                                       .message_id = "m"};
  std::string sections;
  return sections.append(
      message::BeginAmqp10({.properties = properties.Encode(), .body = "body"}, {}, sections));
}

void CheckIsSound(std::string_view bytes) {
  const std::optional<Sections> sections = Sections::Split(bytes);
  CHECK(sections && !sections->FindFault());
}

// Returns whether the client was told of no error.
bool CheckAmqp10Output(std::string_view rest) {
  bool clean = true;
  for (size_t size = 0; !rest.empty(); rest.remove_prefix(size)) {
    size = rest.starts_with("AMQP") ? amqp10::kAmqpHeader.size() : amqp10::SizeOfFrame(rest);
    CHECK(size <= rest.size());
    if (rest.starts_with("AMQP")) continue;
    const std::optional<amqp10::Frame> frame = amqp10::Frame::Read(rest.substr(0, size));
    CHECK(frame && frame->performative.IsSound());
    const Value& body = frame->performative;
    if (const auto transfer = amqp10::Parse<amqp10::Transfer>(body);
        transfer && transfer->delivery_id && !transfer->more)
      CheckIsSound(frame->payload);
    const Value error = body.Is(amqp10::Detach::kType) ? body.Items<3>()[2] : body.Items<1>()[0];
    clean = clean && !error.Is(amqp10::Condition::kType);
  }
  return clean;
}

// Each part is a frame without its size, after the login.
bool RunAmqp10Connection(std::string_view input) {
  session::testing::Wire wire;
  LoneNode node;
  node.ConnectForAmqp10(wire);
  std::string login(amqp10::kSaslHeader);
  amqp10::AppendFrame(login, 0, amqp10::SaslInit{{"ANONYMOUS"}}, amqp10::FrameType::kSasl);
  node.Feed(wire, login.append(amqp10::kAmqpHeader));
  for (const std::string_view part : SplitParts(input)) {
    std::string frame;
    PutFixed(frame, static_cast<uint32_t>(sizeof(uint32_t) + part.size()));
    node.Feed(wire, frame.append(part));
  }
  const bool clean = CheckAmqp10Output(wire.written);
  node.HangUp({&wire});
  return clean;
}

class Amqp10Story {
 public:
  Amqp10Story() {
    Send(amqp10::Open{"fuzz", "vhost:/", 512, 7, 60'000});
    Send(amqp10::Begin{.incoming_window = 2, .outgoing_window = 100});
  }

  template <typename Performative>
  void Send(const Performative& performative, std::string_view payload = "") {
    std::string frame;
    amqp10::AppendFrame(frame, 0, performative);
    frames_.push_back(frame.append(payload).substr(sizeof(uint32_t)));
  }

  void Attach(uint32_t handle, Role role, const std::string& terminus,
              uint8_t mode = amqp10::kMixed) {
    const std::string properties =
        MapOf({{"paired", std::string(1, static_cast<char>(Code::kTrue))}});
    amqp10::Attach attach{.name = "link",
                          .handle = handle,
                          .role = role,
                          .snd_settle_mode = mode,
                          .initial_delivery_count = 0,
                          .properties = Value::Of(properties)};
    (role == Role::kSender ? attach.target : attach.source) = Value::Of(terminus);
    Send(attach);
  }

  void Grant(uint32_t handle, bool drains) {
    Send(amqp10::Flow{
        .incoming_window = 100, .handle = handle, .link_credit = 9, .drain = drains, .echo = true});
  }

  void Transfer(uint32_t handle, std::string_view message, bool is_settled = false) {
    Send(
        amqp10::Transfer{
            .handle = handle, .delivery_id = next_id_++, .settled = is_settled, .more = true},
        message.substr(0, 5));
    Send(amqp10::Transfer{.handle = handle}, message.substr(5));
  }

  void Request(std::string_view method, std::string_view path,
               const std::string& body = MapOf({})) {
    std::string message;
    amqp10::Writer out(message);
    out.Begin(Section::kProperties);
    out.Compound(Code::kList32, [&] {
      out.Ulong(next_id_);
      out.Null();
      out.String(path);
      out.String(method);
      return 4;
    });
    out.Begin(Section::kValue);
    Transfer(0, message.append(body), /*is_settled=*/true);
  }

  std::string Finish() {
    Send(amqp10::End());
    Send(amqp10::Close());
    return JoinParts(frames_);
  }

 private:
  std::vector<std::string> frames_;
  uint32_t next_id_ = 0;
};

std::vector<std::string> Amqp10ConnectionSeeds() {
  Amqp10Story queues;
  queues.Attach(0, Role::kSender, Encode(amqp10::Target{"/queue/q"}));
  queues.Attach(1, Role::kReceiver, Encode(amqp10::Source{"/queues/q"}));
  queues.Transfer(0, SampleMessage());
  queues.Transfer(0, SampleMessage());
  queues.Grant(1, /*drains=*/false);
  const std::string note = MapOf({{"x-note", StringOf("busy")}});
  const std::string modified =
      Encode(amqp10::Modified{.delivery_failed = true, .message_annotations = Value::Of(note)});
  queues.Send(amqp10::Disposition{Role::kReceiver, 0, 1, /*settled=*/false, Value::Of(modified)});
  queues.Grant(1, /*drains=*/true);
  queues.Send(amqp10::Detach{1, /*closed=*/true});
  const std::string temporary = StringOf("temporary-queue");
  queues.Attach(1, Role::kReceiver,
                Encode(amqp10::Source{.dynamic = true, .capabilities = Value::Of(temporary)}));
  queues.Attach(2, Role::kReceiver, Encode(amqp10::Source{"/topic/a.#"}));
  const std::string direct = StringOf("rabbitmq:volatile-queue");
  queues.Attach(
      3, Role::kReceiver,
      Encode(amqp10::Source{
          .expiry_policy = {{"link-detach"}}, .dynamic = true, .capabilities = Value::Of(direct)}),
      amqp10::kSettled);
  queues.Grant(3, /*drains=*/true);

  Amqp10Story streams;
  streams.Attach(0, Role::kSender, Encode(amqp10::Target{"/management"}), amqp10::kSettled);
  streams.Attach(1, Role::kReceiver, Encode(amqp10::Source{"/management"}), amqp10::kSettled);
  streams.Grant(1, /*drains=*/false);
  streams.Request("PUT", "/queues/s",
                  MapOf({{"arguments", MapOf({{"x-queue-type", StringOf("stream")}})}}));
  streams.Request("PUT", "/exchanges/e", MapOf({{"type", StringOf("headers")}}));
  streams.Request("POST", "/bindings",
                  MapOf({{"source", StringOf("e")}, {"destination_queue", StringOf("s")}}));
  streams.Request("GET", "/bindings?src=e&dstq=s&key=");
  streams.Attach(2, Role::kSender, Encode(amqp10::Target{"/exchanges/e/k"}));
  streams.Transfer(2, SampleMessage());
  const std::string filters = MapOf(
      {{"a", DescribedAs("rabbitmq:stream-offset-spec", StringOf("first"))},
       {"b", DescribedAs("amqp:sql-filter", StringOf("size > 2"))},
       {"c", DescribedAs("amqp:properties-filter", MapOf({{"message-id", StringOf("&p:m")}}))}});
  streams.Attach(3, Role::kReceiver,
                 Encode(amqp10::Source{.address = "/queues/s", .filter = Value::Of(filters)}));
  streams.Grant(3, /*drains=*/true);
  streams.Request("DELETE", "/bindings/src=e;dstq=s;key=;args=");
  return {queues.Finish(), streams.Finish()};
}

// A sound message must stay as it is for AMQP 1.0, and be sound again after a detour through 0-9-1.
bool RunAmqp10Messages(std::string_view input) {
  const std::optional<Sections> sections = Sections::Split(input);
  if (!sections || sections->FindFault()) return false;
  std::string properties;
  message::Record record = message::RecordOfAmqp10(input, *sections, properties);
  const std::string annotations = message::ReadAnnotations(sections->application_properties);
  record.annotations = annotations;
  CHECK(message::IsSound(record));
  std::string delivered;
  CHECK(message::BeginAmqp10(record, {}, delivered) == sections->bare);
  CheckIsSound(delivered.append(sections->bare));

  message::ConversionScratch scratch;
  const message::Record converted = message::AsAmqp091(record, scratch);
  CHECK(converted.is_amqp091() && message::IsSound(converted));
  std::string kept;
  CHECK(message::UnpackOriginal(message::PackOriginal(record, converted), converted, kept)
            .value_or(message::Record())
            .body == input);
  std::string again;
  CheckIsSound(again.append(message::BeginAmqp10(converted, {}, again)));
  return true;
}

std::vector<std::string> Amqp10MessageSeeds() {
  using std::string_view_literals::operator""sv;
  // An array of strings as x-cc, a UUID for an id, and a sequence with a footer.
  constexpr auto kOdd =
      "\x00\x53\x72\xc1\x0d\x02\xa3\x04x-cc\xe0\x04\x01\xa1\x01k\x00\x53\x73\xc0\x12\x01\x98ghijklmnopqrstuv\x00\x53\x76\x45\x00\x53\x78\xc1\x01\x00"sv;
  return {SampleMessage(), std::string(kOdd)};
}

bool RunSqlFilters(std::string_view input) {
  static const std::string kMessage = SampleMessage();
  const absl::StatusOr<amqp10::Expression> expression = amqp10::ParseSql(input);
  if (expression.ok())
    expression->Matches(Sections::Split(kMessage).value_or(Sections()), WallTime());
  return expression.ok();
}

std::vector<std::string> SqlFilterSeeds() {
  return {
      "NOT (size * 2.5E1 / -3 >= h.priority % 2 OR [a ]] b] IS NOT NULL) AND p.creation_time < "
      "UTC() + 1",
      "p.content_type NOT LIKE 't_xt!%%' ESCAPE '!' OR a.size IN (0xAB, \"it's\", TRUE, 3)"};
}

}  // namespace

const Target kAmqp10Connection{"amqp10_connection", RunAmqp10Connection, Amqp10ConnectionSeeds};
const Target kAmqp10Messages{"amqp10_messages", RunAmqp10Messages, Amqp10MessageSeeds};
const Target kSqlFilters{"sql_filters", RunSqlFilters, SqlFilterSeeds};

}  // namespace quorate::fuzzing
