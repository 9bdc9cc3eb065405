#include "broker/management/routes/call.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/management/routes/auditing.h"

namespace quorate::management {

Caller::Caller(const catalog::User& user) : name_(user.name), tags_(user.tags) {
  for (const auto& [vhost, permission] : user.permissions) vhosts_.insert(vhost);
}

Caller::Caller(std::shared_ptr<const auth::Grants> grants)
    : name_(grants->user()), tags_(grants->tags()), grants_(std::move(grants)) {}

bool Caller::Is(Role role) const {
  return std::ranges::any_of(tags_, [role](const std::string& tag) {
    if (tag == "policymaker") return role == Role::kManagement || role == Role::kPolicyMaker;
    if (tag == "monitoring") return role == Role::kManagement || role == Role::kMonitor;
    if (tag == "management") return role == Role::kManagement;
    return tag == catalog::kAdministratorTag;
  });
}

std::string_view Caller::DescribeLack(Role role) {
  switch (role) {
    case Role::kAnyone:
    case Role::kManagement:
      return "Not management user";
    case Role::kPolicyMaker:
      return "Not policymaker user";
    case Role::kMonitor:
      return "Not monitor user";
    case Role::kAdministrator:
      break;
  }
  return "Not administrator user";
}

HttpResponse Refused(const catalog::AdminResult& result) {
  CHECK(result.error.has_value());
  if (!result.outdated) return Refused(*result.error);
  return ErrorResponse(412, "outdated", result.error->text);
}

Call::Call(Broker& broker, HttpRequest request, Target target, Respond respond)
    : broker_(broker),
      request_(std::move(request)),
      target_(std::move(target)),
      reply_(std::make_shared<Reply>()) {
  reply_->respond = std::move(respond);
  reply_->clients = &broker.clients;
}

Call::~Call() {
  if (reply_->sent) return;
  Answer(Unavailable("this node lost touch with the cluster; the request may have taken effect"));
}

void Call::ParseBody() {
  if (absl::StripAsciiWhitespace(request_.body).empty()) return DropBody();
  absl::StatusOr<fields::Table> members = ParseJsonObject(request_.body);
  DropBody();
  syntax_ = members.status();
  if (!members.ok()) return;
  members_ = *std::move(members);
  body_ = JsonObject(members_.view());
}

void Call::DropBody() {
  // Assigning to a string would keep its buffer.
  std::ignore = std::exchange(request_.body, {});
  std::ignore = std::exchange(members_, {});
  body_ = JsonObject(fields::TableView());
  request_.upload.reset();
}

absl::Status Call::ParseListing(bool is_paged) {
  absl::StatusOr<Listing> listing =
      Listing::Parse(target_, broker_.shares.list_text(), is_paged || target_.Flag("paged"));
  if (!listing.ok()) return listing.status();
  listing_ = *std::move(listing);
  return absl::OkStatus();
}

const std::string* Call::Find(std::string_view segment) const {
  const auto found = std::ranges::find(path_, segment, &Path::value_type::first);
  return found == path_.end() ? nullptr : &found->second;
}

const std::string& Call::operator[](std::string_view segment) const {
  const std::string* value = Find(segment);
  CHECK(value != nullptr);
  return *value;
}

std::vector<const catalog::Vhost*> Call::Scope() const {
  std::vector<const catalog::Vhost*> vhosts;
  if (const std::string* name = Find("vhost")) {
    vhosts.push_back(topology().FindVhost(*name));
  } else {
    vhosts = topology().Vhosts();
  }
  std::erase_if(vhosts, [this](const catalog::Vhost* vhost) {
    return vhost == nullptr || !caller_.MaySee(vhost->name);
  });
  return vhosts;
}

proto::SurveyQuestion::Scope Call::SurveyScope() const {
  proto::SurveyQuestion::Scope scope;
  scope.set_all(Find("vhost") == nullptr && caller_.Is(Role::kMonitor));
  if (scope.all()) return scope;
  for (const catalog::Vhost* vhost : Scope()) scope.add_vhosts(vhost->name);
  return scope;
}

session::Session::FoundQueue Call::FindQueueToRead() const {
  const session::Session session = OpenSession();
  const std::string& name = (*this)["name"];
  session::Session::FoundQueue found = session.FindQueue(name);
  if (std::holds_alternative<Error>(found)) return found;
  const Refusal refusal = session.rights().CheckRead(catalog::Resource::OfQueue(vhost(), name));
  if (refusal) return *refusal;
  if (!std::get<const catalog::Queue*>(found)->is_stream()) return found;
  return PreconditionFailed(
      Text(catalog::Resource::OfQueue(vhost(), name).ToText(),
           " is a stream: read it by offset, at /api/stream/{vhost}/{name}/messages"));
}

void Call::AddPrecondition(proto::TopologyCommand& command) {
  const std::optional<std::string_view> given = target_.Parameter(kRevisionParameter);
  if (!given) return;
  uint64_t revision = 0;
  if (*given != "none" && !absl::SimpleAtoi(ToAbsl(*given), &revision)) {
    body_.Refuse(kRevisionParameter, Text("must be 'none' or this object's ", kRevisionHeader));
  }
  command.mutable_precondition()->set_revision(revision);
}

void Call::ShowRevision(const proto::TopologyCommand& deletion) {
  AddHeader(kRevisionHeader, Text(topology().RevisionOf(deletion)));
}

void Call::Reply::Send(HttpResponse response) {
  if (sent.exchange(true)) return;
  if (act) NoteOutcome(*clients, *act, response, is_unchanged, messages);
  if (stale && response.status == 404) {
    response =
        Unavailable("this node is out of touch with the cluster, and knows of no such thing");
  }
  if (stale) response.headers.emplace_back("X-Quorate-Stale", "true");
  response.headers.insert(response.headers.end(), headers.begin(), headers.end());
  if (room != nullptr) room->ShrinkTo(kept_room + response.body.size());
  response.room = std::move(room);
  std::exchange(respond, nullptr)(std::move(response));
}

void Call::GiveUpAfter(Duration limit) {
  broker_.gateway.loop().PostAfter(limit, [reply = reply_, limit, timer = ++reply_->timers] {
    if (reply->timers == timer) {
      reply->Send(Unavailable(Text("the cluster did not answer within ", limit.count() / 1000,
                                   " s; the request may still take effect")));
    }
  });
}

bool Call::CancelGivingUp() {
  ++reply_->timers;
  return !reply_->sent;
}

HttpResponse Call::WaitedTooLong(const Turnstile& line) const {
  std::string cause = Text("the ", line.capacity() >> 20,
                           " MiB that this node has for large HTTP requests and their answers");
  if (&line == &broker_.copies) cause = "its turn: one import, export or preview runs at a time";
  if (&line == &broker_.views) {
    cause = Text("its turn: ", line.capacity(), " lists or other views are made at a time");
  }
  return Unavailable(Text("the request has waited ", kLongestWait.count(), " s for ", cause,
                          "; nothing was changed"));
}

void Call::Wait(Turnstile& line, size_t weight, Turnstile::Entrant then) {
  CancelGivingUp();
  if (!waits_until_) waits_until_ = broker_.gateway.loop().Now() + kLongestWait;
  line.Enter(
      {caller_.name(), weight, waits_until_},
      [self = shared_from_this(), &line, then = std::move(then)](Turnstile::Turn turn) mutable {
        if (turn == nullptr) return self->Answer(self->WaitedTooLong(line));
        if (self->is_abandoned()) return self->Answer(HungUp());
        then(std::move(turn));
      });
}

void Call::Run() {
  if (Outcome outcome = run_(*this)) Answer(*std::move(outcome));
}

Outcome Call::RetryInTurn(Turnstile& line) {
  is_viewing_ = &line == &broker_.views;
  Wait(line, 1, [this](Turnstile::Turn turn) {
    turn_ = std::move(turn);
    Run();
  });
  return kLater;
}

bool Call::HasRoom(size_t bytes) const {
  return bytes <= broker_.shares.without_room() ||
         (room_ != nullptr && room_->weight() >= std::min(bytes, broker_.room.capacity()));
}

void Call::AwaitRoom(size_t bytes, Task then) {
  // Two that each held some and waited for more could wait for each other.
  room_ = reply_->room = nullptr;
  // The small views must not wait for the large ones.
  if (is_viewing_) turn_->ShrinkTo(0);
  Wait(broker_.room, bytes, [this, then = std::move(then)](Turnstile::Turn room) mutable {
    room_ = reply_->room = std::move(room);
    then();
  });
}

Outcome Call::RetryWithRoom(size_t bytes) {
  AwaitRoom(bytes, [this] { Run(); });
  return kLater;
}

void Call::KeepOnlyRoom(size_t bytes) {
  if (room_ != nullptr) room_->ShrinkTo(bytes);
  reply_->kept_room = bytes;
}

Outcome Call::List(std::vector<Row> rows) {
  broker_.background.Post(
      [self = shared_from_this(), rows = std::move(rows)] { self->Answer(self->Render(rows)); });
  return kLater;
}

HttpResponse Call::Render(const std::vector<Row>& rows) const {
  return listing_.Render(
      rows.size(), [&](size_t row) -> std::string_view { return rows[row].name; },
      [&](JsonWriter& out, size_t row) { rows[row].write_members(out); });
}

HttpResponse Call::WithSilentMembers(HttpResponse response, const ClusterView& view) {
  if (const std::vector<std::string> silent = view.SilentMembers(); !silent.empty()) {
    response.headers.emplace_back("X-Quorate-Missing-Nodes", absl::StrJoin(silent, ","));
  }
  return response;
}

Outcome Call::Survey(const proto::SurveyQuestion& question,
                     absl::AnyInvocable<HttpResponse(const ClusterView&)> render) {
  ClusterView::Survey(
      broker_.node, question, broker_.background,
      [self = shared_from_this(), render = std::move(render)](const ClusterView& view) mutable {
        self->Answer(WithSilentMembers(render(view), view));
      });
  return kLater;
}

void Call::Send(proto::TopologyCommand command, cluster::TopologyAdmin::Callback done) {
  command.set_actor(caller_.name());
  // The local socket is the way back in.
  if (request_.from_local_socket && command.has_precondition())
    command.mutable_precondition()->clear_keeps_administrator();
  broker_.admin.Change(std::move(command), std::move(done));
}

Outcome Call::Apply(proto::TopologyCommand command, Change change) {
  AddPrecondition(command);
  if (!body_.status().ok()) return BadRequest(body_.status());
  Send(std::move(command), AnswerWhenDone(change));
  return kLater;
}

void Call::FinishPut(std::vector<proto::TopologyCommand> rest, const catalog::AdminResult& put) {
  if (put.error) return Answer(Refused(put));
  if (rest.empty() && !put.changed) NoteUnchanged();
  if (rest.empty()) return Answer(Done(put.created));
  proto::TopologyCommand next = std::move(rest.front());
  rest.erase(rest.begin());
  Send(std::move(next), [self = shared_from_this(), rest = std::move(rest),
                         outcome = put](const catalog::AdminResult& result) mutable {
    outcome.changed = outcome.changed || result.changed;
    self->FinishPut(std::move(rest), result.error ? result : outcome);
  });
}

cluster::TopologyAdmin::Callback Call::AnswerWhenDone(Change change) {
  return [self = shared_from_this(), change](const catalog::AdminResult& result) {
    const bool not_found = result.error && result.error->kind == Error::Kind::kNotFound;
    if (change == Change::kDelete && (not_found || (!result.error && !result.changed))) {
      self->Answer(NoSuchObject());
    } else if (result.error) {
      self->Answer(Refused(result));
    } else {
      if (!result.changed && result.messages == 0) self->NoteUnchanged();
      if (result.messages > 0 && self->request_.method == "DELETE")
        self->NoteMessages(result.messages);
      self->Answer(Done(change == Change::kPut && result.created));
    }
  };
}

}  // namespace quorate::management
