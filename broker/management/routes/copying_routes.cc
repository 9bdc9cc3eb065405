#include <array>
#include <deque>

#include "absl/strings/escaping.h"
#include "broker/management/json/message_json.h"
#include "broker/management/routes/browsing_routes.h"
#include "broker/management/routes/message_cursor.h"
#include "broker/management/routes/routes.h"
#include "broker/message/original.h"
#include "broker/session/channel.h"

// Copies of messages: to another queue, to a file and from one. The originals stay as they are.

namespace quorate::management {
namespace {

constexpr uint32_t kMostCopiedAtOnce = 1000;
// A page of bodies: as a node's answer, as messages, and as a batch or as text.
constexpr size_t kRoomForPage = 64 << 20;

// Puts messages straight into one queue, where they keep their exchanges and routing keys.
class InsertRequest final : public session::Request {
 public:
  InsertRequest(Call& call, std::string queue)
      : Request(call.broker().clients, call.principal(), call.vhost()),
        call_(call.shared_from_this()),
        queue_(std::move(queue)) {}

  // Checks a message that a user has supplied, and reads what its queue decides on. The result
  // lasts.
  absl::StatusOr<message::Record> Admit(const SavedMessage& given) {
    session::Publication publication{.record = {"", queue_, given.properties, given.body}};
    std::string kept;
    const auto original = message::UnpackOriginal(given.original, publication.record, kept);
    // Only the converted one shows its user-id.
    const auto route = [&] {
      return channel().producer().CheckBodySize(publication.record.body.size()) &&
             channel().Permits(channel().session().Route(publication));
    };
    if (route() && original) {
      if (clients().topology().version() < catalog::kAmqp10Version)
        return absl::InvalidArgumentError(
            "AMQP 1.0 needs every node to run this release; finish the upgrade first");
      publication = {.record = *original};
      publication.record.routing_key = queue_;
      route();
    }
    if (const Refusal& refusal = failure()) return absl::InvalidArgumentError(refusal->text);
    message::Record record = publication.record;
    record.exchange = given.exchange;
    record.routing_key = given.routing_key;
    message::AppendRecord(record, admitted_.emplace_back());
    ByteReader reader(admitted_.back());
    return message::ReadRecord(reader);
  }

  // The queue takes all of them or none.
  void Start(std::vector<message::Record> records, HttpResponse success) {
    const auto found = channel().session().FindQueue(queue_);
    const std::string blocked = channel().session().gate().AdmitAtOnce();
    if (const auto* error = std::get_if<Error>(&found)) return Abandon(Refused(*error));
    if (!blocked.empty())
      return Abandon(
          Unavailable(Text("publishers are blocked: ", blocked, "; nothing was changed")));
    const QueueRef queue = std::get<const catalog::Queue*>(found)->ref;
    size_t bytes = 0;
    for (const message::Record& record : records) bytes += session::Shipment::BytesOf(record);
    channel().producer().Commit(bytes, 1, [&] {
      for (message::Record& record : records) {
        // A queue that has had it before would drop it.
        record.deduplication_id.reset();
        channel().Publish({.record = record, .queues = {&queue, 1}});
      }
    });
    Finish([this, queue, count = records.size(), success = std::move(success)]() mutable {
      if (channel().producer().TakeRefusal()) {
        return call_->Answer(ErrorResponse(409, "refused",
                                           Text("queue '", queue_, "' has no room for ", count,
                                                " more messages; nothing was changed")));
      }
      if (clients().topology().FindQueue(clients().gateway().Locate(queue)) == nullptr)
        return call_->Answer(NoSuchObject());
      call_->NoteMessages(count);
      call_->Answer(std::move(success));
    });
  }

  void Abandon(HttpResponse refusal) {
    call_->Answer(std::move(refusal));
    Finish([] {});
  }

