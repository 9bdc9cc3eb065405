#include "broker/links/client/amqp10_link.h"

#include <algorithm>

#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::links {
namespace {

using amqp10::Role;
using amqp10::Value;

// It bounds nothing. Memory is bounded by credit, and by not reading the socket.
constexpr uint32_t kWideWindow = INT32_MAX;

// What is left of an allowance that was given when the other side had seen `seen` of `sent`.
uint32_t LeftOf(uint32_t allowance, uint32_t seen, uint32_t sent) {
  return allowance - std::min(allowance, sent - seen);
}

// Empty if it is taken, and nothing if it has no outcome yet.
std::optional<std::string> RefusalIn(const amqp10::Disposition& disposition) {
  const Value& state = disposition.state;
  if (state.Is(amqp10::Accepted::kType)) return "";
  if (state.Is(amqp10::Rejected::kType))
    return "it has rejected a message: " + TextOfError(state.Items<1>()[0], "it gave no reason");
  if (state.Is(amqp10::Released::kType) || state.Is(amqp10::Modified::kType))
    return "it has released a message, as for one that reaches no queue";
  if (disposition.settled) return "it has settled a message without accepting it";
  return std::nullopt;
}

}  // namespace

std::string TextOfError(const Value& error, std::string_view otherwise) {
  const auto condition = amqp10::Parse<amqp10::Condition>(error);
  if (!condition) return std::string(otherwise);
  const auto shown = [](std::string_view text) {
    return fields::IsUtf8(text) ? fields::FitShortString(text) : "?";
  };
  return condition->description
             ? Text(shown(condition->name.text), " - ", shown(*condition->description))
             : Text(shown(condition->name.text));
}

// The session.

Amqp10Link::Amqp10Link(Host& host, uint16_t channel, ChannelObserver& observer)
    : host_(host), channel_(channel), observer_(&observer) {
  Send(amqp10::Begin{.incoming_window = kWideWindow, .outgoing_window = kWideWindow});
}

void Amqp10Link::SendAttach(const amqp10::Attach& attach) {
  role_ = attach.role;
  Send(attach);
}

void Amqp10Link::SendFlow() {
  Send(amqp10::Flow{next_incoming_id_, kWideWindow, next_outgoing_id_, kWideWindow, kHandle,
                    delivery_count_, credit_});
}

void Amqp10Link::OnBegin(uint16_t remote_channel, const amqp10::Begin& begin) {
  remote_channel_ = remote_channel;
  next_incoming_id_ = begin.next_outgoing_id;
  remote_window_ = begin.incoming_window;
}

Amqp10Link::Violation Amqp10Link::Handle(const amqp10::Frame& frame) {
  const Value& body = frame.performative;
  if (const auto end = amqp10::Parse<amqp10::End>(body)) {
    if (!std::exchange(is_closing_, true)) {
      outcome_ = {amqp091::ReplyCode::kChannelError,
                  TextOfError(end->error, "it has ended the session")};
      Send(amqp10::End{});
    }
    is_finished_ = true;
  } else if (is_closing_) {
    // It has yet to hear of the end.
  } else if (const auto transfer = amqp10::Parse<amqp10::Transfer>(body)) {
    ++next_incoming_id_;
    if (!is_attached_) return "it sent a message on a link that is not attached";
    return OnTransfer(*transfer, frame.payload);
  } else if (const auto disposition = amqp10::Parse<amqp10::Disposition>(body)) {
    OnDisposition(*disposition);
  } else if (const auto flow = amqp10::Parse<amqp10::Flow>(body)) {
    OnSessionFlow(*flow);
  } else if (const auto attach = amqp10::Parse<amqp10::Attach>(body)) {
    return OnAttach(*attach);
  } else if (const auto detach = amqp10::Parse<amqp10::Detach>(body)) {
    is_attached_ = false;
    Fail(TextOfError(detach->error, "it has detached the link"));
  } else {
    return "it sent a frame that is malformed, or was not expected";
  }
  return "";
}

Amqp10Link::Violation Amqp10Link::OnAttach(const amqp10::Attach& attach) {
  if (is_attached_ || attach.role == role_) return "it attached a link that was not asked for";
  // That is a refusal, and the detach which follows has the reason.
  if ((role_ == Role::kSender ? attach.target : attach.source).is_null()) return "";
  is_attached_ = true;
  Violation violation = OnAttached(attach);
  if (violation.empty()) observer_->OnStarted();
  return violation;
}

void Amqp10Link::OnSessionFlow(const amqp10::Flow& flow) {
  remote_window_ =
      LeftOf(flow.incoming_window, flow.next_incoming_id.value_or(0), next_outgoing_id_);
  if (!is_attached_) return;
  OnFlow(flow);
  // Or a broker that asks and does not read would fill the memory.
  if (flow.echo && !host_.IsCongested()) SendFlow();
}

void Amqp10Link::Fail(std::string reason) {
  outcome_ = {amqp091::ReplyCode::kChannelError, std::move(reason)};
  Close();
}

