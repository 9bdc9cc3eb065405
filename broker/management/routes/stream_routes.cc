#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "broker/management/json/message_json.h"
#include "broker/management/routes/routes.h"
#include "broker/session/channel.h"
#include "broker/session/stream_unpacker.h"
#include "broker/session/streams.h"
#include "broker/session/super_streams.h"

namespace quorate::management {

namespace {

constexpr Duration kLongestStreamRead = std::chrono::seconds(10);

constexpr std::array kBookmarkKinds{std::pair("offsets", proto::Bookmark::OFFSET),
                                    std::pair("writers", proto::Bookmark::SEQUENCE)};

// Keeps a session for a call that takes several steps.
class StreamJob : public session::Request {
 public:
  explicit StreamJob(Call& call)
      : Request(call.broker().clients, call.principal(), call.vhost()),
        call_(call.shared_from_this()) {}

  template <typename Job = StreamJob>
  static Job& Begin(Call& call) {
    auto job = std::make_unique<Job>(call);
    Job& begun = *job;
    call.broker().clients.AddRequest(std::move(job));
    return begun;
  }

  session::Session& session() { return channel().session(); }

  // Only the first counts.
  void Conclude(HttpResponse response) {
    if (std::exchange(is_concluded_, true)) return;
    call_->Answer(std::move(response));
    Finish([] {});
  }

 private:
  const std::shared_ptr<Call> call_;
  bool is_concluded_ = false;
};

// Reads one page of messages, as a consumer of AMQP 0-9-1 would get them.
class StreamBrowser final : public StreamJob {
 public:
  struct Question {
    QueueRef stream;
    std::string name;
    session::StreamStart start;
    // Without a start, it takes the newest.
    bool is_for_newest = false;
    size_t count = 0;
    size_t body_bytes = 0;
  };

  using StreamJob::StreamJob;

  void Start(Question question) {
    question_ = std::move(question);
    cursor_.emplace(clients(), question_.stream, [this] { Read(); });
    clients().loop().PostAfter(kLongestStreamRead, lifetime_.Guard([this] {
      Conclude(Unavailable("the stream does not answer"));
    }));
    session::Streams(session()).Inspect(
        question_.stream, {},
        lifetime_.Guard([this](const Refusal& refusal, const proto::ShardReply& reply) {
          if (refusal) return Conclude(Refused(*refusal));
          bounds_ = reply.bounds();
          if (question_.is_for_newest)
            question_.start = {
                session::StreamStart::Kind::kOffset,
                bounds_.next() - std::min<uint64_t>(bounds_.next(), question_.count)};
          cursor_->Start(question_.start, bounds_);
          if (question_.start.kind != session::StreamStart::Kind::kTime) Read();
        }));
  }

 private:
  static constexpr size_t kMostPageBytes = 4 << 20;

  struct Message {
    uint64_t offset = 0;
    WallTime time;
    size_t body_size = 0;
    std::string record;
  };

  bool WantsMore() const { return messages_.size() < question_.count && bytes_ < kMostPageBytes; }

  void Read() {
    Loop& loop = clients().loop();
    const Instant end = loop.Now() + kSlice;
    while (WantsMore() && std::max(cursor_->offset(), bounds_.first()) < bounds_.next()) {
      if (loop.Now() >= end) return loop.Post(lifetime_.Guard([this] { Read(); }));
      const std::optional<session::StreamCursor::Item> item = cursor_->Peek();
      if (!item) return;
      cursor_->MoveTo(clients().stream_unpacker().Visit(
          question_.stream, question_.name, *item, cursor_->offset(),
          [&](uint64_t offset, message::Record record) {
            Message& added =
                messages_.emplace_back(Message{offset, item->time, record.body.size()});
            record.body = record.body.substr(0, question_.body_bytes);
            message::AppendRecord(record, added.record);
            bytes_ += added.record.size();
            return WantsMore() && loop.Now() < end;
          }));
    }
    Conclude(ObjectResponse([this](JsonWriter& out) { Write(out); }));
  }

  void Write(JsonWriter& out) const {
    out.Member("first_offset", bounds_.first());
    out.Member("next_offset", bounds_.next());
    out.Member("continue_at", std::max(cursor_->offset(), bounds_.first()));
    out.ArrayMember("items", [&] {
      for (const Message& each : messages_) {
        ByteReader reader(each.record);
        const message::Record record = message::ReadRecord(reader);
        out.Value([&] {
          out.Member("offset", each.offset);
          out.Member("timestamp", each.time.time_since_epoch().count());
          out.Member("exchange", LosslessText(record.exchange));
          out.Member("routing_key", LosslessText(record.routing_key));
          out.Member("properties", [&] { WriteProperties(out, record.properties); });
          WritePayloadStart(out, record.body, each.body_size, /*always_base64=*/false);
        });
      }
    });
  }

  Question question_;
  std::optional<session::StreamCursor> cursor_;
  proto::StreamBounds bounds_;
  std::vector<Message> messages_;
  size_t bytes_ = 0;
  Lifetime lifetime_;
};

Outcome BrowseStream(Call& call) {
  using Kind = session::StreamStart::Kind;
  constexpr int64_t kMostBodyBytes = 1 << 20;
  session::Session session = call.OpenSession();
  const session::Streams::Found found = session::Streams(session).FindToRead(call["name"]);
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);

