#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/fifo.h"
#include "broker/server/channel_host.h"

namespace quorate::server {

// What the parts of an open channel share: the ways to answer, to wait and to fail.
class ChannelContext {
 public:
  ChannelContext(ChannelHost& host, uint16_t number) : host_(host), number_(number) {}
  ChannelContext(const ChannelContext&) = delete;
  ChannelContext& operator=(const ChannelContext&) = delete;

  ChannelHost& host() { return host_; }
  const Client& client() const { return host_.client(); }
  cluster::Gateway& gateway() { return host_.services().gateway; }
  cluster::TopologyAdmin& admin() { return host_.services().admin; }
  const Options& options() { return host_.services().options; }
  Access& access() { return host_.tenancy().access; }
  VhostTally& vhost_tally() { return *host_.tenancy().tally; }

  void Count(MessageTally::Counter counter, uint64_t count = 1) {
    tally_.*counter += count;
    vhost_tally().messages.*counter += count;
  }
  const MessageTally& tally() const { return tally_; }

  template <typename Method>
  void Send(const Method& method) {
    host_.Send(number_, method);
  }
  template <typename Method>
  void Send(const Method& method, std::string_view properties, std::string_view body) {
    Send(method);
    SendContentHeader(properties, body.size());
    amqp::AppendBody(host_.output().buffer(), number_, body, client().frame_max);
  }
  template <typename Method>
  void Send(const Method& method, std::string_view properties, SharedBytes body) {
    Send(method);
    SendContentHeader(properties, body.size());
    host_.output().AppendBody(number_, std::move(body), client().frame_max);
  }
  template <typename Method>
  void Reply(bool no_wait, const Method& method) {
    if (!no_wait) Send(method);
  }

  // Makes a callback that runs `then`, unless the channel has gone. The channel handles no frame,
  // and does not close, until the callback has been called.
  template <typename Then>
  auto Await(Then then) {
    ++waits_;
    return [self = std::weak_ptr(self_), then = std::move(then)](const auto&... results) mutable {
      const auto alive = self.lock();
      if (alive == nullptr) return;
      then(results...);
      (*alive)->EndWait();
    };
  }
  auto Await() {
    return Await([](const auto&... /*results*/) {});
  }
  // Runs `then`, perhaps at once, when every such callback has been called.
  void AfterWaits(Task then);
  bool waiting() const { return waits_ > 0; }

  void Wake() { host_.Wake(number_); }

  // The method being handled, which an error will name.
  void set_method(amqp::MethodId method) { method_ = method; }
  // Closes the channel, or the connection if the code says so. Only the first error counts.
  void Fail(amqp::Error error);
  // The same for an error that no method caused.
  void FailUnprompted(amqp::Error error);
  // Fails, and returns false, if there is a refusal.
  bool Permits(std::optional<amqp::Error> refusal);
  const std::optional<Failure>& failure() const { return failure_; }

  // Fails, and returns false, if the connection holds too much in unfinished messages and open
  // transactions.
  bool CheckUnfinishedBytes();

  uint64_t NextDeliveryTag() { return ++last_delivery_tag_; }

  void set_last_declared_queue(std::string_view name) { last_declared_queue_ = name; }
  // An empty name means the queue last declared here. Fails, and returns nothing, if there is none.
  std::optional<std::string_view> ResolveQueueName(std::string_view name);

 private:
  void SendContentHeader(std::string_view properties, size_t body_size);
  void EndWait();

  ChannelHost& host_;
  const uint16_t number_;
  // Callbacks hold it weakly.
  const std::shared_ptr<ChannelContext*> self_ = std::make_shared<ChannelContext*>(this);
  size_t waits_ = 0;
  Fifo<Task> after_waits_;
  amqp::MethodId method_ = 0;
  std::optional<Failure> failure_;
  uint64_t last_delivery_tag_ = 0;
  std::string last_declared_queue_;
  MessageTally tally_;
};

}  // namespace quorate::server
