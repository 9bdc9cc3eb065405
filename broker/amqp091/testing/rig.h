#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/connection.h"
#include "broker/message/properties.h"
#include "broker/session/testing/doubles.h"

namespace quorate::amqp091::testing {

using message::kNoProperties;
using session::Census;
using session::testing::FakeSocket;
using session::testing::ScriptedGateway;
using session::testing::Wire;
using Ids = std::vector<MethodId>;

inline constexpr uint32_t kFrameMax = 131072;

template <typename... Methods>
std::string Frames(uint16_t channel, const Methods&... methods) {
  std::string bytes;
  (AppendMethod(bytes, channel, methods), ...);
  return bytes;
}

inline std::string PublishFrames(std::string_view queue, std::string_view body = "body",
                                 const message::Properties& properties = {}) {
  std::string bytes = Frames(1, BasicPublish{.routing_key = queue});
  AppendContent(bytes, 1, properties.Encode(), body, kFrameMax);
  return bytes;
}

inline std::string Greeting(uint16_t heartbeat, std::string_view mechanism = "PLAIN") {
  fields::Table capabilities;
  for (const char* name :
       {"authentication_failure_close", "consumer_cancel_notify", "connection.blocked"}) {
    capabilities.Set(name, fields::FieldValue::Bool(true));
  }
  fields::Table properties;
  properties.Set("capabilities", fields::FieldValue::Nested(capabilities.view()));
  const ConnectionStartOk login{properties.view(), mechanism, {{"\0guest\0guest", 12}}, "en_US"};
  return Text(kProtocolHeader,
              Frames(0, login, ConnectionTuneOk{100, kFrameMax, heartbeat}, ConnectionOpen{"/"}),
              Frames(1, ChannelOpen{}), Frames(2, ChannelOpen{}));
}

// One client of a broker that has the queues "a" and "b".
class Rig {
 public:
  explicit Rig(size_t memory_limit = SIZE_MAX) : memory(memory_limit) {
    SetLogLevel(LogLevel::kOff);
    uint64_t shard = 2;
    for (const char* name : {"a", "b"}) {
      proto::TopologyCommand command;
      proto::QueueDefinition& queue = *command.mutable_declare_queue();
      queue.set_vhost("/");
      queue.set_name(name);
      queue.set_durable(true);
      *queue.mutable_address() = catalog::ToProto(QueueRef{GroupId(shard++), QueueId(1)});
      CHECK(gateway.catalog.Apply(command).changed());
    }
  }

  void Connect(bool loopback = true) {
    Connection::Accept(connections, gatekeeper, amqp, std::make_unique<FakeSocket>(wire),
                       {{"client", 1}, {"broker", 2}, loopback});
  }
  // With channels 1 and 2.
  void Open(uint16_t heartbeat = 0) {
    Connect();
    Write(Greeting(heartbeat));
    CHECK(Received().back() == ChannelOpenOk::kId);
  }
  void Write(std::string_view bytes) {
    CHECK(wire.observer != nullptr && wire.reading);
    wire.observer->OnRead(bytes);
    Elapse();
  }
  void Elapse(Duration span = Duration(0)) { gateway.manual_loop.RunFor(span); }
  void AnswerCalls() {
    gateway.AnswerCalls();
    Elapse();
  }

  void Subscribe(BasicConsume method = {}) {
    method.queue = "a";
    Write(Frames(1, method));
    AnswerCalls();
    CHECK(Received() == Ids{BasicConsumeOk::kId});
  }
  void Deliver(uint64_t number, uint64_t cost = 1) {
    gateway.consumers.begin()->second->OnDelivery(
        {.number = number, .cost = cost, .record = {.properties = kNoProperties, .body = "job"}});
    Elapse();
  }

  // The methods that have come since the last call.
  Ids Received() {
    Elapse();
    Ids ids;
    for (ParsedFrame parsed;
         (parsed = ParseFrame(wire.written, SIZE_MAX)).status == ParsedFrame::Status::kOk;
         wire.written.erase(0, parsed.size)) {
      if (parsed.frame.type != FrameType::kMethod) continue;
      ids.push_back(IdOf(parsed.frame.payload));
      latest_[ids.back()] = parsed.frame.payload;
    }
    return ids;
  }
  template <typename Method>
  Method Latest() {
    return ParseMethod<Method>(latest_[Method::kId]).value_or(Method());
  }
  bool closed() const { return wire.observer == nullptr; }

  Wire wire;
  ScriptedGateway gateway;
  session::Options options;
  Options amqp;
  auth::Gatekeeper gatekeeper{{.hashing = auth::Hashing::kSha256}};
  // Of the one other node, which answers at once.
  Census elsewhere{2, nullptr};
  Census census{
      1, [this](const std::string& question, auto done) {
        done({SharedBytes(census.Answer(question)), SharedBytes(elsewhere.Answer(question))});
      }};
  session::MemoryBudget memory;
  session::Tenants tenants{1};
  session::LoopClients connections{gateway, census, tenants, memory, options};

 private:
  std::map<MethodId, std::string> latest_;
};

}  // namespace quorate::amqp091::testing
