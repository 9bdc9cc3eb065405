#include "broker/session/producer.h"

#include <algorithm>

#include "base/lifetime.h"
#include "base/log.h"
#include "broker/auth/crypto.h"
#include "broker/cluster/client/gateway.h"
#include "broker/session/channel.h"
#include "broker/session/herald.h"

namespace quorate::session {

class Producer::Receiver final : public cluster::Publisher {
 public:
  explicit Receiver(Producer& producer) : producer_(producer) {}

  cluster::Gateway::Ticket Send(cluster::Gateway& gateway, std::span<const QueueRef> queues,
                                const message::Record& record, uint64_t tag,
                                const message::Receipt& receipt) {
    if (!receipt || gateway.version() < catalog::kLinksVersion)
      return gateway.Publish(queues, record, ref_, tag);

    return gateway.PublishOnce(queues, record, ref_, tag, receipt);
  }

  void OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) override {
    producer_.OnApplied(first_tag, count, bytes, refused);
  }

  void OnQueuesEnded(uint64_t first_tag, uint32_t count, size_t bytes) override {
    producer_.OnApplied(first_tag, count, bytes, /*refused=*/!producer_.overlooks_ended_queues_);
  }

  // No user's receipts can pass for another's, and so keep that one's messages from a queue.
  uint64_t OwnSeries(uint64_t given) {
    if (std::exchange(last_given_, given) == given) return last_own_;
    const std::string& user = producer_.channel_.session().rights().principal().name();
    const std::string digest = auth::Digest(EVP_sha256(), Text(given, " ", user));
    return last_own_ = ByteReader(digest).Fixed<uint64_t>();
  }

 private:
  Producer& producer_;
  uint64_t last_given_ = 0;
  uint64_t last_own_ = 0;
  Lifetime lifetime_;
  const WeakRef<cluster::Publisher> ref_ = lifetime_.Refer<cluster::Publisher>(*this);
};

Producer::Producer(Channel& channel, Observer& observer)
    : channel_(channel),
      observer_(observer),
      receiver_(std::make_unique<Receiver>(*this)),
      unfinished_(channel.session().usage().unfinished),
      held_bytes_(channel.session().usage().unfinished),
      unapplied_bytes_(channel.session().usage().unapplied),
      publisher_(channel.session().tally().publishers) {}

Producer::~Producer() = default;

bool Producer::CheckBodySize(uint64_t size) {
  const size_t limit = channel_.session().clients().options().max_message_size;
  return size <= limit ||
         channel_.Permits(PreconditionFailed(
             Text("message size ", size, " is larger than configured max size ", limit)));
}

bool Producer::Reserve(size_t bytes) {
  unfinished_.Set(bytes);
  return bytes == 0 || channel_.CheckUnfinishedBytes();
}

void Producer::Publish(const Publication& publication) {
  if (is_shipping_) {
    Send(publication);
    return;
  }
  const uint32_t shards = Shipment::CountShards(publication.queues);
  Ship(shards * Shipment::BytesOf(publication.record), shards, Sluice::Cargo::kMessage,
       [&] { Send(publication); });
}

void Producer::Commit(size_t bytes, size_t shards, absl::FunctionRef<void()> publish) {
  Ship(bytes, shards, Sluice::Cargo::kCommit,
       [&] { channel_.session().clients().gateway().Atomically(publish); });
}

void Producer::Ship(size_t bytes, size_t shards, Sluice::Cargo cargo,
                    absl::FunctionRef<void()> publish) {
  is_holding_ = !held_.empty() || !channel_.session().sluice().Admits(bytes, shards, cargo);
  if (is_holding_) held_.push_back({.cargo = cargo});
  is_shipping_ = true;
  publish();
  is_shipping_ = false;
  if (!std::exchange(is_holding_, false)) return;
  held_.back().on_sent = channel_.Await();
  held_bytes_.Add(held_.back().shipment.held_bytes());
  if (held_.size() == 1) AwaitSluice();
}

void Producer::AwaitSluice() {
  const Held& next = held_.front();
  channel_.session().sluice().Await(next.shipment.empty() ? 0 : next.shipment.next_bytes(),
                                    next.cargo, lifetime_,
                                    [this](bool is_admitted) { SendHeld(is_admitted); });
}

void Producer::SendHeld(bool is_admitted) {
  cluster::Gateway& gateway = channel_.session().clients().gateway();
  const auto send = [&] {
    held_.front().shipment.TakeNext([&](uint64_t tag, const auto& record, auto queues,
                                        const message::Receipt& receipt) {
      if (!is_admitted) return OnApplied(tag, /*count=*/1, /*bytes=*/0, /*refused=*/true);
      const cluster::Gateway::Ticket sent = receiver_->Send(gateway, queues, record, tag, receipt);
      unapplied_bytes_.Add(sent.bytes);
      // It was counted once, but some of its queues may have left that shard since.
      unapplied_count_ += sent.shards - 1;
      const uint64_t first_unconfirmed = next_tag_ - unconfirmed_.size();
      if (tag >= first_unconfirmed) unconfirmed_[tag - first_unconfirmed].shards += sent.shards - 1;
    });
  };
  if (!held_.front().shipment.empty()) {
    held_.front().cargo == Sluice::Cargo::kCommit ? gateway.Atomically(send) : send();
  }
  channel_.Wake();
  if (!held_.front().shipment.empty()) return AwaitSluice();

  held_bytes_.Remove(held_.front().shipment.held_bytes());
  Task on_sent = std::move(std::exchange(held_.front(), {}).on_sent);
  held_.pop_front();
  if (!held_.empty()) AwaitSluice();
  on_sent();
}

