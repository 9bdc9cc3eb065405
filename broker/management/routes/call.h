#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "broker/amqp091/options.h"
#include "broker/catalog/access/user.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/backup/backups.h"
#include "broker/cluster/client/topology_admin.h"
#include "broker/management/http/http.h"
#include "broker/management/http/listing.h"
#include "broker/management/http/memory_shares.h"
#include "broker/management/http/responses.h"
#include "broker/management/http/target.h"
#include "broker/management/http/turnstile.h"
#include "broker/management/json/json_input.h"
#include "broker/management/monitoring/cluster_view.h"
#include "broker/management/monitoring/identity.h"
#include "broker/session/session.h"

namespace quorate::auth {
class Gatekeeper;
}  // namespace quorate::auth

namespace quorate::management {

// What a route asks of a user's tags. An administrator has every role; each of the others includes
// only kManagement. A route for kAnyone needs no login.
enum class Role { kAnyone, kManagement, kPolicyMaker, kMonitor, kAdministrator };

// The user behind a request, as of the moment that it was admitted.
class Caller {
 public:
  Caller() = default;
  explicit Caller(const catalog::User& user);
  explicit Caller(std::shared_ptr<const auth::Grants> grants);

  const std::string& name() const { return name_; }
  const std::vector<std::string>& tags() const { return tags_; }
  // Null for a user of the catalog.
  const std::shared_ptr<const auth::Grants>& grants() const { return grants_; }

  bool Is(Role role) const;
  // Why not, in RabbitMQ's words.
  static std::string_view DescribeLack(Role role);

  bool MayEnter(std::string_view vhost) const {
    return Is(Role::kAdministrator) || vhosts_.contains(vhost) ||
           (grants_ != nullptr && grants_->MayEnter(vhost));
  }
  bool MaySee(std::string_view vhost) const { return Is(Role::kMonitor) || MayEnter(vhost); }

 private:
  std::string name_;
  std::vector<std::string> tags_;
  std::set<std::string, std::less<>> vhosts_;
  std::shared_ptr<const auth::Grants> grants_;
};

// What routes work with. They run on the gateway's loop, which also carries messages, and so leave
// long work to `background`.
struct Broker {
  // Thread-safe.
  bool ready() const { return accepting && node.ready() && !all_clients.is_drained(); }
  // Whether the topology is current, and has what the node was to put there at its start.
  bool serving() const { return accepting && gateway.serving(); }

  const Identity& identity;
  const amqp091::Options& amqp;
  const std::atomic<bool>& accepting;
  cluster::Node& node;
  cluster::Gateway& gateway;
  session::LoopClients& clients;
  session::Clients& all_clients;
  const ResourceSource resources;
  auth::Gatekeeper& gatekeeper;
  Loop& background;
  const MemoryShares shares;
  // What the topology may take.
  const size_t definition_bytes;
  cluster::Backups& backups;
  cluster::TopologyAdmin admin{gateway};
  // Several, because one may be waiting for a node that is silent.
  Turnstile views{gateway.loop(), 4};
  Turnstile copies{gateway.loop(), 1};
  // By bytes.
  Turnstile room{gateway.loop(), shares.room(), &clients.memory().is_tight};
};

// The response to a request, or kLater if something else now holds the call and will answer it.
using Outcome = std::optional<HttpResponse>;
inline constexpr std::nullopt_t kLater = std::nullopt;

// For a result that has an error.
HttpResponse Refused(const catalog::AdminResult& result);

// One object of a list. It owns what it shows.
struct Row {
  // What the filter sees.
  std::string name;
  absl::AnyInvocable<void(JsonWriter&) const> write_members;
};

// What an object was like when it was read, and the condition of a change that it still is.
inline constexpr char kRevisionHeader[] = "X-Quorate-Revision";
inline constexpr std::string_view kRevisionParameter = "if-revision";

// A request on its way to its answer. It is used by one thread at a time, except for Answer().
class Call : public std::enable_shared_from_this<Call> {
 public:
  // The names of a route's variable segments, with their values.
  using Path = std::vector<std::pair<std::string_view, std::string>>;
  // How the result of a change becomes a status.
  enum class Change { kPut, kDelete, kOther };

  Call(Broker& broker, HttpRequest request, Target target, Respond respond);
  // Answers 503 if nothing has: the gateway drops its callbacks when its sender ends.
  ~Call();

  // --- Set in turn, before the route runs.

  void set_path(Path path) { path_ = std::move(path); }
  void set_caller(Caller caller) { caller_ = std::move(caller); }
  // Has the answer noted in the journal, as the outcome of that.
  void set_act(proto::Act act) { reply_->act = std::move(act); }
  // Null if the request is not noted.
  proto::Act* act() { return reply_->act ? &*reply_->act : nullptr; }
  // Of one who signs in with the directory's password.
  void set_password(std::string password) { password_ = std::move(password); }
  const std::string& password() const { return password_; }
  // What checks the lease and the caller, and runs the route's handler.
  void set_run(std::function<Outcome(Call&)> run) { run_ = std::move(run); }
  // The faults are left in body(). It frees the text.
  void ParseBody();
  absl::Status ParseListing(bool is_paged);
  // The node's copy of the catalog may be behind, so that nothing can be said not to exist.
  void MarkStale() { reply_->stale = true; }

  // Does that, as is done again after each wait, and answers if it has an answer.
  void Run();

  // --- The request.

