#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "broker/amqp091/channel_host.h"
#include "broker/amqp091/message_assembler.h"
#include "broker/session/channel.h"

namespace quorate::amqp091 {

// A channel from its channel.open until all that it did is applied or undone. It turns frames into
// requests to a session::Channel, and that one's events into frames.
class OpenChannel final : private session::Channel::Observer, private session::Consumer::Observer {
 public:
  // Answers the channel.open, which may take a count of the user's channels on the other nodes.
  OpenChannel(ChannelHost& host, uint16_t number);

  session::Channel& work() { return work_; }
  bool waiting() const { return work_.waiting(); }
  const std::optional<Failure>& failure() const { return failure_; }
  // Whether the client has asked to close it, or it has failed.
  bool should_close() const { return close_requested_ || failure_.has_value(); }

  // Only while it is neither waiting nor should close.
  void Handle(const Frame& frame);

 private:
  void HandleMethod(std::string_view payload);
  // Parses the method, and calls its On().
  template <typename Method>
  void Dispatch(std::string_view payload);

  void On(const ChannelClose& method);
  void On(const ChannelFlow& method);
  void On(const AccessRequest& method);

  void On(const BasicPublish& method);
  void On(const BasicReceipt& method) { receipt_ = {method.series, method.number, method.floor}; }
  void On(const BasicAim& method) { work_.Aim(method.queue); }
  void Publish(session::Publication publication);
  void On(const ConfirmSelect& method);
  void On(const TxSelect& method);
  void On(const TxCommit& method);
  void On(const TxRollback& method);

  void On(const BasicQos& method);
  void On(const BasicConsume& method);
  void On(const BasicCancel& method);
  void On(const BasicGet& method);
  void On(const BasicAck& method);
  void On(const BasicNack& method);
  void On(const BasicReject& method);
  void On(const BasicRecover& method);
  void On(const BasicRecoverAsync& method);
  bool Recover(bool requeue);

  // These are in topology_methods.cc.
  void On(const ExchangeDeclare& method);
  void On(const ExchangeDelete& method);
  void On(const ExchangeBind& method);
  void On(const ExchangeUnbind& method);
  void On(const QueueDeclare& method);
  void On(const QueuePurge& method);
  void On(const QueueDelete& method);
  void On(const QueueBind& method);
  void On(const QueueUnbind& method);
  // The callback that answers with `Ok`, or with the error.
  template <typename Ok>
  session::Session::Callback Answer(bool no_wait);
  // Fails the channel if it returns nothing.
  template <typename Method>
  std::optional<proto::BindingDefinition> QueueBinding(const Method& method);
  // An empty name means the queue last declared here. Fails, and returns nothing, if there is none.
  std::optional<std::string_view> ResolveQueueName(std::string_view name);

  void OnWoken() override { host_.Wake(number_); }
  void OnFailed(const Error& error, bool prompted) override;
  void OnReturned(const message::Record& record) override;
  void OnConfirmed(uint64_t last, uint64_t count, bool refused) override;
  void OnDelivery(const session::Delivery& delivery) override;
  void OnCancelled(std::string_view consumer_tag) override;
  std::optional<std::string> FindMisfit(const message::Record& record) const override;

  template <typename Method>
  void Send(const Method& method) {
    host_.Send(number_, method);
  }
  template <typename Method>
  void Reply(bool no_wait, const Method& method) {
    if (!no_wait) Send(method);
  }
  // `shared_body` is the body again, or empty.
  void SendContent(std::string_view properties, std::string_view body,
                   const SharedBytes& shared_body);
  // Closes the channel, or the connection if the code says so. Only the first failure counts.
  void Fail(Failure failure);
  void Fail(ReplyCode code, std::string_view detail) { Fail({code, detail, method_}); }

  ChannelHost& host_;
  const uint16_t number_;
  // The one being handled, which a failure will name.
  MethodId method_ = ChannelOpen::kId;
  std::optional<Failure> failure_;
  bool close_requested_ = false;
  std::string last_declared_queue_;
  // Of the next message.
  message::Receipt receipt_;
  session::Channel work_;
  MessageAssembler assembler_{work_.producer()};
};

}  // namespace quorate::amqp091