void Amqp10Link::Close() {
  if (is_closing_) return;
  BeforeDetach();
  is_closing_ = true;
  Send(amqp10::Detach{.handle = kHandle, .closed = true});
  Send(amqp10::End{});
}

void Amqp10Link::Abandon() {
  Close();
  observer_ = nullptr;
}

// Receiving.

Amqp10Receiver::Amqp10Receiver(Host& host, uint16_t channel, ChannelObserver& observer,
                               const FlowPlan& plan, size_t largest_message, size_t cargo_overhead)
    : Amqp10Link(host, channel, observer),
      prefetch_(plan.prefetch == 0 ? UINT16_MAX : plan.prefetch),
      largest_message_(largest_message),
      cargo_overhead_(cargo_overhead),
      must_lose_none_(plan.awaits_confirms) {
  // What it holds when the connection is lost must go back to the queue.
  const std::string released = amqp10::Encode(amqp10::Released());
  const std::string source = amqp10::Encode(amqp10::Source{
      .address = plan.queue, .durable = kDurableTerminus, .default_outcome = Value::Of(released)});
  const std::string target = amqp10::Encode(amqp10::Target());
  std::string properties;
  amqp10::Writer out(properties);
  out.Compound(amqp10::Code::kMap32, [&] {
    out.Symbol(amqp10::kShovelProperty);
    out.Bool(true);
    return 2;
  });
  SendAttach({.name = plan.consumer_tag,
              .handle = kHandle,
              .role = Role::kReceiver,
              .snd_settle_mode = amqp10::kUnsettled,
              .source = Value::Of(source),
              .target = Value::Of(target),
              .properties = Value::Of(properties)});
}

Amqp10Link::Violation Amqp10Receiver::OnAttached(const amqp10::Attach& attach) {
  if (attach.snd_settle_mode == amqp10::kSettled)
    return "it would settle messages as it sends them, so they could be lost";
  const auto source = amqp10::Parse<amqp10::Source>(attach.source);
  if (must_lose_none_ && source &&
      source->distribution_mode.value_or(amqp10::Symbol()).text == "copy")
    return "it only sends copies, as a stream does, so what comes while the shovel is away would "
           "be missed. Set ack-mode to on-publish if that is acceptable";
  delivery_count_ = attach.initial_delivery_count.value_or(0);
  RenewCredit();
  return "";
}

void Amqp10Receiver::RenewCredit() {
  const auto room = static_cast<uint32_t>(prefetch_ - unsettled_.size());
  if (is_stopped_ || room <= credit_ || 4 * (room - credit_) < prefetch_) return;
  credit_ = room;
  SendFlow();
}

void Amqp10Receiver::Stop() {
  if (!attached()) return;
  is_stopped_ = true;
  credit_ = 0;
  SendFlow();
  // What is still on its way is given back at the close.
  observer()->OnStopped();
}

Amqp10Link::Violation Amqp10Receiver::OnTransfer(const amqp10::Transfer& transfer,
                                                 std::string_view payload) {
  // Frames that bring next to nothing could go on for ever.
  constexpr size_t kSpareFrames = 1024;
  constexpr size_t kLeastOfFrame = 16;
  if (frames_of_arrival_++ == 0) {
    if (!transfer.delivery_id) return "it sent a message without a delivery-id";
    if (unsettled_.size() == prefetch_) return "it sent more messages than it had credit for";
    id_of_arrival_ = transfer.delivery_id.value_or(0);
  }
  if (transfer.delivery_id.value_or(id_of_arrival_) != id_of_arrival_)
    return "it began a message in the middle of another";
  if (arrival_.body.size() + payload.size() > largest_message_)
    return Text("it has a message of more than the ", largest_message_,
                " bytes that a link of this node carries");
  if (frames_of_arrival_ > kSpareFrames + arrival_.body.size() / kLeastOfFrame)
    return "it sent a message in endless empty frames";
  const size_t cost = payload.size() + (frames_of_arrival_ == 1 ? cargo_overhead_ : 0);
  arrival_.body.append(payload);
  arrival_.cost += cost;
  host_.CountHeld(cost, 0);
  if (transfer.more && !transfer.aborted) return "";

  ++delivery_count_;
  credit_ -= std::min<uint32_t>(credit_, 1);
  Cargo cargo = TakeArrival();
  if (transfer.aborted) {
    host_.CountHeld(0, cargo.cost);
    if (host_.IsCongested()) return "it aborts messages, and does not read";
    RenewCredit();
    return "";
  }
  cargo.body.shrink_to_fit();
  cargo.tag = first_tag_ + unsettled_.size();
  unsettled_.push_back(id_of_arrival_);
  observer()->OnCargo(std::move(cargo));
  return "";
}

Cargo Amqp10Receiver::TakeArrival() {
  frames_of_arrival_ = 0;
  return std::exchange(arrival_, {});
}

void Amqp10Receiver::Acknowledge(uint64_t tag) {
  if (!attached()) return;
  Settle(tag + 1 - first_tag_, amqp10::Encode(amqp10::Accepted()));
  RenewCredit();
}

