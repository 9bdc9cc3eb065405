// An input's parts are what two clients do to a whole node. Each starts with the letter of an
// action.

#include <algorithm>
#include <deque>

#include "base/log.h"
#include "broker/amqp091/testing/rig.h"
#include "fuzzing/lone_node.h"
#include "fuzzing/target.h"

namespace quorate::fuzzing {
namespace {

// NOLINTNEXTLINE(google-build-using-namespace): it names dozens of methods.
using namespace amqp091;
// NOLINTNEXTLINE(google-build-using-namespace)
using namespace amqp091::testing;
using fields::FieldValue;
using fields::Table;
using message::Properties;

enum class Action : char {
  kConnect = 'c',
  kConnectAndLogIn = 'l',
  // Then a type, the low byte of a channel, and a payload.
  kSendFrame = 'f',
  // The same, but the broker has no turn before the next action.
  kPipelineFrame = 'p',
  kSendBytes = 'b',
  // Then a count of steps.
  kWait = 'w',
  kSwitchClient = 's',
  kToggleReading = 'r',
  kDisconnect = 'd',
};

constexpr Duration kWaitStep{20};
constexpr Duration kLongestStory = std::chrono::seconds(15);
constexpr size_t kMostConnections = 16;

class Conversation {
 public:
  void Do(std::string_view part) {
    ByteReader reader(part);
    switch (const auto action = static_cast<Action>(reader.Fixed<uint8_t>())) {
      case Action::kConnect:
      case Action::kConnectAndLogIn:
        if (wires_.size() < kMostConnections) Connect(action == Action::kConnectAndLogIn);
        break;
      case Action::kSendFrame:
      case Action::kPipelineFrame: {
        std::string frame;
        AppendFrame(frame, {static_cast<FrameType>(reader.Fixed<uint8_t>()),
                            reader.Fixed<uint8_t>(), reader.rest()});
        Send(frame);
        if (action == Action::kPipelineFrame) return;
        break;
      }
      case Action::kSendBytes:
        Send(reader.rest());
        break;
      case Action::kWait: {
        const Duration span = std::min(kWaitStep * reader.Fixed<uint8_t>(), time_left_);
        time_left_ -= span;
        node_.Elapse(span);
        break;
      }
      case Action::kSwitchClient:
        std::swap(current_, other_);
        break;
      case Action::kToggleReading:
        if (current_ != nullptr) SetRoom(*current_, current_->room == 0 ? SIZE_MAX : 0);
        break;
      case Action::kDisconnect:
        if (current_ != nullptr) Disconnect(*current_);
        break;
    }
    node_.Elapse();
  }

  // Whatever happened, nothing may be left of the clients, and the node must serve a new one.
  // Returns whether no client was told of an error.
  bool Finish() {
    bool clean = true;
    for (Wire& wire : wires_) {
      SetRoom(wire, SIZE_MAX);
      node_.Elapse();
      const Ids ids = Received(wire);
      clean = clean && std::ranges::count(ids, ConnectionClose::kId) == 0 &&
              std::ranges::count(ids, ChannelClose::kId) == 0;
      Disconnect(wire);
    }
    for (Duration waited{}; node_.connection_count() > 0; waited += kWaitStep) {
      CHECK(waited < kLongestStory);
      node_.Elapse(kWaitStep);
    }

    Connect(/*log_in=*/true);
    Send(Frames(1, QueueDeclare{.durable = true}, BasicGet{}));
    node_.Elapse(kWaitStep);
    CHECK(Received(*current_).back() == BasicGetEmpty::kId);
    return clean;
  }

 private:
  static Ids Received(const Wire& wire) {
    Ids ids;
    std::string_view rest = wire.written;
    if (rest == kProtocolHeader) return ids;
    while (!rest.empty()) {
      const ParsedFrame parsed = ParseFrame(rest, kFrameMax);
      CHECK(parsed.status == ParsedFrame::Status::kOk);
      if (parsed.frame.type == FrameType::kMethod) ids.push_back(IdOf(parsed.frame.payload));
      rest.remove_prefix(parsed.size);
    }
    return ids;
  }

