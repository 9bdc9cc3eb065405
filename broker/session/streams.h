#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "broker/session/session.h"
#include "proto/shard.pb.h"

namespace quorate::session {

// What a session asks about streams, beside their messages. As with the session's own requests, a
// callback must be safe to call after the session has gone.
class Streams {
 public:
  using Found = std::variant<QueueRef, Error>;
  // The reply has the stream's bounds, and any bookmarks that were asked for.
  using Inspected = absl::AnyInvocable<void(const Refusal&, const proto::ShardReply&)>;

  explicit Streams(Session& session) : session_(session) {}

  // Null unless there is a stream of that name. It needs no right.
  const catalog::Queue* Find(std::string_view name) const;
  // The error is kAccessRefused or kNotFound.
  Found FindToRead(std::string_view name) const;
  // The same. A migration can also stand in the way, for as long as RabbitMQ gives the offsets.
  Found FindToWrite(std::string_view name) const;
  bool IsBridged() const { return session_.gate().IsDiverted(); }
  // Whether it has neither been deleted nor been rebuilt after a loss.
  bool Exists(QueueRef stream) const;
  // `done` runs once every serving node agrees with what Exists() says now.
  void AwaitAgreement(Task done) const;
  // See cluster::Gateway::StreamServers().
  std::vector<std::string> ServersOf(QueueRef stream, bool with_tls) const;

  // These see all that was confirmed before, through any node.
  void Inspect(QueueRef stream, proto::ShardCommand::InspectQueue request, Inspected done) const;
  // `done` runs once it is as safe as a confirmed message, or the stream has gone.
  void SetBookmark(QueueRef stream, proto::Bookmark bookmark, Task done) const;

 private:
  Found FindIf(const Refusal& refusal, std::string_view name) const;

  Session& session_;
};

// A reader that a stream's shard knows of, so that it is counted, and has its turns if it is in a
// group. Its cursor does the reading.
class StreamMember {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // Follows Join(). After the end of a turn, the next waits for StepDown().
    virtual void OnTurn(bool is_active) = 0;
  };

  StreamMember(Session& session, QueueRef stream, Observer& observer);
  // Tells the cluster nothing: see Leave().
  ~StreamMember();

  // `done` does not run after Leave().
  void Join(std::optional<proto::StreamGroup> group, Streams::Inspected done);
  void StepDown();
  // The observer hears nothing more. `done` runs once it is applied, even if this has gone.
  void Leave(Task done);

  QueueRef stream() const;
  void Describe(proto::ConsumerReport& report) const;

 private:
  class Receiver;

  Session& session_;
  const QueueRef stream_;
  const std::unique_ptr<Receiver> receiver_;
  const ConsumerId id_;
  Share of_session_;
  Share of_windows_;
  Share of_vhost_;
  Share of_protocol_;
  Lifetime lifetime_;
};

}  // namespace quorate::session
