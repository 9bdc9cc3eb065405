#include "broker/amqp10/session.h"

#include <algorithm>
#include <utility>

#include "base/client_log.h"
#include "broker/amqp10/links/consuming_link.h"
#include "broker/amqp10/links/management_links.h"
#include "broker/amqp10/links/publishing_link.h"
#include "broker/message/annotations.h"

namespace quorate::amqp10 {

namespace {

using session::Outcome;

// Nothing if the state is no outcome.
std::optional<Outcome> OutcomeOf(const Value& state, std::string& annotations) {
  if (state.Is(Accepted::kType)) return Outcome::kAcknowledged;
  if (state.Is(Rejected::kType)) return Outcome::kRejected;
  if (state.Is(Released::kType)) return Outcome::kReturned;
  const std::optional<Modified> modified = Parse<Modified>(state);
  if (!modified) return std::nullopt;
  annotations = message::ReadAnnotations(modified->message_annotations);
  if (modified->undeliverable_here) return Outcome::kRejected;
  return modified->delivery_failed ? Outcome::kFailed : Outcome::kReturned;
}

}  // namespace

Session::Session(Host& host, uint16_t channel, const Begin& begin)
    : host_(host),
      channel_(channel),
      handle_max_(std::min(begin.handle_max.value_or(UINT32_MAX), kMostLinksOfSession - 1)),
      counted_(host.session().tally().amqp10_sessions, 1),
      bytes_(host.session().usage().protocol_objects, sizeof(Session)),
      parked_bytes_(host.parked_bytes()),
      outbox_(host, channel, begin) {
  host.session().tally().has_had_amqp10 = true;
  host.Send(channel, Begin{channel, outbox_.next_outgoing_id(), outbox_.incoming_window(),
                           kOutgoingWindow, handle_max_});
  if (const Refusal refusal = host.session().CheckRoomToGrow()) Fail(Fault::Of(*refusal));
}

Session::~Session() = default;

bool Session::Handle(const Frame& frame) {
  const Value& body = frame.performative;
  if (client_has_ended_) {
    host_.Fail(
        {Fault::kIllegalState, Text("a frame has come on channel ", channel_, " after its end")});
  } else if (!is_open() && !body.Is(End::kType)) {
    // The client has yet to hear of the end.
  } else if (const auto transfer = Parse<Transfer>(body)) {
    outbox_.OnTransfer(frame.payload.size());
    if (Link* link = FindLink(transfer->handle)) link->OnTransfer(*transfer, frame.payload);
  } else if (!body.IsSound()) {
    host_.Fail({Fault::kDecodeError, Text("a frame is malformed, or nested more than ",
                                          message::amqp10::kDeepestNesting, " deep")});
  } else if (const auto disposition = Parse<Disposition>(body)) {
    OnDisposition(*disposition);
  } else if (const auto flow = Parse<Flow>(body)) {
    OnFlow(*flow);
  } else if (const auto attach = Parse<Attach>(body)) {
    return OnAttach(*attach, body.encoded);
  } else if (const auto detach = Parse<Detach>(body)) {
    if (Link* link = FindLink(detach->handle)) link->OnDetach(*detach);
  } else if (body.Is(End::kType)) {
    client_has_ended_ = true;
    EndLinks(/*gives_up=*/false);
  } else {
    host_.Fail(
        {Fault::kDecodeError, "a frame has an unknown performative, or a field of the wrong type"});
  }
  return true;
}

Link* Session::FindLink(uint32_t handle) {
  const auto found = links_.find(handle);
  if (found != links_.end() && !found->second->was_detached_by_client()) return found->second.get();
  Fail({Fault::kUnattachedHandle, Text("no link is attached with the handle ", handle)});
  return nullptr;
}

bool Session::OnAttach(const Attach& attach, std::string_view encoded) {
  if (const auto found = links_.find(attach.handle); found != links_.end()) {
    if (found->second->was_detached_by_client()) return false;
    Fail({Fault::kHandleInUse, Text("a link is attached with the handle ", attach.handle)});
  } else if (attach.handle > handle_max_) {
    host_.Fail({Fault::kFramingError,
                Text("the handle ", attach.handle, " is above the handle-max of ", handle_max_)});
  } else if (host_.link_count() >= kMostLinksOfConnection) {
    Fail({Fault::kLimitExceeded,
          Text("a connection can have ", kMostLinksOfConnection, " links at most")});
  } else {
    const Value& node = attach.role == Role::kSender ? attach.target : attach.source;
    const bool is_for_management = node.Items<1>()[0].AsText() == kManagementAddress;
    LinkHost& owner = *this;
    std::unique_ptr<Link>& link = links_[attach.handle];
    if (attach.role == Role::kSender && is_for_management) {
      link = std::make_unique<ManagementRequests>(owner, encoded);
    } else if (attach.role == Role::kSender) {
      link = std::make_unique<PublishingLink>(owner, encoded);
    } else if (is_for_management) {
      auto responses = std::make_unique<ManagementResponses>(owner, encoded);
      responses_[attach.handle] = responses.get();
      link = std::move(responses);
    } else {
      link = std::make_unique<ConsumingLink>(owner, encoded);
    }
    link->Start();
    // The memory budget hears of it only at the end of the turn.
    host_.slice().CountRouting(encoded.size());
  }
  return true;
}

void Session::OnFlow(const Flow& flow) {
  outbox_.OnFlow(flow);
  if (!flow.handle) {
    if (flow.echo) outbox_.SendFlow();
  } else if (Link* link = FindLink(*flow.handle)) {
    link->OnFlow(flow);
  }
}

void Session::OnDisposition(const Disposition& disposition) {
  // A sender has nothing to tell that would change what becomes of its message.
  if (disposition.role == Role::kSender) return;
  std::string annotations;
  const std::optional<Outcome> outcome = OutcomeOf(disposition.state, annotations);
  if (!outcome && !disposition.settled) return;
  // Each source says that this is its default outcome.
  outbox_.unsettled().Settle(disposition.first, disposition.last.value_or(disposition.first),
                             outcome.value_or(Outcome::kFailed), annotations);
  if (disposition.settled) return;
  // Annotations could outgrow the client's frames.
  const Value state =
      annotations.empty() && !disposition.state.Is(Rejected::kType) ? disposition.state : Value();
  host_.Send(channel_, Disposition{Role::kSender, disposition.first, disposition.last,
                                   /*settled=*/true, state});
}

void Session::CountParked(size_t added, size_t removed) {
  parked_bytes_.Set(parked_bytes_.amount() + added - removed);
  if (is_open() && (parked_bytes_.amount() == 0 || parked_bytes_.amount() > kFewParkedBytes))
    outbox_.HoldWindow(parked_bytes_.amount() > 0);
  if (is_open() && parked_bytes_.amount() > kManyParkedBytes) outbox_.ShutWindow();
}

ManagementResponses* Session::FindResponses(std::string_view name) {
  for (const auto& [handle, link] : responses_) {
    if (link->attached() && link->request().name == name) return link;
  }
  return nullptr;
}

void Session::Fail(Fault fault) {
  if (fault_ || has_given_up_) return;
  LogOfClient(LogLevel::kInfo, "connection ", host_.info().name(), ": ending session ", channel_,
              ": ", fault.description);
  fault_ = std::move(fault);
  EndLinks(/*gives_up=*/true);
}

void Session::GiveUp() {
  has_given_up_ = true;
  EndLinks(/*gives_up=*/true);
}

void Session::EndLinks(bool gives_up) {
  for (const auto& [handle, link] : links_) link->End(gives_up);
  host_.Wake(*this);
}

void Session::OnLinkFinished(uint32_t handle) {
  finished_.push_back(handle);
  host_.Wake(*this);
}

void Session::Advance() {
  for (const uint32_t handle : std::exchange(finished_, {})) {
    responses_.erase(handle);
    links_.erase(handle);
  }
  if (is_open() || !links_.empty()) return;
  if (!std::exchange(has_sent_end_, true) && (fault_ || client_has_ended_)) {
    const std::string error = host_.ErrorOf(fault_);
    host_.Send(channel_, End{Value::Of(error)});
  }
  if (client_has_ended_ || has_given_up_) host_.OnSessionFinished(channel_);
}

void Session::Tick() {
  outbox_.Shrink();
  for (const auto& [handle, link] : links_) link->Tick();
}

void Session::Describe(proto::SessionReport& report) const {
  report.set_channel(channel_);
  report.set_handle_max(handle_max_);
  outbox_.Describe(report);
  for (const auto& [handle, link] : links_) {
    if (link->attached()) link->Describe(*report.add_links());
  }
}

}  // namespace quorate::amqp10
