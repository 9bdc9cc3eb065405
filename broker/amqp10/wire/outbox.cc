#include "broker/amqp10/wire/outbox.h"

#include <algorithm>
#include <array>
#include <utility>

namespace quorate::amqp10 {

Outbox::Outbox(Host& host, uint16_t channel, const Begin& begin)
    : host_(host),
      channel_(channel),
      held_bytes_(host.held_bytes()),
      remote_incoming_window_(begin.incoming_window),
      remote_outgoing_window_(begin.outgoing_window),
      incoming_(begin.next_outgoing_id) {}

void Outbox::Add(const Message& message) {
  const size_t size = message.head.size() + message.rest.size();
  if (held_.empty() && remote_incoming_window_ > 0 &&
      size + kTransferOverhead <= host_.frame_max() && message.shared.empty()) {
    const uint64_t start = host_.end_of_output();
    const uint32_t id = unsettled_.Add(
        message.holder != nullptr ? *message.holder : WeakRef<Unsettled::Holder>(), message.tag);
    WriteTransfer(message.handle, id, message.tag, message.holder == nullptr, /*more=*/false,
                  message.head, message.rest);
    return MarkFramed(Enter(host_.end_of_output() - start));
  }
  Held held{.handle = message.handle,
            .tag = message.tag,
            .head = std::string(message.head),
            .rest = message.shared.empty() ? SharedBytes(std::string(message.rest))
                                           : message.shared.Share(message.rest)};
  if (message.holder != nullptr) held.holder = *message.holder;
  held.end = Enter(held.bytes_left());
  Hold(std::move(held));
}

uint64_t Outbox::Enter(size_t bytes) {
  outlet_.size.unwritten += bytes;
  return outlet_.size.written + outlet_.size.unwritten;
}

void Outbox::Hold(Held held) {
  held_bytes_.Add(held.bytes_left());
  held_by_handle_.emplace(held.handle, ++last_held_);
  held_.emplace_hint(held_.end(), last_held_, std::make_unique<Held>(std::move(held)));
  AskToBeServed();
}

void Outbox::Remove(uint64_t number) {
  const std::unique_ptr<Held> held = std::move(held_.extract(number).mapped());
  held_bytes_.Remove(held->bytes_left());
  held_by_handle_.erase({held->handle, number});
}

void Outbox::AskToBeServed() {
  if (!std::exchange(is_served_, true)) host_.Serve(lifetime_.Refer(*this));
  host_.RequestTurn();
}

void Outbox::MarkFramed(uint64_t own) {
  // Deliveries share a mark up to this many bytes.
  constexpr uint64_t kMarkBytes = 32 << 10;
  const Mark mark{host_.end_of_output(), own};
  if (!marks_.empty() && marks_.back().end / kMarkBytes == mark.end / kMarkBytes) {
    marks_.back() = mark;
  } else {
    marks_.push_back(mark);
  }
  AskToBeServed();
}

void Outbox::WriteTransfer(uint32_t handle, std::optional<uint32_t> id, uint64_t tag,
                           bool is_settled, bool more, std::string_view head,
                           std::string_view rest) {
  std::array<char, sizeof tag> tag_bytes{};
  boost::endian::store_big_u64(reinterpret_cast<unsigned char*>(tag_bytes.data()), tag);
  Transfer transfer{.handle = handle, .delivery_id = id, .settled = is_settled, .more = more};
  if (id) {
    transfer.delivery_tag = Binary{{tag_bytes.data(), tag_bytes.size()}};
    transfer.message_format = 0;
  }
  std::string& out = host_.buffer();
  const size_t start = BeginFrame(out, channel_);
  Append(transfer, out);
  EndFrame(out.append(head).append(rest), start);
  ++next_outgoing_id_;
  --remote_incoming_window_;
}

bool Outbox::can_frame() const {
  return !held_.empty() && host_.has_room() &&
         (held_.begin()->second->flow || remote_incoming_window_ > 0);
}

void Outbox::FrameHeld() {
  while (can_frame()) {
    Held& held = *held_.begin()->second;
    if (held.flow) {
      SendFlow(*held.flow);
    } else if (FrameNext(held)) {
      MarkFramed(held.end);
    } else {
      continue;
    }
    Remove(held_.begin()->first);
  }
}

bool Outbox::FrameNext(Held& held) {
  const size_t room = host_.frame_max() - kTransferOverhead;
  const size_t of_head = std::min(held.framed, held.head.size());
  const std::string_view head = std::string_view(held.head).substr(of_head, room);
  const std::string_view rest = held.rest.view().substr(held.framed - of_head, room - head.size());
  std::optional<uint32_t> id;
  if (held.framed == 0)
    id = unsettled_.Add(held.holder.value_or(WeakRef<Unsettled::Holder>()), held.tag);
  held.framed += head.size() + rest.size();
  held_bytes_.Remove(head.size() + rest.size());
  const bool is_last = held.framed == held.head.size() + held.rest.size();
  WriteTransfer(held.handle, id, held.tag, !held.holder, !is_last, head, rest);
  return is_last;
}

bool Outbox::OnWritten(uint64_t position) {
  const uint64_t before = outlet_.size.written;
  for (; !marks_.empty() && marks_.front().end <= position; marks_.pop_front())
    outlet_.size.written = marks_.front().own;
  outlet_.size.unwritten -= outlet_.size.written - before;
  outlet_.deliveries.OnWritten(outlet_.size.written);
  return is_served_ = !held_.empty() || !marks_.empty();
}

void Outbox::Forget(uint32_t handle) {
  for (auto next = held_by_handle_.lower_bound({handle, 0});
       next != held_by_handle_.end() && next->first == handle;
       next = held_by_handle_.lower_bound({handle, 0}))
    Remove(next->second);
  host_.RequestTurn();
}

void Outbox::SendFlow(Flow flow) {
  flow.next_incoming_id = incoming_.next_id();
  flow.incoming_window = incoming_.Renew();
  flow.next_outgoing_id = next_outgoing_id_;
  flow.outgoing_window = kOutgoingWindow;

  host_.Send(channel_, flow);
}

void Outbox::AddFlow(const Flow& flow) {
  held_.empty() ? SendFlow(flow) : Hold({.handle = flow.handle.value_or(0), .flow = flow});
}

void Outbox::OnFlow(const Flow& flow) {
  const uint32_t on_their_way = next_outgoing_id_ - flow.next_incoming_id.value_or(0);
  remote_incoming_window_ =
      flow.incoming_window -
      std::min(flow.incoming_window, on_their_way > INT32_MAX ? 0 : on_their_way);
  remote_outgoing_window_ = flow.outgoing_window;
}

void Outbox::OnTransfer(size_t bytes) {
  if (incoming_.OnFrame(bytes)) SendFlow();
}

void Outbox::HoldWindow(bool is_held) {
  if (incoming_.is_held() == is_held) return;
  incoming_.set_held(is_held);
  if (!is_held) SendFlow();
}

void Outbox::Describe(proto::SessionReport& report) const {
  report.set_next_incoming_id(incoming_.next_id());
  report.set_incoming_window(incoming_.left());
  report.set_next_outgoing_id(next_outgoing_id_);
  report.set_remote_incoming_window(remote_incoming_window_);
  report.set_remote_outgoing_window(remote_outgoing_window_);
}

void Outbox::Shrink() {
  outlet_.deliveries.Shrink();

  if (marks_.empty()) marks_.clear();
}

}  // namespace quorate::amqp10