bool Producer::Send(const Publication& publication) {
  cluster::Gateway& gateway = channel_.session().clients().gateway();
  const message::Record& record = publication.record;
  const uint64_t tag = next_tag_++;
  cluster::Gateway::Ticket ticket;
  if (!publication.queues.empty()) {
    message::Receipt receipt = publication.receipt;
    if (receipt && !publication.has_brokers_receipt)
      receipt.series = receiver_->OwnSeries(receipt.series);
    channel_.session().gate().CountStored(Shipment::BytesOf(record) * publication.queues.size());
    if (is_holding_) {
      held_.back().shipment.Add(tag, record, publication.queues, receipt);
      ticket.shards = Shipment::CountShards(publication.queues);
    } else {
      ticket = receiver_->Send(gateway, publication.queues, record, tag, receipt);
    }
  }
  unapplied_count_ += ticket.shards;
  unapplied_bytes_.Add(ticket.bytes);
  bool replied = false;
  for (const std::string_view caller : publication.callers) {
    replied = gateway.SendReply(caller, record) || replied;
  }

  const bool routed = replied || !publication.queues.empty();
  Count(publication, routed);
  if (!routed && publication.mandatory) observer_.OnReturned(record);
  if (channel_.confirming()) {
    unconfirmed_.push_back({.shards = ticket.shards});
    // This bounds the list while one shard is stuck and the others are not.
    unapplied_bytes_.Add(sizeof(Unconfirmed));
    // Like RabbitMQ, it answers each unroutable message in turn, right after its return.
    if (ticket.shards == 0) SendConfirms();
  }
  return replied;
}

std::shared_ptr<const PublishReport> Producer::PublishWithReport(const Publication& publication) {
  cluster::Gateway& gateway = channel_.session().clients().gateway();
  const auto report = std::make_shared<PublishReport>(gateway.topology(), publication);
  gateway.Atomically([&] {
    report->CountArrivals(gateway);
    report->replied_ = Send(publication);
    report->CountArrivals(gateway);
  });
  return report;
}

void Producer::Count(const Publication& publication, bool routed) {
  Session& session = channel_.session();

  // Its front end knows how many messages it has.
  if (publication.record.format == message::Format::kChunk || publication.is_copy) return;
  if (session.connection() != nullptr && publisher_.amount() == 0) {
    publisher_.Set(1);
    if (ProtocolTally* tally = channel_.labelled_tally()) {
      publisher_of_protocol_.emplace(tally->publishers, 1);
    } else if (publication.record.format == message::Format::kAmqp10) {
      publisher_of_protocol_.emplace(session.tally().amqp10_publishers, 1);
    }
  }
  if (session.is_traced())
    session.clients().herald().TracePublish(session, channel_.number(), publication);
  session.clients().tallies().CountBody(publication.record.body.size());
  channel_.Count(&MessageTally::received);
  CountForExchange(publication);
  if (channel_.confirming()) channel_.Count(&MessageTally::received_confirm);
  if (routed) {
    // A direct reply has no queue.
    channel_.Count(&MessageTally::routed, std::max<size_t>(publication.queues.size(), 1));
  } else {
    channel_.Count(publication.mandatory ? &MessageTally::unroutable_returned
                                         : &MessageTally::unroutable_dropped);
  }
}

void Producer::CountForExchange(const Publication& publication) {
  if (exchange_tally_ == nullptr || counted_exchange_ != publication.record.exchange) {
    counted_exchange_ = publication.record.exchange;
    std::shared_ptr<ExchangeTally>& tally = channel_.session().tally().exchanges[counted_exchange_];
    if (tally == nullptr) tally = std::make_shared<ExchangeTally>();
    exchange_tally_ = tally;
  }
  ++exchange_tally_->received;
  exchange_tally_->routed += publication.queues.size();
}

void Producer::OnApplied(uint64_t first_tag, uint32_t count, size_t bytes, bool refused) {
  CHECK(count <= unapplied_count_ && first_tag + count <= next_tag_);
  unapplied_count_ -= count;
  unapplied_bytes_.Remove(bytes);
  channel_.session().OnApplied();
  refused_ = refused_ || refused;
  const uint64_t first_unconfirmed = next_tag_ - unconfirmed_.size();
  for (uint64_t tag = std::max(first_tag, first_unconfirmed); tag < first_tag + count; ++tag) {
    Unconfirmed& message = unconfirmed_[tag - first_unconfirmed];
    --message.shards;
    message.refused = message.refused || refused;
  }
  channel_.Wake();
  if (unapplied_count_ == 0 && on_all_applied_) std::exchange(on_all_applied_, nullptr)();
}

void Producer::SendConfirms() {
  while (!unconfirmed_.empty() && unconfirmed_.front().shards == 0) {
    const bool refused = unconfirmed_.front().refused;
    const auto* end = std::ranges::find_if(unconfirmed_, [&](const Unconfirmed& message) {
      return message.shards != 0 || message.refused != refused;
    });
    const auto count = static_cast<size_t>(end - unconfirmed_.begin());
    unconfirmed_.pop_front(count);
    unapplied_bytes_.Remove(count * sizeof(Unconfirmed));
    last_confirmed_number_ += count;
    if (!refused) channel_.Count(&MessageTally::confirmed, count);
    observer_.OnConfirmed(last_confirmed_number_, count, refused);
  }
}

void Producer::AwaitApplied() {
  if (unapplied_count_ > 0) on_all_applied_ = channel_.Await();
}

void Producer::Describe(proto::ChannelReport& report) const {
  report.set_unconfirmed(unconfirmed_.size());
}

void Producer::Shrink() {
  if (unconfirmed_.empty()) unconfirmed_.clear();
}

}  // namespace quorate::session
