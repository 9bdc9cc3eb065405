#include "broker/management/routes/restore_routes.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/catalog/model/refusal.h"
#include "broker/management/routes/routes.h"
#include "broker/message/chunk.h"
#include "broker/message/original.h"
#include "broker/session/channel.h"

// Messages from a backup go straight to their queue, since routing them again would copy them to
// others, and giving them another route would change what their consumers see.

namespace quorate::management {
namespace {

class RestoreRequest final : public session::Request {
 public:
  explicit RestoreRequest(Call& call)
      : Request(call.broker().clients, call.principal(), call.vhost()),
        call_(call.shared_from_this()) {}

  void Start(QueueRef queue, const std::vector<message::Record>& records) {
    if (const std::string why = channel().session().gate().AdmitAtOnce(); !why.empty()) {
      call_->Answer(Unavailable(Text("publishers are blocked: ", why)));
    } else {
      for (const message::Record& record : records) {
        channel().Publish({.record = record, .queues = {&queue, 1}});
      }
    }
    Finish([this, queue] { call_->Answer(Conclusion(queue)); });
  }

 private:
  void OnReturned(const message::Record& /*record*/) override {}

  HttpResponse Conclusion(QueueRef queue) {
    if (channel().producer().TakeRefusal()) {
      return BadRequest("the queue has refused messages. Check its length limit");
    }
    return clients().topology().FindQueue(queue) != nullptr ? Done() : NoSuchObject();
  }

  const std::shared_ptr<Call> call_;
};

bool IsWellFormed(const message::Record& record) {
  if (record.format != message::Format::kChunk) return message::IsSound(record);
  const std::optional<message::Chunk> chunk = message::Chunk::Of(record);
  return chunk && chunk->IsSound();
}

absl::StatusOr<std::vector<message::Record>> ReadRestoredRecords(std::string_view body,
                                                                 size_t max_message_size) {
  std::vector<message::Record> records;
  for (ByteReader reader(body); !reader.empty();) {
    message::Record& record = records.emplace_back(message::ReadRecord(reader));
    if (!reader.ok() || record.exchange.size() > fields::kMaxShortString ||
        record.routing_key.size() > fields::kMaxShortString || !IsWellFormed(record)) {
      return absl::InvalidArgumentError(Text("message ", records.size(), " is malformed"));
    }
    if (record.body.size() >
        max_message_size +
            (record.format == message::Format::kChunk ? message::ChunkBuilder::kUsualBytes : 0)) {
      return absl::InvalidArgumentError(
          Text("a message of ", record.body.size(), " bytes is larger than --max-message-size"));
    }
    if (records.size() > kMostRestoredAtOnce) {
      return absl::InvalidArgumentError(
          Text("a request takes ", kMostRestoredAtOnce, " messages at most"));
    }
    record.demise.reset();
    // A queue that has had it before would drop it.
    record.deduplication_id.reset();
  }
  return records;
}

Outcome RestoreInto(Call& call, QueueRef queue) {
  session::LoopClients& clients = call.broker().clients;
  const size_t bytes = call.request().body.size();
  auto records = ReadRestoredRecords(call.request().body, clients.options().max_message_size);
  if (!records.ok()) return BadRequest(records.status());
  const auto is_older = [](const message::Record& record) {
    return record.format != message::Format::kAmqp10 && record.annotations.empty();
  };
  if (call.topology().version() < catalog::kAmqp10Version &&
      !std::ranges::all_of(*records, is_older))
    return BadRequest("AMQP 1.0 needs every node to run this release; finish the upgrade first");
  // A release without streams cannot read these in a shard's log.
  if (const catalog::Queue* target = call.topology().FindQueue(queue);
      target == nullptr || !target->is_stream()) {
    for (message::Record& record : *records) {
      if (record.format == message::Format::kChunk)
        return BadRequest("the messages of a stream can only go to a stream");
      record.place.reset();
    }
  }
  if (!call.HasRoom(2 * bytes)) return call.RetryWithRoom(2 * bytes);
  auto request = std::make_unique<RestoreRequest>(call);
  request->Start(queue, *records);
  clients.AddRequest(std::move(request));
  call.DropBody();
  // The batch stays until its shard has applied it, even if the call is given up.
  call.KeepOnlyRoom(2 * bytes);
  return kLater;
}

Outcome RestoreQueueMessages(Call& call) {
  const auto resource = catalog::Resource::OfQueue(call.vhost(), call["name"]);
  const catalog::Queue* queue = call.topology().FindQueue(call.vhost(), call["name"]);
  if (queue == nullptr) return Refused(catalog::NotFound(resource));
  if (!queue->durable()) return BadRequest(Text(resource.ToText(), " is not durable"));
  return RestoreInto(call, queue->ref);
}

Outcome RestoreDelayedMessages(Call& call) {
  const auto resource = catalog::Resource::OfExchange(call.vhost(), call["name"]);
  const catalog::Exchange* exchange = call.topology().FindExchange(call.vhost(), call["name"]);
  if (exchange == nullptr) return Refused(catalog::NotFound(resource));
  if (!exchange->delayed_queue) return BadRequest(Text(resource.ToText(), " delays no messages"));
  return RestoreInto(call, *exchange->delayed_queue);
}

constexpr Route WithRecords(Route route) {
  route.raw_body = true;
  return WithLargeBody(route);
}

constexpr auto kRestoreRoutes = std::to_array<Route>({
    WithRecords(
        {"POST", "queues/{vhost}/{name}/restore", Role::kAdministrator, RestoreQueueMessages}),
    WithRecords(
        {"POST", "exchanges/{vhost}/{name}/restore", Role::kAdministrator, RestoreDelayedMessages}),
});

}  // namespace

std::span<const Route> RestoreRoutes() { return kRestoreRoutes; }

}  // namespace quorate::management