 private:
  const std::shared_ptr<Call> call_;
  const std::string queue_;
  std::deque<std::string> admitted_;
};

// `then` runs in the background, with the messages and what is left after them.
using OnPage = absl::AnyInvocable<void(proto::BrowseAnswer page, uint64_t remaining,
                                       const proto::MessageRanges& rest)>;

Outcome ReadPage(Call& call, OnPage then) {
  const auto found = call.FindQueueToRead();
  if (const auto* error = std::get_if<Error>(&found)) return Refused(*error);
  proto::BrowseQuestion question;
  *question.mutable_among() =
      ReadSelection(call, std::get<const catalog::Queue*>(found)->ref).among;
  question.set_count(
      call.body().Integer("count", 1, kMostCopiedAtOnce).value_or(kMostCopiedAtOnce));
  question.set_whole_bodies(true);
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  if (call.topology().version() < catalog::kAuditVersion)
    return BadRequest("that needs every node to run this release; finish the upgrade first");
  if (!call.HasRoom(kRoomForPage)) return call.RetryWithRoom(kRoomForPage);
  BrowseQueue(call.shared_from_this(), question,
              [rest = question.among(), then = std::move(then)](proto::BrowseAnswer page) mutable {
                const uint64_t remaining = MovePast(page, rest);
                then(std::move(page), remaining, rest);
              });
  return kLater;
}

Outcome CopyMessages(Call& call) {
  if (const Refusal refusal = call.OpenSession().CheckReplay(call["name"]))
    return Refused(*refusal);
  const catalog::Queue* destination = ReadDestination(call);
  if (destination == nullptr) return BadRequest(call.body().status());
  return ReadPage(
      call, [held = call.shared_from_this(), to = destination->name](
                proto::BrowseAnswer page, uint64_t remaining, const proto::MessageRanges& rest) {
        HttpResponse success = ObjectResponse([&](JsonWriter& out) {
          out.Member("copied", page.messages_size());
          WriteRest(out, remaining, rest);
        });
        held->broker().clients.loop().Post(
            [held, to, page = std::move(page), success = std::move(success)]() mutable {
              // Whoever has been told of a failure will ask again.
              if (held->is_answered()) return;
              if (!held->broker().serving())
                return held->Answer(
                    Unavailable("this node is out of touch with the cluster; nothing was changed"));
              std::vector<message::Record> records;
              for (const proto::BrowsedMessage& message : page.messages())
                records.push_back(RecordOf(message));
              auto request = std::make_unique<InsertRequest>(*held, to);
              request->Start(std::move(records), std::move(success));
              held->broker().clients.AddRequest(std::move(request));
            });
      });
}

Outcome SaveMessages(Call& call) {
  return ReadPage(call, [&call](const proto::BrowseAnswer& page, uint64_t remaining,
                                const proto::MessageRanges& rest) {
    call.NoteMessages(page.messages_size());
    call.Answer(ObjectResponse([&](JsonWriter& out) {
      out.Member("saved", page.messages_size());
      WriteRest(out, remaining, rest);
      out.ArrayMember("messages", [&] {
        for (const proto::BrowsedMessage& message : page.messages())
          out.Value([&] { WriteSavedMessage(out, RecordOf(message)); });
      });
    }));
  });
}

absl::StatusOr<std::vector<message::Record>> AdmitAll(Call& call, InsertRequest& request) {
  call.body().Require({"messages"});
  const fields::ArrayView items = call.body().Array("messages").value_or(fields::ArrayView(""));
  // For a file that is sent in parts.
  const int64_t first = call.body().Integer("first_line", 1, INT64_MAX / 2).value_or(1);
  if (!call.body().status().ok()) return call.body().status();
  std::vector<message::Record> records;
  for (const fields::FieldView item : items) {
    if (records.size() == kMostCopiedAtOnce)
      return absl::InvalidArgumentError(
          Text("a request takes ", kMostCopiedAtOnce, " messages at most"));
    const absl::StatusOr<SavedMessage> saved = ReadSavedMessage(item, call.broker().amqp.frame_max);
    const absl::StatusOr<message::Record> record =
        saved.ok() ? request.Admit(*saved) : saved.status();
    if (!record.ok())
      return absl::InvalidArgumentError(
          Text("message ", first + records.size(), ": ", record.status().message()));
    records.push_back(*record);
  }
  return records;
}

Outcome LoadMessages(Call& call) {
  auto request = std::make_unique<InsertRequest>(call, call["name"]);
  absl::StatusOr<std::vector<message::Record>> records = AdmitAll(call, *request);
  const auto loaded = [&](size_t count) {
    return ObjectResponse([&](JsonWriter& out) { out.Member("loaded", count); });
  };
  if (const Refusal refusal =
          call.OpenSession().rights().CheckWrite(catalog::Resource::OfExchange(call.vhost(), ""))) {
    request->Abandon(Refused(*refusal));
  } else if (!records.ok()) {
    request->Abandon(BadRequest(records.status()));
  } else if (call.target().Flag("dry_run")) {
    request->Abandon(loaded(0));
  } else {
    HttpResponse success = loaded(records->size());
    request->Start(*std::move(records), std::move(success));
  }
  call.broker().clients.AddRequest(std::move(request));
  return kLater;
}

constexpr auto kCopyingRoutes = std::to_array<Route>({
    {"POST", "queues/{vhost}/{name}/messages/copy", Role::kManagement, CopyMessages},
    {"POST", "queues/{vhost}/{name}/messages/save", Role::kManagement, SaveMessages},
    WithDryRun(WithLargeBody(
        {"POST", "queues/{vhost}/{name}/messages/load", Role::kManagement, LoadMessages})),
});

}  // namespace

std::span<const Route> CopyingRoutes() { return kCopyingRoutes; }

}  // namespace quorate::management
