#include "broker/mqtt/flows/retained_copier.h"

#include <algorithm>

namespace quorate::mqtt {

void RetainedCopier::Add(std::string_view filter) {
  proto::RegistryCommand::Search search;
  search.set_filter(std::string(filter));
  searches_.push_back(std::move(search));
  // Until the search has ended, nobody knows how many it will bring.
  outflow_.ExpectCopies(1);
}

void RetainedCopier::Advance() {
  // More would only push earlier copies out of a queue that has a limit.
  constexpr size_t kMostUnread = 256 << 10;
  if (is_searching_) return;
  while (!searches_.empty() && subscriptions_.Find(searches_.front().filter()) == nullptr)
    FinishSearch();
  if (searches_.empty()) return;
  is_paused_ = !host_.session().gate().WhyBlocked().empty() ||
               (pages_ > 0 && host_.output_size().unwritten > kMostUnread);
  if (is_paused_) return;
  is_searching_ = true;
  ++pages_;
  host_.registration().Search(searches_.front(),
                              [this](Host::Status status, const proto::RegistryReply& page) {
                                is_searching_ = false;
                                host_.channel().Wake();
                                if (host_.Passes(status) && host_.open()) OnPage(page);
                              });
}

void RetainedCopier::OnPage(const proto::RegistryReply& page) {
  const SubscriptionOptions* options = subscriptions_.Find(searches_.front().filter());
  if (options == nullptr) return FinishSearch();
  for (const proto::RetainedMessage& retained : page.found()) Copy(retained, *options);
  if (!page.found().empty()) host_.channel().producer().AwaitApplied();
  page.has_next() ? searches_.front().set_from(page.next()) : FinishSearch();
}

void RetainedCopier::Copy(const proto::RetainedMessage& retained,
                          const SubscriptionOptions& options) {
  ByteReader reader(retained.record());
  message::Record record = message::ReadRecord(reader);
  const catalog::Queue* queue = queues_.Find(options.qos);
  auto envelope = message::MqttEnvelope::Read(record.mqtt);
  if (!reader.ok() || queue == nullptr) return;
  envelope.qos = std::min(envelope.qos, options.qos);
  envelope.is_copy = true;
  envelope.identifier = options.identifier;
  envelope.version = retained.version();
  if (retained.has_expiry_ms()) {
    record.ttl = Duration(retained.expiry_ms());
    envelope.time = host_.clients().loop().WallNow();
  }
  std::string stamped;
  envelope.AppendTo(stamped);
  record.mqtt = stamped;
  outflow_.ExpectCopies(1);
  intake_.Get(host_, subscriptions_).PublishCopy(record, queue->ref);
}

void RetainedCopier::FinishSearch() {
  searches_.pop_front();
  outflow_.ExpectCopies(-1);
  if (!searches_.empty()) return;
  searches_.clear();
  pages_ = 0;
}

}  // namespace quorate::mqtt
