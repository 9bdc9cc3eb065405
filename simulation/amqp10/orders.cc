#include "simulation/amqp10/orders.h"

#include <algorithm>
#include <utility>

namespace quorate::simulation {

namespace {

using amqp10::Code;
using amqp10::Value;
using message::amqp10::Section;

constexpr size_t kMostUnsettled = 20;
constexpr std::string_view kNote = "x-opt-failed";

// Its number is its message-id.
std::string BareMessage(uint64_t number, size_t padding) {
  std::string bytes;
  amqp10::Writer out(bytes);
  out.Begin(Section::kProperties);
  out.Compound(Code::kList32, [&] {
    out.Ulong(number);
    return 1;
  });
  out.Begin(number % 2 == 0 ? Section::kData : Section::kValue);
  out.Binary(std::string(padding, static_cast<char>(number)));
  return bytes;
}

}  // namespace

void OrderSender::OnStep() {
  if ((is_stopped_ && has_had_outcome_) || unsettled_.size() > kMostUnsettled) return;
  for (int count = world_.Pick({0, 0, 1, 3}); count > 0; --count) {
    const uint32_t id = next_id_++;
    const bool aborts = world_.OneIn(20);
    const std::string bytes =
        BareMessage(aborts ? UINT64_MAX : orders_.size(), world_.Pick({1, 1, 1500}));
    const size_t first_part = aborts || world_.OneIn(4) ? world_.Below(bytes.size() + 1) : 0;
    if (first_part > 0)
      SendTransfer({.delivery_id = id, .more = true},
                   std::string_view(bytes).substr(0, first_part));
    SendTransfer({.delivery_id = id, .aborted = aborts},
                 std::string_view(bytes).substr(first_part));
    if (aborts) continue;
    unsettled_[id] = orders_.size();
    orders_.push_back({bytes, link_});
  }
}

void OrderSender::OnDisposition(const amqp10::Disposition& disposition) {
  for (uint32_t id = disposition.first; id != disposition.last.value_or(disposition.first) + 1;
       ++id) {
    const auto order = unsettled_.extract(id);
    if (!order || !disposition.state.Is(amqp10::Accepted::kType))
      world_.Fail("delivery ", id, " got a wrong outcome");
    orders_[order.mapped()].is_accepted = has_had_outcome_ = true;
    world_.Count("transfers accepted");
  }
}

void OrderReceiver::OnAttached() { link_ = {}; }

void OrderReceiver::OnStep() {
  for (const auto& [id, number] : std::exchange(link_.held, {})) {
    if (!is_hurried_ && world_.OneIn(3)) {
      link_.held[id] = number;
    } else {
      Settle(id, number);
    }
  }
  if (!is_hurried_ && world_.OneIn(40)) return Reattach();
  if (link_.awaits_flow) return;
  const uint32_t credit = is_hurried_ ? 100 : world_.Pick({0, 1, 4, 30});
  const bool drains = is_hurried_ || world_.OneIn(5);
  link_.awaits_flow = drains || world_.OneIn(4);
  link_.limit = link_.delivery_count + credit;
  link_.highest_limit = std::max(link_.highest_limit, link_.limit);
  SendFlow({.handle = 0,
            .delivery_count = link_.delivery_count,
            .link_credit = credit,
            .drain = drains,
            .echo = link_.awaits_flow && !drains});
}

void OrderReceiver::Settle(uint32_t id, uint64_t number) {
  std::string outcome = amqp10::Encode(amqp10::Accepted());
  if (!is_hurried_ && world_.OneIn(5)) {
    std::string note;
    amqp10::Writer out(note);
    out.Compound(Code::kMap32, [&] {
      out.Symbol(kNote);
      out.Bool(true);
      return 2;
    });
    outcome = amqp10::Encode(
        amqp10::Modified{.delivery_failed = true, .message_annotations = Value::Of(note)});
    ++link_.failures[number];
  } else {
    orders_[number].was_taken = true;
  }
  Send(amqp10::Disposition{
      .role = amqp10::Role::kReceiver, .first = id, .settled = true, .state = Value::Of(outcome)});
}

void OrderReceiver::OnFlow(const amqp10::Flow& flow) {
  if (!is_open_) return;
  const uint32_t limit = std::max(link_.limit, link_.delivery_count);
  const uint32_t count = flow.drain ? limit : link_.delivery_count;
  if (!std::exchange(link_.awaits_flow, false) || link_.unfinished_id ||
      flow.delivery_count != count || flow.link_credit != limit - count) {
    world_.Fail("a flow does not agree with the ", link_.delivery_count, " deliveries before it");
  }
  has_drained_ = is_hurried_ && flow.drain && flow.available == 0U;
  link_.delivery_count = count;
  link_.highest_limit = limit;
  world_.Count("flows answered");
}

void OrderReceiver::OnTransfer(const amqp10::Transfer& transfer, std::string_view payload) {
  if (!link_.unfinished_id) link_.unfinished_id = transfer.delivery_id;
  link_.unfinished.append(payload);
  if (transfer.more) return;
  if (link_.delivery_count++ >= link_.highest_limit) world_.Fail("a transfer came without credit");
  const std::string bytes = std::exchange(link_.unfinished, {});
  const message::amqp10::Sections sections =
      message::amqp10::Sections::Split(bytes).value_or(message::amqp10::Sections());
  const uint64_t number = sections.properties.Items<1>()[0].AsUnsigned().value_or(UINT64_MAX);
  if (number >= orders_.size() || sections.bare != orders_[number].bytes)
    world_.Fail("a message came that nobody sent");
  Check(number, sections);
  link_.held[std::exchange(link_.unfinished_id, std::nullopt).value_or(0)] = number;
}

void OrderReceiver::Check(uint64_t number, const message::amqp10::Sections& sections) {
  Order& order = orders_[number];
  const auto [durable, priority, ttl, first_acquirer, delivery_count] = sections.header.Items<5>();
  if (first_acquirer.AsBool() == true) {
    if (order.was_delivered) world_.Fail("order ", number, " came again as if for the first time");
    if (std::exchange(link_.latest[order.link], number) > number)
      world_.Fail("order ", number, " was overtaken");
  }
  order.was_delivered = true;
  if (const auto failures = link_.failures.find(number); failures != link_.failures.end()) {
    if (delivery_count.AsUnsigned() < failures->second ||
        sections.annotations.Find(kNote).is_null())
      world_.Fail("order ", number, " has lost its failures or its annotation");
    world_.Count("modified transfers that came back");
  }
}

}  // namespace quorate::simulation
