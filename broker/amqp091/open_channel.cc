#include "broker/amqp091/open_channel.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "base/log.h"
#include "broker/amqp091/header_fitting.h"

namespace quorate::amqp091 {
namespace {

using session::Outcome;

std::string_view KindOf(FrameType type) {
  if (type == FrameType::kMethod) return "a method";
  return type == FrameType::kHeader ? "a content header" : "a content body";
}

}  // namespace

OpenChannel::OpenChannel(ChannelHost& host, uint16_t number)
    : host_(host), number_(number), work_(host.session(), number, *this) {
  work_.Admit([this] { Send(ChannelOpenOk{}); });
}

void OpenChannel::Handle(const Frame& frame) {
  if (frame.type != assembler_.expected()) {
    return Fail(ReplyCode::kUnexpectedFrame,
                Text("expected ", KindOf(assembler_.expected()), ", got ", KindOf(frame.type)));
  }
  if (frame.type == FrameType::kMethod) return HandleMethod(frame.payload);
  if (std::optional<Failure> fault = assembler_.Add(frame.payload)) return Fail(*std::move(fault));
  if (!assembler_.is_whole()) return;
  Publish(assembler_.publication());
  assembler_.Clear();
}

template <typename Method>
void OpenChannel::Dispatch(std::string_view payload) {
  // As in RabbitMQ, a message's routing key may be any bytes.
  constexpr bool kTakesAnyBytes =
      std::is_same_v<Method, BasicPublish> || std::is_same_v<Method, ChannelClose>;
  const std::optional<Method> method = ParseMethod<Method>(payload);
  if (!method) return Fail(MalformedMethod(Method::kId));
  if (!kTakesAnyBytes && !HasUtf8Names(*method)) {
    return Fail(ReplyCode::kFrameError,
                Text("a name or key in ", DescribeMethod(Method::kId), " is not UTF-8"));
  }
  On(*method);
}

void OpenChannel::HandleMethod(std::string_view payload) {
  method_ = IdOf(payload);
  switch (method_) {
    case ChannelClose::kId:
      return Dispatch<ChannelClose>(payload);
    case ChannelFlow::kId:
      return Dispatch<ChannelFlow>(payload);
    case AccessRequest::kId:
      return Dispatch<AccessRequest>(payload);
    case ExchangeDeclare::kId:
      return Dispatch<ExchangeDeclare>(payload);
    case ExchangeDelete::kId:
      return Dispatch<ExchangeDelete>(payload);
    case ExchangeBind::kId:
      return Dispatch<ExchangeBind>(payload);
    case ExchangeUnbind::kId:
      return Dispatch<ExchangeUnbind>(payload);
    case QueueDeclare::kId:
      return Dispatch<QueueDeclare>(payload);
    case QueuePurge::kId:
      return Dispatch<QueuePurge>(payload);
    case QueueDelete::kId:
      return Dispatch<QueueDelete>(payload);
    case QueueBind::kId:
      return Dispatch<QueueBind>(payload);
    case QueueUnbind::kId:
      return Dispatch<QueueUnbind>(payload);
    case BasicPublish::kId:
      return Dispatch<BasicPublish>(payload);
    case BasicReceipt::kId:
      return Dispatch<BasicReceipt>(payload);
    case BasicAim::kId:
      return Dispatch<BasicAim>(payload);
    case ConfirmSelect::kId:
      return Dispatch<ConfirmSelect>(payload);
    case BasicQos::kId:
      return Dispatch<BasicQos>(payload);
    case BasicConsume::kId:
      return Dispatch<BasicConsume>(payload);
    case BasicCancel::kId:
      return Dispatch<BasicCancel>(payload);
    case BasicGet::kId:
      return Dispatch<BasicGet>(payload);
    case BasicAck::kId:
      return Dispatch<BasicAck>(payload);
    case BasicNack::kId:
      return Dispatch<BasicNack>(payload);
    case BasicReject::kId:
      return Dispatch<BasicReject>(payload);
    case BasicRecover::kId:
      return Dispatch<BasicRecover>(payload);
    case BasicRecoverAsync::kId:
      return Dispatch<BasicRecoverAsync>(payload);
    case TxSelect::kId:
      return Dispatch<TxSelect>(payload);
    case TxCommit::kId:
      return Dispatch<TxCommit>(payload);
    case TxRollback::kId:
      return Dispatch<TxRollback>(payload);
    case BasicCancelOk::kId:
      return;  // Some clients answer the broker's basic.cancel, though it asks for no answer.
    case ChannelOpen::kId:
      return Fail(ReplyCode::kChannelError, "second 'channel.open' seen");
    default:
      return Fail(UnexpectedMethod(method_));
  }
}

void OpenChannel::Fail(Failure failure) {
  if (failure_) return;
  failure_ = std::move(failure);
  if (failure_->closes_connection()) host_.Fail(*failure_);
  host_.Wake(number_);
}

void OpenChannel::OnFailed(const Error& error, bool prompted) {
  Fail(Failure(error, prompted ? method_ : 0));
}

void OpenChannel::SendContent(std::string_view properties, std::string_view body,
                              const SharedBytes& shared_body) {
  Output& output = host_.output();
  const size_t frame_max = host_.agreed().frame_max;
  if (const size_t room = RoomForProperties(frame_max); properties.size() <= room) {
    AppendContentHeader(output.buffer(), number_, properties, body.size());
  } else {
    AppendContentHeader(output.buffer(), number_, FitProperties(properties, room), body.size());
  }
  if (shared_body.empty()) return AppendBody(output.buffer(), number_, body, frame_max);
  output.AppendBody(number_, shared_body, frame_max);
}

// The channel itself.

void OpenChannel::On(const ChannelClose& /*method*/) {
  close_requested_ = true;
  host_.Wake(number_);
}

void OpenChannel::On(const ChannelFlow& method) {
  if (!method.active) return Fail(ReplyCode::kNotImplemented, "active=false");
  Send(ChannelFlowOk{.active = true});
}

void OpenChannel::On(const AccessRequest& /*method*/) { Send(AccessRequestOk{.ticket = 1}); }

// Publishing.

void OpenChannel::On(const BasicPublish& method) {
  if (method.immediate) return Fail(ReplyCode::kNotImplemented, "immediate=true");
  assembler_.Start(method);
}

void OpenChannel::Publish(session::Publication publication) {
  publication.receipt = std::exchange(receipt_, {});
  const bool is_routed = work_.Route(publication);
  host_.slice().CountRouting(publication.routing_steps);
  if (!is_routed) return;
  // A reply address makes them longer. No consumer could be given them.
  const size_t size = publication.record.properties.size();
  if (const uint32_t limit = host_.options().frame_max; size > RoomForProperties(limit)) {
    return Fail(ReplyCode::kPreconditionFailed,
                Text("properties of ", size, " bytes do not fit a frame of ", limit, " bytes"));
  }
  work_.Publish(publication);
}

void OpenChannel::OnReturned(const message::Record& record) {
  constexpr auto kCode = ReplyCode::kNoRoute;
  Send(BasicReturn{static_cast<uint16_t>(kCode), NameOf(kCode), record.exchange,
                   record.routing_key});
  SendContent(record.properties, record.body, {});
}

void OpenChannel::On(const ConfirmSelect& method) {
  if (work_.StartConfirming()) Reply(method.no_wait, ConfirmSelectOk{});
}

void OpenChannel::OnConfirmed(uint64_t last, uint64_t count, bool refused) {
  if (refused) return Send(BasicNack{.delivery_tag = last, .multiple = count > 1});
  Send(BasicAck{.delivery_tag = last, .multiple = count > 1});
}

void OpenChannel::On(const TxSelect& /*method*/) {
  work_.StartTransactions([this] { Send(TxSelectOk{}); });
}

void OpenChannel::On(const TxCommit& /*method*/) {
  work_.Commit([this] { Send(TxCommitOk{}); });
}

void OpenChannel::On(const TxRollback& /*method*/) {
  if (work_.Rollback()) Send(TxRollbackOk{});
}

// Consuming.

void OpenChannel::On(const BasicQos& method) {
  if (method.prefetch_size != 0) {
    return Fail(ReplyCode::kNotImplemented, Text("prefetch_size!=0 (", method.prefetch_size, ")"));
  }
  using Scope = session::Consumers::Scope;
  const Scope each =
      host_.agreed().qos_reaches_running_consumers ? Scope::kEachConsumer : Scope::kEachNewConsumer;
  work_.consumers().SetPrefetch(method.prefetch_count, method.global ? Scope::kAllTogether : each,
                                [this] { Send(BasicQosOk{}); });
}

void OpenChannel::On(const BasicConsume& method) {
  const std::optional<std::string_view> queue = ResolveQueueName(method.queue);
  if (!queue) return;
  work_.consumers().Subscribe({.queue = std::string(*queue),
                               .tag = std::string(method.consumer_tag),
                               .no_ack = method.no_ack,
                               .exclusive = method.exclusive,
                               .arguments = std::string(method.arguments.bytes()),
                               .understands_cancel = host_.agreed().understands_cancel,
                               .is_link = host_.agreed().understands_receipts},
                              *this, [this, no_wait = method.no_wait](std::string_view tag) {
                                Reply(no_wait, BasicConsumeOk{tag});
                              });
}

void OpenChannel::On(const BasicCancel& method) {
  work_.consumers().Cancel(method.consumer_tag, [this, no_wait = method.no_wait,
                                                 tag = std::string(method.consumer_tag)] {
    Reply(no_wait, BasicCancelOk{tag});
  });
}

void OpenChannel::OnCancelled(std::string_view consumer_tag) {
  Send(BasicCancel{.consumer_tag = consumer_tag, .no_wait = true});
}

void OpenChannel::On(const BasicGet& method) {
  if (const std::optional<std::string_view> queue = ResolveQueueName(method.queue)) {
    work_.consumers().Get(*queue, method.no_ack, *this, [this] { Send(BasicGetEmpty{}); });
  }
}

std::optional<std::string> OpenChannel::FindMisfit(const message::Record& record) const {
  const uint32_t frame_max = host_.agreed().frame_max;
  const size_t room = RoomForProperties(frame_max);
  if (record.properties.size() <= room) return std::nullopt;
  const size_t size = PublishedSize(record.properties);
  if (size <= room) return std::nullopt;
  return Text("its properties of ", size, " bytes do not fit this connection's frame_max of ",
              frame_max);
}

void OpenChannel::OnDelivery(const session::Delivery& delivery) {
  const message::Record& record = delivery.record;
  if (const message::Receipt& receipt = delivery.receipt)
    Send(BasicReceipt{receipt.series, receipt.number, receipt.floor});
  if (delivery.messages_left) {
    Send(BasicGetOk{.delivery_tag = delivery.tag,
                    .redelivered = delivery.redelivered,
                    .exchange = record.exchange,
                    .routing_key = record.routing_key,
                    .messages = Saturate(*delivery.messages_left)});
  } else {
    Send(BasicDeliver{.consumer_tag = delivery.consumer_tag,
                      .delivery_tag = delivery.tag,
                      .redelivered = delivery.redelivered,
                      .exchange = record.exchange,
                      .routing_key = record.routing_key});
  }
  SendContent(delivery.properties, record.body, delivery.shared_body);
}

void OpenChannel::On(const BasicAck& method) {
  work_.Settle(method.delivery_tag, method.multiple, Outcome::kAcknowledged);
}

// As in RabbitMQ 4.3, a reject counts toward the delivery limit and a nack does not.
void OpenChannel::On(const BasicNack& method) {
  work_.Settle(method.delivery_tag, method.multiple,
               method.requeue ? Outcome::kReturned : Outcome::kRejected);
}

void OpenChannel::On(const BasicReject& method) {
  work_.Settle(method.delivery_tag, /*multiple=*/false,
               method.requeue ? Outcome::kFailed : Outcome::kRejected);
}

void OpenChannel::On(const BasicRecover& method) {
  if (Recover(method.requeue)) Send(BasicRecoverOk{});
}

void OpenChannel::On(const BasicRecoverAsync& method) { Recover(method.requeue); }

bool OpenChannel::Recover(bool requeue) {
  requeue ? work_.consumers().ReturnAll() : Fail(ReplyCode::kNotImplemented, "requeue=false");
  return requeue;
}

}  // namespace quorate::amqp091
