#include "broker/session/streams.h"

#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/topology_admin.h"
#include "proto/clients.pb.h"

namespace quorate::session {

namespace {

// The catalog may still list a stream that its shard has deleted.
cluster::Gateway::ReplyCallback OrGone(LoopClients& clients, QueueRef stream,
                                       Streams::Inspected done) {
  return [&clients, stream, done = std::move(done)](const proto::ShardReply& reply) mutable {
    if (reply.status() == proto::ShardReply::OK) return done(std::nullopt, reply);
    if (reply.status() != proto::ShardReply::NO_SUCH_QUEUE)
      return done(Error{Error::Kind::kAccessRefused, "the stream is in exclusive use"}, reply);
    clients.admin().FinishRemoval(stream, [done = std::move(done)]() mutable {
      done(Error{Error::Kind::kNotFound, "the stream has been deleted"}, {});
    });
  };
}

}  // namespace

const catalog::Queue* Streams::Find(std::string_view name) const {
  const catalog::Queue* queue = session_.clients().topology().FindQueue(session_.vhost(), name);
  return queue != nullptr && queue->is_stream() ? queue : nullptr;
}

Streams::Found Streams::FindIf(const Refusal& refusal, std::string_view name) const {
  if (refusal) return *refusal;
  if (const catalog::Queue* stream = Find(name)) return stream->ref;
  return catalog::NotFound({"stream", session_.vhost(), name});
}

Streams::Found Streams::FindToRead(std::string_view name) const {
  return FindIf(session_.rights().CheckRead(catalog::Resource::OfQueue(session_.vhost(), name)),
                name);
}

Streams::Found Streams::FindToWrite(std::string_view name) const {
  Found found = FindIf(
      session_.rights().CheckWrite(catalog::Resource::OfQueue(session_.vhost(), name)), name);
  if (std::holds_alternative<Error>(found) || !IsBridged()) return found;
  return PreconditionFailed(
      Text("vhost '", session_.vhost(),
           "' is being migrated: publish to its streams in RabbitMQ until that is finished"));
}

bool Streams::Exists(QueueRef stream) const {
  const cluster::Gateway& gateway = session_.clients().gateway();
  const catalog::Queue* queue = gateway.topology().FindQueue(gateway.Locate(stream));
  return queue != nullptr && !queue->hidden();
}

void Streams::AwaitAgreement(Task done) const {
  session_.clients().gateway().AwaitTopology(std::move(done));
}

std::vector<std::string> Streams::ServersOf(QueueRef stream, bool with_tls) const {
  return session_.clients().gateway().StreamServers(stream.shard, with_tls);
}

void Streams::Inspect(QueueRef stream, proto::ShardCommand::InspectQueue request,
                      Inspected done) const {
  proto::ShardCommand command;
  *command.mutable_inspect_queue() = std::move(request);
  session_.clients().gateway().Call(stream, std::move(command),
                                    OrGone(session_.clients(), stream, std::move(done)));
}

void Streams::SetBookmark(QueueRef stream, proto::Bookmark bookmark, Task done) const {
  proto::ShardCommand command;
  *command.mutable_set_bookmark()->mutable_bookmark() = std::move(bookmark);
  session_.clients().gateway().Call(
      stream, std::move(command),
      [done = std::move(done)](const proto::ShardReply& /*reply*/) mutable { done(); });
}

class StreamMember::Receiver final : public cluster::Consumer {
 public:
  explicit Receiver(Observer& observer) : observer_(observer) {}

  void OnTurn(bool is_active) override { observer_.OnTurn(is_active); }
  // A stream's shard deals nothing, and its end shows in Streams::Exists().
  void OnDelivery(const cluster::Delivery& /*delivery*/) override {}
  void OnCancelled() override {}
  void OnHungry() override {}
  void OnLoanUsed(uint32_t /*lent*/, uint32_t /*used*/) override {}

 private:
  Observer& observer_;
};

StreamMember::StreamMember(Session& session, QueueRef stream, Observer& observer)
    : session_(session),
      stream_(stream),
      receiver_(std::make_unique<Receiver>(observer)),
      id_(session.clients().gateway().AddConsumer(stream, receiver_.get())),
      of_session_(session.usage().consumers, 1),
      of_windows_(session.usage().windows, 1),
      of_vhost_(session.tally().consumers, 1),
      of_protocol_(session.tally().stream_consumers, 1) {}

StreamMember::~StreamMember() = default;

void StreamMember::Join(std::optional<proto::StreamGroup> group, Streams::Inspected done) {
  proto::ShardCommand command;
  command.mutable_consume()->set_consumer(id_.value());
  if (group) *command.mutable_consume()->mutable_group() = *std::move(group);
  session_.clients().gateway().Call(
      stream_, std::move(command),
      OrGone(session_.clients(), stream_, lifetime_.Guard(std::move(done))));
}

void StreamMember::StepDown() {
  proto::ShardCommand command;
  command.mutable_step_down()->set_consumer(id_.value());
  session_.clients().gateway().Call(stream_, std::move(command), nullptr);
}

void StreamMember::Leave(Task done) {
  lifetime_.Reset();
  cluster::Gateway& gateway = session_.clients().gateway();
  gateway.RemoveConsumer(id_);
  proto::ShardCommand command;
  command.mutable_cancel()->set_consumer(id_.value());
  gateway.Call(stream_, std::move(command),
               [done = std::move(done)](const proto::ShardReply& /*reply*/) mutable { done(); });
}

QueueRef StreamMember::stream() const { return session_.clients().gateway().Locate(stream_); }

void StreamMember::Describe(proto::ConsumerReport& report) const {
  report.set_shard(stream().shard.value());
  report.set_queue_id(stream().id.value());
  report.set_id(id_.value());
}

}  // namespace quorate::session
