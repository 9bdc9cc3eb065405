#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "broker/amqp/frame.h"
#include "broker/amqp/methods.h"
#include "broker/server/channel_context.h"
#include "broker/server/consuming.h"
#include "broker/server/message_assembler.h"
#include "broker/server/publishing.h"
#include "broker/server/transaction.h"

namespace quorate::server {

// A channel from its channel.open until all that it did is applied or undone. It gives each frame
// to the part whose job that is.
class OpenChannel {
 public:
  OpenChannel(ChannelHost& host, uint16_t number);

  // Answers the channel.open, which may take a count of the user's channels on the other nodes.
  void Admit();

  bool waiting() const { return context_.waiting(); }
  const std::optional<Failure>& failure() const { return context_.failure(); }
  // Whether the client has asked to close it, or it has failed.
  bool should_close() const { return close_requested_ || failure().has_value(); }

  // Only while it is neither waiting nor should close.
  void Handle(const amqp::Frame& frame);
  // Does what events have left to do.
  void Advance();
  void CheckDeadlines(Instant now) { consuming_.CheckDeadlines(now); }
  void CheckRights() { consuming_.CheckRights(); }
  bool ConsumesFrom(QueueRef queue) const { return consuming_.ConsumesFrom(queue); }
  void Describe(proto::ChannelReport& report) const;
  // Frees the memory that it is not using.
  void Shrink() { publishing_.Shrink(); }

  // Starts to undo what it holds, once it is not waiting. It may be destroyed when it is again not
  // waiting, after a last Advance().
  void Release();

 private:
  void HandleMethod(std::string_view payload);
  // Parses the method that `handler` takes, and calls it.
  template <typename Method, typename Part>
  void Dispatch(std::string_view payload, Part& part, void (Part::*handler)(const Method&));
  template <typename Method>
  void Dispatch(std::string_view payload, void (*handler)(ChannelContext&, const Method&));

  void Close(const amqp::ChannelClose& method);
  void Flow(const amqp::ChannelFlow& method);
  void RequestAccess(const amqp::AccessRequest& method);

  void Publish(Message message);
  void SelectConfirms(const amqp::ConfirmSelect& method);

  void Ack(const amqp::BasicAck& method);
  void Nack(const amqp::BasicNack& method);
  void Reject(const amqp::BasicReject& method);
  void Settle(uint64_t tag, bool multiple, Outcome outcome);
  template <typename Method>
  void Recover(const Method& method);

  void SelectTransactions(const amqp::TxSelect& method);
  template <typename Method>
  void EndTransaction(const Method& method);

  ChannelContext context_;
  const Census::Seat seat_;
  const Share counted_;
  MessageAssembler assembler_{context_};
  Publishing publishing_{context_};
  Consuming consuming_{context_};
  // Null until tx.select.
  std::unique_ptr<Transaction> transaction_;
  bool close_requested_ = false;
};

}  // namespace quorate::server