  static void SetRoom(Wire& wire, size_t room) {
    const bool was_full = std::exchange(wire.room, room) == 0;
    if (was_full && room > 0 && wire.observer != nullptr) wire.observer->OnWritable();
  }

  static void Disconnect(Wire& wire) {
    if (wire.observer == nullptr || std::exchange(wire.peer_gone, true)) return;
    if (wire.reading) wire.observer->OnDisconnected();
  }

  void Connect(bool log_in) {
    current_ = &wires_.emplace_back();
    node_.Connect(*current_);
    if (log_in) Send(Greeting(/*heartbeat=*/0));
    node_.Elapse();
  }

  void Send(std::string_view bytes) {
    if (current_ == nullptr || current_->peer_gone || bytes.empty()) return;
    if (!current_->reading) node_.Elapse();
    if (current_->observer != nullptr && current_->reading) current_->observer->OnRead(bytes);
  }

  std::deque<Wire> wires_;
  LoneNode node_;
  Wire* current_ = nullptr;
  Wire* other_ = nullptr;
  Duration time_left_ = kLongestStory;
};

bool RunConnection(std::string_view input) {
  Conversation conversation;
  for (const std::string_view part : SplitParts(input)) conversation.Do(part);
  return conversation.Finish();
}

class ConnectionStory {
 public:
  ConnectionStory& Do(Action action, std::string_view rest = "") {
    parts_.push_back(Text(std::string(1, static_cast<char>(action)), rest));
    return *this;
  }

  template <typename... Methods>
  ConnectionStory& Send(uint16_t channel, const Methods&... methods) {
    return SendFrames(Frames(channel, methods...));
  }

  ConnectionStory& Publish(const BasicPublish& method, const Properties& properties = {}) {
    std::string frames = Frames(1, method);
    AppendContent(frames, 1, properties.Encode(), "body", kFrameMax);
    return SendFrames(frames);
  }

  ConnectionStory& SendFrames(std::string_view frames) {
    while (!frames.empty()) {
      const auto [status, size, frame] = ParseFrame(frames, kFrameMax);
      const std::string prefix = {static_cast<char>(frame.type), static_cast<char>(frame.channel)};
      Do(Action::kSendFrame, Text(prefix, frame.payload));
      frames.remove_prefix(size);
    }
    return *this;
  }

  std::string Finish() const { return JoinParts(parts_); }

