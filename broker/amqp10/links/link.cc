#include "broker/amqp10/links/link.h"

#include <utility>

#include "base/client_log.h"

namespace quorate::amqp10 {

Link::Link(LinkHost& owner, std::string_view attach)
    : owner_(owner),
      work_(owner.host().session(), owner.host().TakeLinkNumber(), *this),
      bytes_(session().usage().protocol_objects, attach.size()),
      encoded_request_(attach),
      request_(Parse<Attach>(Value::Of(encoded_request_)).value_or(Attach())),
      counted_(session().tally().amqp10_links, 1) {
  work_.CountIn(session().tally().amqp10_messages);
}

Link::~Link() { host().ReturnLinkNumber(work_.number()); }

void Link::Start() {
  if (!work_.Permits(session().CheckRoomToGrow())) return;
  if (request_.target.Is(Coordinator::kType))
    return Fail({Fault::kNotImplemented, "transactions are not supported over AMQP 1.0"});
  if (request_.unsettled.count > 0 || request_.incomplete_unsettled)
    return Fail({Fault::kNotImplemented, "a link cannot be recovered"});
  if (settle_mode() > kMixed)
    return Fail({Fault::kInvalidField, "snd-settle-mode is out of range"});
  if (request_.rcv_settle_mode == kSettlesSecond && settle_mode() != kSettled)
    return Fail({Fault::kNotImplemented, "rcv-settle-mode second is not supported"});
  Open();
}

void Link::OnTransfer(const Transfer& /*transfer*/, std::string_view /*payload*/) {
  Fail({Fault::kIllegalState, "a transfer has come from the link's receiver"});
}

void Link::OnDetach(const Detach& detach) {
  client_closes_ = detach.closed;
  OnWoken();
}

void Link::End(bool gives_up) {
  session_ends_ = true;
  gives_up_ = gives_up_ || gives_up;
  OnWoken();
}

Attach Link::UsualAnswer() const {
  Attach answer{.name = request_.name,
                .handle = request_.handle,
                .role = request_.role == Role::kSender ? Role::kReceiver : Role::kSender,
                .snd_settle_mode = request_.snd_settle_mode,
                .rcv_settle_mode = request_.rcv_settle_mode,
                .source = request_.source,
                .target = request_.target};
  if (answer.role == Role::kSender) answer.initial_delivery_count = 0;
  return answer;
}

void Link::Answer(const Attach& answer) {
  if (fault_ || gives_up_) return;
  host().Send(owner_.channel(), answer);
  was_answered_ = true;
  state_ = State::kAttached;
  OnWoken();
}

void Link::Fail(Fault fault) {
  if (fault_ || state_ > State::kAttached) return;
  LogOfClient(LogLevel::kInfo, "connection ", host().info().name(), ": detaching link '",
              fields::FitShortString(request_.name), "': ", fault.description);
  fault_ = std::move(fault);
  OnWoken();
}

void Link::OnFailed(const Error& error, bool /*prompted*/) {
  error.kind == Error::Kind::kAccessRefused ? owner_.Fail(Fault::Of(error))
                                            : Fail(Fault::Of(error));
}

void Link::Advance() {
  work_.Advance();
  if (attached()) Step();
  if (work_.waiting() || is_busy()) return;
  const bool is_asked_to_end = client_closes_ || session_ends_;
  if (state_ <= State::kAttached && (fault_ || gives_up_ || (is_asked_to_end && is_idle())))
    BeginReleasing();
  if (work_.waiting() || state_ < State::kReleasing) return;
  if (std::exchange(state_, State::kDetached) == State::kReleasing &&
      (!session_ends_ || client_closes_))
    SendDetach();
  if (is_asked_to_end) owner_.OnLinkFinished(request_.handle);
}

void Link::BeginReleasing() {
  state_ = State::kReleasing;
  // Deliveries that are sent settled and fit the socket are not to be requeued.
  if (settle_mode() == kSettled) host().WriteOutput();
  Release(/*was_detached=*/client_closes_ || fault_);
  work_.Release();
  owner_.outbox().Forget(request_.handle);
  // The connection's end takes them all.
  if (!own_queue_.empty() && host().open()) session().DeleteQueue(own_queue_, {}, work_.Await());
}

void Link::SendDetach() {
  if (!was_answered_) {
    Attach refusal = UsualAnswer();
    (refusal.role == Role::kSender ? refusal.source : refusal.target) = {};
    host().Send(owner_.channel(), refusal);
  }
  const std::string error = host().ErrorOf(fault_);
  host().Send(owner_.channel(),
              Detach{request_.handle, client_closes_.value_or(true), Value::Of(error)});
}

void Link::DeclareOwnQueue(Task then) {
  session().DeclareQueue(
      {.name = "amq.dyn-" + host().clients().RandomName(),
       .exclusive = true,
       .is_brokers_own = true},
      work_.Await([this, then = std::move(then)](const catalog::AdminResult& result) mutable {
        own_queue_ = result.queue;
        if (work_.Permits(result.error) && !gives_up_) then();
      }));
}

// It is durable whatever the terminus says: clients say nothing there, and count on `accepted`.
void Link::EnsureQueue(const std::string& name, Task then) {
  if (!work_.Permits(
          session().rights().CheckConfigure(catalog::Resource::OfQueue(session().vhost(), name))))
    return;
  const auto exists = [this, name] {
    return host().clients().topology().FindQueue(session().vhost(), name) != nullptr;
  };
  if (exists()) return then();
  session().DeclareQueue({.name = name, .durable = true},
                         work_.Await([this, exists, then = std::move(then)](
                                         const catalog::AdminResult& result) mutable {
                           // Another client may have declared it meanwhile, with other arguments.
                           if ((exists() || work_.Permits(result.error)) && !gives_up_) then();
                         }));
}

std::string Link::DynamicNodeProperties() {
  std::string encoded;
  Writer out(encoded);
  out.Compound(Code::kMap32, [&] {
    out.Symbol("lifetime-policy");
    Append(DeleteOnClose(), encoded);
    return 2;
  });
  return encoded;
}

void Link::Describe(proto::SessionReport::Link& report) const {
  report.set_name(std::string(request_.name));
  report.set_handle(request_.handle);
  report.set_is_incoming(request_.role == Role::kSender);
  report.set_settle_mode(settle_mode());
}

}  // namespace quorate::amqp10
