#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/lifetime.h"
#include "broker/amqp10/codec/address.h"
#include "broker/amqp10/codec/performatives.h"
#include "broker/amqp10/wire/host.h"
#include "broker/amqp10/wire/outbox.h"
#include "broker/session/channel.h"

namespace quorate::amqp10 {

class ManagementResponses;

// A session, as its links see it.
class LinkHost {
 public:
  virtual ~LinkHost() = default;
  virtual Host& host() = 0;
  virtual uint16_t channel() const = 0;
  virtual Outbox& outbox() = 0;
  // One of them has that many more bytes waiting to be published, or fewer.
  virtual void CountParked(size_t added, size_t removed) = 0;
  // Null unless one of that name is attached.
  virtual ManagementResponses* FindResponses(std::string_view name) = 0;
  // Ends the session. Only the first fault counts.
  virtual void Fail(Fault fault) = 0;
  virtual void OnLinkFinished(uint32_t handle) = 0;
};

// One link, from the client's attach until both sides have detached. It does its work on a channel
// of its own, and has the handle that the client chose.
//
// The client hears of its end only when all that it did is applied or undone.
class Link : public Part, protected session::Channel::Observer {
 public:
  // `attach` is the encoding of one.
  Link(LinkHost& owner, std::string_view attach);
  // Tells the cluster nothing: see End().
  ~Link() override;

  // Answers the attach, at once or later.
  void Start();
  virtual void OnFlow(const Flow& flow) = 0;
  virtual void OnTransfer(const Transfer& transfer, std::string_view payload);
  void OnDetach(const Detach& detach);
  // The session is ending, so it says nothing more. It first finishes with the transfers that it
  // has, unless it `gives_up`.
  void End(bool gives_up);
  void Advance() final;
  // Every LoopClients::kTick.
  virtual void Tick() {}
  virtual void Describe(proto::SessionReport::Link& report) const;

  const Attach& request() const { return request_; }
  bool attached() const { return state_ == State::kAttached && !fault_ && !gives_up_; }
  bool was_detached_by_client() const { return client_closes_.has_value(); }

 protected:
  // --- What a kind of link provides.
  // Must lead to Answer() or Fail().
  virtual void Open() = 0;
  // Does what it can while it is attached.
  virtual void Step() {}
  // Whether it has finished with what the client has sent.
  virtual bool is_idle() const { return true; }
  // Whether it waits for something beside its channel, and so cannot end even by a fault.
  virtual bool is_busy() const { return false; }
  // Before its channel is released.
  virtual void Release(bool /*was_detached*/) {}

  // --- What it may use.
  Host& host() const { return owner_.host(); }
  session::Session& session() const { return work_.session(); }
  uint8_t settle_mode() const { return request_.snd_settle_mode.value_or(kMixed); }
  // Whether it is ending without regard to what the client still sends.
  bool has_failed() const { return fault_ || gives_up_; }
  // The broker's attach, with the client's termini.
  Attach UsualAnswer() const;
  void Answer(const Attach& answer);
  // Detaches it. As in RabbitMQ, the lack of a permission ends its session instead.
  void Fail(Fault fault);
  void OnWoken() final { host().Wake(*this); }
  void OnFailed(const Error& error, bool prompted) override;

  // These two run `then` unless they fail it. The first makes a queue that ends with the link.
  void DeclareOwnQueue(Task then);
  void EnsureQueue(const std::string& name, Task then);
  const std::string& own_queue() const { return own_queue_; }
  // The terminus of that queue or of a direct reply address, at `address`. `kept` holds its parts.
  template <typename Terminus>
  static void MakeDynamic(Terminus& terminus, std::string_view address, std::string& kept) {
    kept = DynamicNodeProperties();
    terminus.address = address;
    terminus.durable = terminus.timeout = 0;
    terminus.expiry_policy = Symbol{"link-detach"};
    terminus.dynamic_node_properties = Value::Of(kept);
  }

  LinkHost& owner_;
  session::Channel work_;
  // What it holds beside its channel.
  session::Share bytes_;

 private:
  enum class State : uint8_t { kAttaching, kAttached, kReleasing, kDetached };

  static std::string DynamicNodeProperties();
  void BeginReleasing();
  void SendDetach();

  const std::string encoded_request_;
  const Attach request_;
  State state_ = State::kAttaching;
  bool was_answered_ = false;
  std::optional<Fault> fault_;
  // From the client's detach.
  std::optional<bool> client_closes_;
  bool session_ends_ = false;
  bool gives_up_ = false;
  std::string own_queue_;
  session::Share counted_;
};

}  // namespace quorate::amqp10