 private:
  std::vector<std::string> parts_;
};

Table TableOf(std::initializer_list<std::pair<std::string_view, FieldValue>> entries) {
  Table table;
  for (const auto& [name, value] : entries) table.Set(name, value);
  return table;
}

ConnectionStory WithQueue(const Table& arguments = {}) {
  ConnectionStory story;
  story.Do(Action::kConnectAndLogIn)
      .Send(1, QueueDeclare{.queue = "q", .durable = true, .arguments = arguments.view()});
  return story;
}

std::string Handshake() {
  return ConnectionStory()
      .Do(Action::kConnect)
      .Do(Action::kSendBytes, kProtocolHeader)
      .SendFrames(Greeting(/*heartbeat=*/1).substr(kProtocolHeader.size()))
      .Send(1, ChannelFlow{true}, AccessRequest{}, ChannelClose{})
      .Do(Action::kWait, "\x20")
      .Send(0, ConnectionClose{})
      .Finish();
}

std::string Routing(std::string_view type, const Table& arguments, std::string_view key) {
  const Table headers = TableOf({{"x-delay", FieldValue::Integer(30)},
                                 {"x-match", FieldValue::String("any")},
                                 {"BCC", FieldValue::Array(std::vector{FieldValue::String("q")})}});
  return WithQueue()
      .Send(
          1, ExchangeDeclare{.exchange = "e", .type = type, .arguments = arguments.view()},
          QueueBind{.queue = "q", .exchange = "e", .routing_key = key, .arguments = headers.view()},
          ExchangeBind{.destination = "e", .source = "amq.fanout"}, ConfirmSelect{})
      .Publish({.exchange = "e", .routing_key = "a.b", .mandatory = true},
               {.headers = headers.view()})
      .Do(Action::kWait, "\5")
      .Send(1, ExchangeUnbind{.destination = "e", .source = "amq.fanout"},
            QueueUnbind{.queue = "q", .exchange = "e"}, QueuePurge{.queue = "q"},
            ExchangeDelete{.exchange = "e"}, QueueDelete{.queue = "q"})
      .Finish();
}

std::string Consuming(const Table& arguments) {
  const Table headers = TableOf({{"x-deduplication-header", FieldValue::String("1")}});
  const Table terms = TableOf(
      {{"x-priority", FieldValue::Integer(1)}, {"x-consumer-timeout", FieldValue::Integer(100)}});
  return WithQueue(arguments)
      .Send(1, QueueDeclare{.queue = "d", .auto_delete = true})
      .Publish({.routing_key = "q"}, {.headers = headers.view(), .priority = 1, .expiration = "90"})
      .Publish({.routing_key = "q"})
      .Send(1, BasicGet{.queue = "q"}, BasicReject{.delivery_tag = 1, .requeue = true},
            BasicQos{.prefetch_count = 1, .global = true},
            BasicConsume{.queue = "q", .consumer_tag = "c", .arguments = terms.view()},
            BasicNack{.multiple = true}, BasicRecover{true})
      .Do(Action::kSwitchClient)
      .Do(Action::kConnectAndLogIn)
      .Send(2, BasicConsume{.queue = "d", .no_ack = true})
      .Do(Action::kToggleReading)
      .Do(Action::kWait, "\x30")
      .Do(Action::kDisconnect)
      .Do(Action::kSwitchClient)
      .Send(1, BasicAck{.multiple = true}, BasicCancel{"c"})
      .Finish();
}

std::vector<std::string> ConnectionSeeds() {
  const auto text = FieldValue::String;
  const auto number = FieldValue::Integer;
  constexpr std::string_view kReplies = "amq.rabbitmq.reply-to";
  return {
      Handshake(),
      Routing("topic", TableOf({{"alternate-exchange", text("amq.fanout")}}), "#.*.b"),
      Routing("headers", {}, ""),
      Routing("x-consistent-hash", TableOf({{"hash-header", text("x-delay")}}), "2"),
      Routing("x-delayed-message", TableOf({{"x-delayed-type", text("direct")}}), "a.b"),
      Consuming(TableOf({{"x-dead-letter-exchange", text("")},
                         {"x-dead-letter-routing-key", text("d")},
                         {"x-message-ttl", number(200)},
                         {"x-max-length", number(1)},
                         {"x-overflow", text("reject-publish-dlx")}})),
      Consuming(TableOf({{"x-queue-type", text("quorum")},
                         {"x-delayed-retry-type", text("all")},
                         {"x-delayed-retry-min", number(20)},
                         {"x-delivery-limit", number(1)},
                         {"x-single-active-consumer", FieldValue::Bool(true)},
                         {"x-message-deduplication", FieldValue::Bool(true)},
                         {"x-expires", number(2000)}})),
      WithQueue()
          .Send(1, TxSelect{}, QueueDeclare{.exclusive = true},
                BasicConsume{.queue = kReplies, .no_ack = true})
          .Publish({.routing_key = "q"}, {.reply_to = kReplies})
          .Send(1, TxCommit{}, BasicGet{.queue = "q"}, BasicAck{1}, TxRollback{})
          .Finish(),
  };
}

}  // namespace

const Target kConnection{"connection", RunConnection, ConnectionSeeds};

}  // namespace quorate::fuzzing
