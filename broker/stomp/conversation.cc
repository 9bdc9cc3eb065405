#include "broker/stomp/conversation.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "broker/fields/strings.h"
#include "broker/stomp/codec/message_headers.h"
#include "broker/stomp/codec/queue_headers.h"

namespace quorate::stomp {

namespace {

// A queue may expire faster than a message can be sent to it.
constexpr int kMostDeclarations = 3;

}  // namespace

bool Conversation::Handle(const Frame& frame) {
  work_.Begin(frame);
  const std::string_view command = frame.command();
  if (command == "SEND") return Send(frame);
  if (command == "ACK" || command == "NACK") {
    Acknowledge(frame);
  } else if (command == "SUBSCRIBE") {
    subscriptions_.Subscribe(frame);
  } else if (command == "UNSUBSCRIBE") {
    subscriptions_.Unsubscribe(frame);
  } else if (command == "BEGIN") {
    transactions_.Begin(frame);
  } else if (command == "COMMIT") {
    transactions_.Commit(frame);
  } else if (command == "ABORT") {
    transactions_.Abort(frame);
  } else if (command == "CONNECT" || command == "STOMP") {
    work_.Refuse("the client has connected already");
  } else {
    work_.Refuse(Text("unknown command '", fields::FitShortString(command), "'"));
  }
  return true;
}

bool Conversation::Send(const Frame& frame) {
  session::Channel& channel = work_.channel();
  HeaderReader headers(frame);
  const Destination destination = Destination::Read(headers);
  Transaction* transaction = transactions_.Find(headers);
  std::string properties = ReadProperties(headers, /*reply_queue=*/std::nullopt);
  const bool has_temp_queue = frame.Find("reply-to").value_or("").starts_with(kTempQueuePrefix);
  const std::optional<std::string_view> temp_queue =
      has_temp_queue ? headers.Name("reply-to") : std::nullopt;
  if (!channel.Permits(headers.refusal()) || !channel.producer().CheckBodySize(frame.body().size()))
    return true;

  if (temp_queue) {
    const std::optional<std::string_view> queue = subscriptions_.EnsureTempQueue(*temp_queue);
    if (!queue) return false;
    properties = ReadProperties(headers, queue);
  }
  const catalog::Queue* declared = nullptr;
  if (destination.kind == Destination::Kind::kQueue) {
    declared = declared_.Find(destination.key);
    if (declared == nullptr) {
      DeclareForSend(headers, destination);
      return false;
    }
  }
  declarations_ = 0;
  if (work_.host().HoldsPublish()) return false;

  session::Publication publication{.record = {.exchange = destination.exchange,
                                              .routing_key = destination.key,
                                              .properties = properties,
                                              .body = frame.body()}};
  const bool is_routed = channel.Route(publication);
  work_.host().slice().CountRouting(publication.routing_steps);
  if (!is_routed) return true;
  transaction != nullptr ? transaction->Add(publication, declared)
                         : work_.FinishByPublishing(publication);
  return true;
}

void Conversation::DeclareForSend(HeaderReader& headers, const Destination& destination) {
  if (++declarations_ > kMostDeclarations)
    return work_.Refuse(Text("queue '", destination.key, "' is deleted as soon as it is declared"));
  catalog::QueueDeclaration declaration = ReadDeclaration(headers, destination);
  if (work_.channel().Permits(headers.refusal())) declared_.Declare(std::move(declaration), [] {});
}

void Conversation::Acknowledge(const Frame& frame) {
  using session::Outcome;
  HeaderReader headers(frame);
  Transaction* transaction = transactions_.Find(headers);
  Outcome outcome = Outcome::kAcknowledged;
  if (frame.command() == "NACK")
    outcome = headers.Flag("requeue").value_or(true) ? Outcome::kFailed : Outcome::kRejected;
  if (!work_.channel().Permits(headers.refusal())) return;
  std::optional<Subscriptions::Settlement> settlement = subscriptions_.Take(frame);
  if (!settlement) return;
  transaction != nullptr ? transaction->Add(*std::move(settlement), outcome)
                         : subscriptions_.Settle(settlement->tags, outcome);
  work_.Finish();
}

void Conversation::Advance() {
  work_.channel().Advance();
  transactions_.Advance();
}

void Conversation::AfterInput(size_t unhandled_bytes) {
  work_.AwaitTouchedShards();
  work_.channel().Reserve(unhandled_bytes);
}

bool Conversation::AdvanceEnd() {
  session::Channel& channel = work_.channel();
  channel.consumers().BeginClosing();
  if (!channel.waiting()) subscriptions_.DeleteAbandonedQueue();
  if (!channel.waiting() && !std::exchange(is_released_, true)) {
    // Deliveries that need no acknowledgement and fit the socket are not to be requeued.
    work_.host().Flush();
    work_.host().OnWritten();
    channel.Release();
  }
  if (channel.waiting()) return false;
  // The last receipts, or a refusal that the client must hear of.
  channel.Advance();
  return true;
}

}  // namespace quorate::stomp
