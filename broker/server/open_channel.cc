#include "broker/server/open_channel.h"

#include <type_traits>
#include <utility>

#include "base/log.h"
#include "broker/amqp/method_codec.h"
#include "broker/catalog/refusal.h"
#include "broker/server/header_fitting.h"
#include "broker/server/topology_methods.h"

namespace quorate::server {
namespace {

using amqp::FrameType;
using amqp::ReplyCode;
using catalog::PreconditionFailed;
using Settlement = proto::ShardCommand::Settle;

std::string_view KindOf(FrameType type) {
  if (type == FrameType::kMethod) return "a method";
  return type == FrameType::kHeader ? "a content header" : "a content body";
}

// Fails the channel if it returns nothing.
template <typename Method>
std::optional<Method> Parse(ChannelContext& context, std::string_view payload) {
  // As in RabbitMQ, a message's routing key may be any bytes.
  constexpr bool kTakesAnyBytes =
      std::is_same_v<Method, amqp::BasicPublish> || std::is_same_v<Method, amqp::ChannelClose>;
  std::optional<Method> method = amqp::ParseMethod<Method>(payload);
  if (!method) {
    context.Fail(MalformedMethod(Method::kId));
  } else if (!kTakesAnyBytes && !amqp::HasUtf8Names(*method)) {
    context.Fail({ReplyCode::kFrameError,
                  Text("a name or key in ", DescribeMethod(Method::kId), " is not UTF-8")});
    method.reset();
  }
  return method;
}

}  // namespace

OpenChannel::OpenChannel(ChannelHost& host, uint16_t number)
    : context_(host, number),
      seat_(host.services().census, Census::Seat::Kind::kChannel, host.client().user,
            host.client().vhost),
      counted_(context_.vhost_tally().channels, 1) {
  ++context_.vhost_tally().channels_opened;
}

void OpenChannel::Admit() {
  const catalog::User* user = context_.gateway().topology().FindUser(context_.client().user);
  if (user == nullptr || !user->limits.max_channels) return context_.Send(amqp::ChannelOpenOk{});
  context_.set_method(amqp::ChannelOpen::kId);
  const auto judge = [this, limit = *user->limits.max_channels](const proto::CensusAnswer& counts) {
    if (counts.user_channels() <= limit) return context_.Send(amqp::ChannelOpenOk{});
    context_.Fail({ReplyCode::kNotAllowed,
                   Text("number of channels opened for user '", context_.client().user,
                        "' has reached the maximum allowed user limit of (", limit, ")")});
  };
  seat_.CountCluster(context_.gateway().loop(), context_.Await(judge));
}

void OpenChannel::Describe(proto::ChannelReport& report) const {
  context_.tally().Describe(*report.mutable_messages());
  publishing_.Describe(report);
  consuming_.Describe(report);
  if (transaction_) transaction_->Describe(report);
}

void OpenChannel::Handle(const amqp::Frame& frame) {
  if (frame.type != assembler_.expected()) {
    return context_.Fail(
        {ReplyCode::kUnexpectedFrame,
         Text("expected ", KindOf(assembler_.expected()), ", got ", KindOf(frame.type))});
  }
  if (frame.type == FrameType::kMethod) return HandleMethod(frame.payload);
  if (!assembler_.Add(frame.payload)) return;
  Publish(assembler_.message());
  assembler_.Clear();
}

void OpenChannel::Advance() {
  publishing_.SendConfirms();
  consuming_.Advance();
}

void OpenChannel::Release() {
  consuming_.Release();
  publishing_.AwaitApplied();
}

template <typename Method, typename Part>
void OpenChannel::Dispatch(std::string_view payload, Part& part,
                           void (Part::*handler)(const Method&)) {
  if (const auto method = Parse<Method>(context_, payload)) (part.*handler)(*method);
}

template <typename Method>
void OpenChannel::Dispatch(std::string_view payload,
                           void (*handler)(ChannelContext&, const Method&)) {
  if (const auto method = Parse<Method>(context_, payload)) handler(context_, *method);
}

void OpenChannel::HandleMethod(std::string_view payload) {
  const amqp::MethodId id = amqp::IdOf(payload);
  context_.set_method(id);
  switch (id) {
    case amqp::ChannelOpen::kId:
      return context_.Fail({ReplyCode::kChannelError, "second 'channel.open' seen"});
    case amqp::ChannelClose::kId:
      return Dispatch(payload, *this, &OpenChannel::Close);
    case amqp::ChannelFlow::kId:
      return Dispatch(payload, *this, &OpenChannel::Flow);
    case amqp::AccessRequest::kId:
      return Dispatch(payload, *this, &OpenChannel::RequestAccess);

    case amqp::ExchangeDeclare::kId:
      return Dispatch(payload, DeclareExchange);
    case amqp::ExchangeDelete::kId:
      return Dispatch(payload, DeleteExchange);
    case amqp::ExchangeBind::kId:
      return Dispatch(payload, BindExchange);
    case amqp::ExchangeUnbind::kId:
      return Dispatch(payload, UnbindExchange);
    case amqp::QueueDeclare::kId:
      return Dispatch(payload, DeclareQueue);
    case amqp::QueuePurge::kId:
      return Dispatch(payload, PurgeQueue);
    case amqp::QueueDelete::kId:
      return Dispatch(payload, DeleteQueue);
    case amqp::QueueBind::kId:
      return Dispatch(payload, BindQueue);
    case amqp::QueueUnbind::kId:
      return Dispatch(payload, UnbindQueue);

    case amqp::BasicPublish::kId:
      return Dispatch(payload, assembler_, &MessageAssembler::Start);
    case amqp::ConfirmSelect::kId:
      return Dispatch(payload, *this, &OpenChannel::SelectConfirms);

    case amqp::BasicQos::kId:
      return Dispatch(payload, consuming_, &Consuming::Qos);
    case amqp::BasicConsume::kId:
      return Dispatch(payload, consuming_, &Consuming::Consume);
    case amqp::BasicCancel::kId:
      return Dispatch(payload, consuming_, &Consuming::Cancel);
    case amqp::BasicCancelOk::kId:
      return;  // Some clients answer the broker's basic.cancel, though it asks for no answer.
    case amqp::BasicGet::kId:
      return Dispatch(payload, consuming_, &Consuming::Get);
    case amqp::BasicAck::kId:
      return Dispatch(payload, *this, &OpenChannel::Ack);
    case amqp::BasicNack::kId:
      return Dispatch(payload, *this, &OpenChannel::Nack);
    case amqp::BasicReject::kId:
      return Dispatch(payload, *this, &OpenChannel::Reject);
    case amqp::BasicRecover::kId:
      return Dispatch(payload, *this, &OpenChannel::Recover<amqp::BasicRecover>);
    case amqp::BasicRecoverAsync::kId:
      return Dispatch(payload, *this, &OpenChannel::Recover<amqp::BasicRecoverAsync>);

    case amqp::TxSelect::kId:
      return Dispatch(payload, *this, &OpenChannel::SelectTransactions);
    case amqp::TxCommit::kId:
      return Dispatch(payload, *this, &OpenChannel::EndTransaction<amqp::TxCommit>);
    case amqp::TxRollback::kId:
      return Dispatch(payload, *this, &OpenChannel::EndTransaction<amqp::TxRollback>);

    default:
      return context_.Fail(UnexpectedMethod(id));
  }
}

void OpenChannel::Close(const amqp::ChannelClose& /*method*/) {
  close_requested_ = true;
  context_.Wake();
}

void OpenChannel::Flow(const amqp::ChannelFlow& method) {
  if (!method.active) return context_.Fail({ReplyCode::kNotImplemented, "active=false"});
  context_.Send(amqp::ChannelFlowOk{.active = true});
}

void OpenChannel::RequestAccess(const amqp::AccessRequest& /*method*/) {
  context_.Send(amqp::AccessRequestOk{.ticket = 1});
}

void OpenChannel::Publish(Message message) {
  MessageRouter& router = context_.host().services().router;
  if (auto error = router.Route(context_.access(), consuming_.reply_to(), message)) {
    return context_.Fail(*std::move(error));
  }
  // A reply address makes them longer. No consumer could be given them.
  const size_t size = message.record.properties.size();
  if (const uint32_t limit = context_.options().frame_max; size > RoomForProperties(limit)) {
    return context_.Fail(PreconditionFailed(
        Text("properties of ", size, " bytes do not fit a frame of ", limit, " bytes")));
  }
  transaction_ ? transaction_->Add(message) : publishing_.Publish(message);
}

void OpenChannel::SelectConfirms(const amqp::ConfirmSelect& method) {
  if (transaction_) {
    return context_.Fail(PreconditionFailed("cannot switch from tx to confirm mode"));
  }
  publishing_.StartConfirming();
  context_.Reply(method.no_wait, amqp::ConfirmSelectOk{});
}

void OpenChannel::Ack(const amqp::BasicAck& method) {
  Settle(method.delivery_tag, method.multiple, Settlement::ACKNOWLEDGED);
}

// As in RabbitMQ 4.3, a reject counts toward the delivery limit and a nack does not.
void OpenChannel::Nack(const amqp::BasicNack& method) {
  Settle(method.delivery_tag, method.multiple,
         method.requeue ? Settlement::RETURNED : Settlement::REJECTED);
}

void OpenChannel::Reject(const amqp::BasicReject& method) {
  Settle(method.delivery_tag, /*multiple=*/false,
         method.requeue ? Settlement::FAILED : Settlement::REJECTED);
}

void OpenChannel::Settle(uint64_t tag, bool multiple, Outcome outcome) {
  consuming_.Take(tag, multiple, [&](const TagRun& run) {
    transaction_ ? transaction_->Add(run, outcome) : consuming_.Settle(run, outcome);
  });
}

template <typename Method>
void OpenChannel::Recover(const Method& method) {
  if (!method.requeue) return context_.Fail({ReplyCode::kNotImplemented, "requeue=false"});
  consuming_.Take(/*tag=*/0, /*multiple=*/true,
                  [this](const TagRun& run) { consuming_.Settle(run, Settlement::RETURNED); });
  context_.Reply(std::is_same_v<Method, amqp::BasicRecoverAsync>, amqp::BasicRecoverOk{});
}

void OpenChannel::SelectTransactions(const amqp::TxSelect& /*method*/) {
  if (publishing_.confirming()) {
    return context_.Fail(PreconditionFailed("cannot switch from confirm to tx mode"));
  }
  if (!transaction_) {
    transaction_ = std::make_unique<Transaction>(context_, publishing_, consuming_);
  }
  // What became of earlier messages must not fail the first commit.
  publishing_.AwaitApplied();
  context_.AfterWaits([this] {
    publishing_.TakeRefusal();
    context_.Send(amqp::TxSelectOk{});
  });
}

template <typename Method>
void OpenChannel::EndTransaction(const Method& /*method*/) {
  if (!transaction_) return context_.Fail(PreconditionFailed("channel is not transactional"));
  std::is_same_v<Method, amqp::TxCommit> ? transaction_->Commit() : transaction_->Rollback();
}

}  // namespace quorate::server
