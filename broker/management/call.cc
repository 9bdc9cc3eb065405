#include "broker/management/call.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/log.h"

namespace quorate::management {

HttpResponse Refused(const cluster::AdminResult& result) {
  CHECK(result.error.has_value());
  if (!result.outdated) return Refused(*result.error);
  return ErrorResponse(412, "outdated", DetailOf(result.error->text));
}

Call::Call(Broker& broker, HttpRequest request, Target target, Respond respond)
    : broker_(broker),
      request_(std::move(request)),
      target_(std::move(target)),
      respond_(std::move(respond)) {}

Call::~Call() {
  if (answered_) return;
  Answer(Unavailable("this node lost touch with the cluster; the request may have taken effect"));
}

void Call::ParseBody() {
  if (absl::StripAsciiWhitespace(request_.body).empty()) return;
  absl::StatusOr<amqp::Table> members = ParseJsonObject(request_.body);
  syntax_ = members.status();
  if (!members.ok()) return;
  members_ = *std::move(members);
  body_ = JsonObject(members_.view());
}

absl::Status Call::ParseListing() {
  absl::StatusOr<Listing> listing = Listing::Parse(target_);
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

void Call::Answer(HttpResponse response) {
  if (answered_.exchange(true)) return;
  if (stale_ && response.status == 404) {
    response =
        Unavailable("this node is out of touch with the cluster, and knows of no such thing");
  }
  if (stale_) response.headers.emplace_back("X-Quorate-Stale", "true");
  response.headers.insert(response.headers.end(), headers_.begin(), headers_.end());
  respond_(std::move(response));
}

void Call::GiveUpAfter(Duration limit) {
  broker_.gateway.loop().PostAfter(limit, [weak = weak_from_this(), limit] {
    if (const std::shared_ptr<Call> call = weak.lock(); call && call->may_give_up_) {
      call->Answer(Unavailable(Text("the cluster did not answer within ", limit.count() / 1000,
                                    " s; the request may still take effect")));
    }
  });
}

bool Call::CancelGivingUp() {
  may_give_up_ = false;
  return !answered_;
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

Outcome Call::Survey(const proto::SurveyQuestion& question,
                     absl::AnyInvocable<HttpResponse(const ClusterView&)> render) {
  ClusterView::Survey(
      broker_.node, question, broker_.background,
      [self = shared_from_this(), render = std::move(render)](const ClusterView& view) mutable {
        HttpResponse response = render(view);
        if (const std::vector<std::string> silent = view.SilentMembers(); !silent.empty()) {
          response.headers.emplace_back("X-Quorate-Missing-Nodes", absl::StrJoin(silent, ","));
        }
        self->Answer(std::move(response));
      });
  return kLater;
}

Outcome Call::Apply(proto::TopologyCommand command, Change change) {
  AddPrecondition(command);
  if (!body_.status().ok()) return BadRequest(body_.status());
  broker_.admin.Change(std::move(command), AnswerWhenDone(change));
  return kLater;
}

void Call::FinishPut(std::vector<proto::TopologyCommand> rest, const cluster::AdminResult& put) {
  if (put.error) return Answer(Refused(put));
  if (rest.empty()) return Answer(Done(put.created));
  proto::TopologyCommand next = std::move(rest.front());
  rest.erase(rest.begin());
  broker_.admin.Change(std::move(next), [self = shared_from_this(), rest = std::move(rest),
                                         put](const cluster::AdminResult& result) mutable {
    self->FinishPut(std::move(rest), result.error ? result : put);
  });
}

cluster::TopologyAdmin::Callback Call::AnswerWhenDone(Change change) {
  return [self = shared_from_this(), change](const cluster::AdminResult& result) {
    const bool not_found = result.error && result.error->code == amqp::ReplyCode::kNotFound;
    if (change == Change::kDelete && (not_found || (!result.error && !result.changed))) {
      self->Answer(NoSuchObject());
    } else if (result.error) {
      self->Answer(Refused(result));
    } else {
      self->Answer(Done(change == Change::kPut && result.created));
    }
  };
}

}  // namespace quorate::management