void Amqp10Receiver::Settle(size_t count, std::string_view outcome) {
  for (size_t begin = 0, end = 1; begin < count; begin = end++) {
    while (end < count && unsettled_[end] == unsettled_[end - 1] + 1) ++end;
    Send(amqp10::Disposition{Role::kReceiver, unsettled_[begin], unsettled_[end - 1],
                             /*settled=*/true, Value::Of(outcome)});
  }
  unsettled_.erase(unsettled_.begin(), unsettled_.begin() + static_cast<ptrdiff_t>(count));
  first_tag_ += count;
}

void Amqp10Receiver::BeforeDetach() {
  host_.CountHeld(0, TakeArrival().cost);
  if (!attached()) return;
  // Without credit, what is released is not sent again.
  credit_ = 0;
  SendFlow();
  Settle(unsettled_.size(), amqp10::Encode(amqp10::Released()));
}

// Sending.

Amqp10Sender::Amqp10Sender(Host& host, uint16_t channel, ChannelObserver& observer,
                           const FlowPlan& plan, size_t frame_max)
    : Amqp10Link(host, channel, observer),
      awaits_outcomes_(plan.awaits_confirms),
      frame_max_(frame_max) {
  const std::string source = amqp10::Encode(amqp10::Source());
  const std::string target =
      amqp10::Encode(amqp10::Target{.address = plan.target, .durable = kDurableTerminus});
  SendAttach({.name = plan.consumer_tag,
              .handle = kHandle,
              .role = Role::kSender,
              .snd_settle_mode = awaits_outcomes_ ? amqp10::kUnsettled : amqp10::kSettled,
              .source = Value::Of(source),
              .target = Value::Of(target),
              .initial_delivery_count = 0});
}

Amqp10Link::Violation Amqp10Sender::OnAttached(const amqp10::Attach& attach) {
  largest_message_ = attach.max_message_size.value_or(0);
  return "";
}

void Amqp10Sender::OnFlow(const amqp10::Flow& flow) {
  if (flow.handle && flow.link_credit)
    credit_ = LeftOf(*flow.link_credit, flow.delivery_count.value_or(0), delivery_count_);
  if (!unsent_.empty() && remote_window_ > 0) {
    unsent_.Consume(SendFrames({.handle = kHandle, .settled = !awaits_outcomes_}, unsent_.view()));
    unsent_.Shrink();
  }
  host_.Wake();
}

void Amqp10Sender::Publish(std::string_view message) {
  const uint32_t id = next_delivery_id_++;
  ++delivery_count_;
  --credit_;
  if (awaits_outcomes_) is_answered_.push_back(false);
  std::string tag;
  PutFixed(tag, id);
  const amqp10::Transfer first{kHandle, id, amqp10::Binary{tag}, /*message_format=*/0,
                               /*settled=*/!awaits_outcomes_};
  unsent_.back().append(message.substr(SendFrames(first, message)));
}

size_t Amqp10Sender::SendFrames(amqp10::Transfer transfer, std::string_view bytes) {
  std::string& out = host_.Buffer();
  size_t sent = 0;
  do {
    const std::string_view part = bytes.substr(sent, frame_max_ - amqp10::kTransferOverhead);
    sent += part.size();
    transfer.more = sent < bytes.size();
    const size_t start = amqp10::BeginFrame(out, channel_);
    amqp10::Append(transfer, out);
    amqp10::EndFrame(out.append(part), start);
    transfer = {.handle = kHandle, .settled = transfer.settled};
    ++next_outgoing_id_;
  } while (--remote_window_ > 0 && sent < bytes.size());
  return sent;
}

void Amqp10Sender::OnDisposition(const amqp10::Disposition& disposition) {
  const std::optional<std::string> refusal = RefusalIn(disposition);
  if (disposition.role != Role::kReceiver || !refusal) return;
  // Ids wrap, and a range may begin among those that have been answered.
  const auto index_of = [this](uint32_t id) -> int64_t {
    return static_cast<int32_t>(id - static_cast<uint32_t>(first_tag_ - 1));
  };
  // A message that has not all been sent cannot have been accepted.
  const int64_t count = std::ssize(is_answered_) - (refusal->empty() && !unsent_.empty() ? 1 : 0);
  const int64_t last = std::min(index_of(disposition.last.value_or(disposition.first)), count - 1);
  bool is_news = false;
  for (int64_t index = std::max<int64_t>(index_of(disposition.first), 0); index <= last; ++index) {
    if (std::exchange(is_answered_[index], true)) continue;
    is_news = true;
    refusal->empty()
        ? observer()->OnConfirmed(first_tag_ + index, /*multiple=*/false, /*refused=*/false)
        : observer()->OnTurnedAway(first_tag_ + index, *refusal);
  }
  for (; !is_answered_.empty() && is_answered_.front(); ++first_tag_) is_answered_.pop_front();
  if (is_news && !disposition.settled)
    Send(amqp10::Disposition{Role::kSender, disposition.first, disposition.last, /*settled=*/true});
}

}  // namespace quorate::links