  const fields::Table parameters =
      ParametersOf(call.target(), {"offset", "timestamp", "count", "truncate"});
  JsonObject query(parameters.view());
  StreamBrowser::Question question{std::get<QueueRef>(found), call["name"]};
  const std::optional<int64_t> offset = query.Integer("offset", 0);
  const std::optional<int64_t> time = query.Integer("timestamp", 0);
  if (offset && time) query.Refuse("timestamp", "cannot be given with 'offset'");
  question.start = {time ? Kind::kTime : Kind::kOffset, static_cast<uint64_t>(offset.value_or(0)),
                    WallTime(Duration(time.value_or(0)))};
  question.is_for_newest = !offset && !time;
  question.count = query.Integer("count", 1, Listing::kMaxPageSize).value_or(20);
  question.body_bytes = query.Integer("truncate", 0, kMostBodyBytes).value_or(64 << 10);
  if (!query.status().ok()) return BadRequest(query.status());
  StreamJob::Begin<StreamBrowser>(call).Start(std::move(question));
  return kLater;
}

Outcome ShowTracking(Call& call) {
  session::Session session = call.OpenSession();
  const session::Streams streams(session);
  const session::Streams::Found found =
      call.caller().Is(Role::kAdministrator) && streams.Find(call["name"]) != nullptr
          ? streams.Find(call["name"])->ref
          : streams.FindToRead(call["name"]);
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);
  proto::ShardCommand::InspectQueue request;
  request.set_lists_bookmarks(true);
  call.GiveUpAfter(kLongestStreamRead);
  streams.Inspect(
      std::get<QueueRef>(found), std::move(request),
      [held = call.shared_from_this()](const Refusal& refusal, const proto::ShardReply& reply) {
        if (refusal) return held->Answer(Refused(*refusal));
        const std::string_view only = held->target().Parameter("type").value_or("all");
        held->Answer(ObjectResponse([&](JsonWriter& out) {
          for (const auto& [member, kind] : kBookmarkKinds) {
            if (only != "all" && Text(only, "s") != member) continue;
            out.Member(member, [&, wanted = kind] {
              for (const proto::Bookmark& each : reply.bookmarks()) {
                if (each.kind() == wanted) out.Member(LosslessText(each.name()), each.value());
              }
            });
          }
        }));
      });
  return kLater;
}

// A value above the largest signed number is given as a negative one, as Java has it.
Outcome PutTracking(Call& call) {
  constexpr size_t kMostAtOnce = 1000;
  session::Session session = call.OpenSession();
  const session::Streams streams(session);
  const catalog::Queue* stream = streams.Find(call["name"]);
  if (stream == nullptr) return NoSuchObject();
  std::vector<proto::Bookmark> bookmarks;
  for (const auto& [member, kind] : kBookmarkKinds) {
    for (const auto& [name, value] : call.body().Table(member).value_or(fields::TableView())) {
      if (!value.AsInteger() || bookmarks.size() == kMostAtOnce)
        return BadRequest(Text("'offsets' and 'writers' must give up to ", kMostAtOnce,
                               " whole numbers by name"));
      proto::Bookmark& added = bookmarks.emplace_back();
      added.set_kind(kind);
      added.set_name(FromLosslessText(name));
      added.set_value(static_cast<uint64_t>(value.AsInteger().value_or(0)));
    }
  }
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  for (proto::Bookmark& bookmark : bookmarks)
    streams.SetBookmark(stream->ref, std::move(bookmark), [] {});
  streams.Inspect(
      stream->ref, {},
      [held = call.shared_from_this()](const Refusal& refusal, const proto::ShardReply& /*reply*/) {
        held->Answer(refusal ? Refused(*refusal) : Done());
      });
  return kLater;
}

Outcome PutSuperStream(Call& call) {
  JsonObject& body = call.body();
  const std::optional<int64_t> count = body.Integer("partitions", 1, session::kMaxPartitions);
  std::vector<std::string> keys = body.Words("binding-keys").value_or(std::vector<std::string>());
  session::SuperStream wanted{
      .name = call["name"],
      .arguments = std::string(body.Table("arguments").value_or(fields::TableView()).bytes())};
  if (body.status().ok() && count.has_value() != keys.empty())
    body.Refuse("partitions", "or 'binding-keys' must be given, and not both");
  if (!body.status().ok()) return BadRequest(body.status());
  for (int64_t i = 0; i < count.value_or(0); ++i) keys.push_back(Text(i));
  for (const std::string& key : keys)
    wanted.partitions.push_back({Text(wanted.name, "-", key), key});

  StreamJob& job = StreamJob::Begin(call);
  session::CreateSuperStream(
      job.session(), std::move(wanted),
      [&job, name = call["name"]](const catalog::AdminResult& result) {
        if (result.error) return job.Conclude(Refused(*result.error));
        job.Conclude(result.changed
                         ? Done(/*created=*/true)
                         : ErrorResponse(409, "conflict",
                                         Text("there is already an exchange named ", name)));
      });
  return kLater;
}

Outcome DeleteSuperStream(Call& call) {
  StreamJob& job = StreamJob::Begin(call);
  session::DeleteSuperStream(job.session(), call["name"],
                             [&job](const catalog::AdminResult& result) {
                               if (result.error) return job.Conclude(Refused(*result.error));
                               job.Conclude(result.changed ? Done() : NoSuchObject());
                             });
  return kLater;
}

constexpr auto kStreamRoutes = std::to_array<Route>({
    OverManyQueues(
        {"PUT", "stream/super-streams/{vhost}/{name}", Role::kManagement, PutSuperStream}),
    OverManyQueues(
        {"DELETE", "stream/super-streams/{vhost}/{name}", Role::kManagement, DeleteSuperStream}),
    InTurn({"GET", "stream/{vhost}/{name}/messages", Role::kManagement, BrowseStream}),
    InTurn({"GET", "stream/{vhost}/{name}/tracking", Role::kManagement, ShowTracking}),
    {"PUT", "stream/{vhost}/{name}/tracking", Role::kAdministrator, PutTracking},
});

}  // namespace

std::span<const Route> StreamRoutes() { return kStreamRoutes; }

}  // namespace quorate::management