  Broker& broker() const { return broker_; }
  const catalog::Topology& topology() const { return broker_.gateway.topology(); }
  const HttpRequest& request() const { return request_; }
  const Target& target() const { return target_; }
  const Listing& listing() const { return listing_; }
  const Caller& caller() const { return caller_; }
  JsonObject& body() { return body_; }
  const absl::Status& syntax() const { return syntax_; }

  const Path& path() const { return path_; }
  // Null if the route has no such segment.
  const std::string* Find(std::string_view segment) const;
  const std::string& operator[](std::string_view segment) const;
  const std::string& vhost() const { return (*this)["vhost"]; }
  // The virtual host in the path, or else all that the caller may see.
  std::vector<const catalog::Vhost*> Scope() const;
  // The same, for a survey.
  proto::SurveyQuestion::Scope SurveyScope() const;
  session::Principal principal() const {
    return caller_.grants() != nullptr ? session::Principal(topology(), caller_.grants())
                                       : session::Principal(topology(), caller_.name());
  }
  // The caller at work in the virtual host in the path.
  session::Session OpenSession() const { return {broker_.clients, principal(), vhost()}; }
  // The queue in the path, if the caller may read it and it is no stream.
  session::Session::FoundQueue FindQueueToRead() const;

  // Makes the command depend on the revision that the query names, if any. A fault goes to body().
  void AddPrecondition(proto::TopologyCommand& command);

  // Whether the client has hung up. It may still read, if it has only stopped sending.
  bool is_abandoned() const { return request_.abandoned != nullptr && *request_.abandoned; }
  // Frees the body, as text and as members.
  void DropBody();

  // --- Waiting. Each wait is on the loop, and ends in 503 if it takes too long.

  bool has_turn() const { return turn_ != nullptr; }
  // Runs the handler again, with a turn that lasts as long as the call.
  Outcome RetryInTurn(Turnstile& line);
  void EndTurn() { turn_.reset(); }

  bool has_room() const { return room_ != nullptr; }
  // Whether it may use that much memory.
  bool HasRoom(size_t bytes) const;
  // Gives up the room that it has, and goes on when it has that much. As much as the answer needs
  // lasts until the socket has taken it.
  void AwaitRoom(size_t bytes, Task then);
  // The same, and runs the handler again.
  Outcome RetryWithRoom(size_t bytes);
  // Gives back all but this much, which lasts as long as the call even if it is answered.
  void KeepOnlyRoom(size_t bytes);

  // --- Answers.

  // Gives the revision of what `deletion` would delete.
  void ShowRevision(const proto::TopologyCommand& deletion);
  // For whatever the answer turns out to be.
  void AddHeader(std::string name, std::string value) {
    reply_->headers.emplace_back(std::move(name), std::move(value));
  }
  // Only the first counts.
  void Answer(HttpResponse response) { reply_->Send(std::move(response)); }
  bool is_answered() const { return reply_->sent; }
  // Answers 503 unless something else has answered by then.
  void GiveUpAfter(Duration limit);
  // Calls that off, or returns false if it is too late.
  bool CancelGivingUp();

  Outcome Show(absl::FunctionRef<void(JsonWriter&)> write_members) const {
    return listing_.RenderOne(write_members);
  }
  Outcome List(std::vector<Row> rows);
  HttpResponse Render(const std::vector<Row>& rows) const;
  // `render` runs in the background, where it must not touch the topology.
  Outcome Survey(const proto::SurveyQuestion& question,
                 absl::AnyInvocable<HttpResponse(const ClusterView&)> render);
  static HttpResponse WithSilentMembers(HttpResponse response, const ClusterView& view);
  // As the caller.
  void Send(proto::TopologyCommand command, cluster::TopologyAdmin::Callback done);
  // For the journal, if the request has succeeded and found all as it asks.
  void NoteUnchanged() { reply_->is_unchanged = true; }
  // For the same, how many it has dealt with.
  void NoteMessages(uint64_t count) { reply_->messages = count; }
  // With its precondition. Refuses it if body() has a fault.
  Outcome Apply(proto::TopologyCommand command, Change change);
  cluster::TopologyAdmin::Callback AnswerWhenDone(Change change);
  // For a PUT that sets more than its object: applies those commands in turn, and then answers.
  void FinishPut(std::vector<proto::TopologyCommand> rest, const catalog::AdminResult& put);

 private:
  // What the timer of GiveUpAfter() shares with the call, which may end first and on any thread.
  struct Reply {
    void Send(HttpResponse response);

    Respond respond;
    std::atomic<bool> sent = false;
    HttpHeaders headers;
    bool stale = false;
    session::LoopClients* clients = nullptr;
    std::optional<proto::Act> act;
    bool is_unchanged = false;
    std::atomic<uint64_t> messages = 0;
    // Only the latest timer counts.
    uint64_t timers = 0;
    Turnstile::Turn room;
    size_t kept_room = 0;
  };

  void Wait(Turnstile& line, size_t weight, Turnstile::Entrant then);
  HttpResponse WaitedTooLong(const Turnstile& line) const;

  Broker& broker_;
  HttpRequest request_;
  const Target target_;
  const std::shared_ptr<Reply> reply_;

  std::function<Outcome(Call&)> run_;
  std::optional<Instant> waits_until_;
  Turnstile::Turn turn_;
  bool is_viewing_ = false;
  Turnstile::Turn room_;
  Path path_;
  Caller caller_;
  std::string password_;
  Listing listing_;
  absl::Status syntax_;
  fields::Table members_;
  JsonObject body_{fields::TableView()};
};

}  // namespace quorate::management
