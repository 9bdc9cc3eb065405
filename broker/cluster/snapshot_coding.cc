#include "broker/cluster/snapshot_coding.h"

#include <string>
#include <utility>

#include "base/coding.h"

namespace quorate::cluster {

proto::Snapshot::Offer EncodeOffer(const storage::Checkpoint& checkpoint) {
  proto::Snapshot::Offer offer;
  offer.set_index(checkpoint.applied.index.value());
  offer.set_term(checkpoint.applied.term.value());
  offer.set_configuration(std::string(raft::EncodeConfiguration(checkpoint.configuration).view()));
  return offer;
}

std::optional<storage::Checkpoint> DecodeOffer(const proto::Snapshot::Offer& offer) {
  absl::StatusOr<raft::Configuration> configuration =
      raft::DecodeConfiguration(offer.configuration());
  if (!configuration.ok()) return std::nullopt;
  const raft::Position position{Term(offer.term()), Index(offer.index())};
  return storage::Checkpoint{position, *std::move(configuration), position};
}

SharedBytes EncodeMessages(std::span<const StoredMessage> messages) {
  std::string payload;
  for (const StoredMessage& message : messages) {
    PutVarint(payload, message.meta.id);
    PutVarint(payload, message.meta.body_size);
    PutVarint(payload, message.meta.deadline.time_since_epoch().count());
    PutVarint(payload, message.record.size());
    payload.append(message.record.view());
  }
  return SharedBytes(std::move(payload));
}

std::optional<LaneMessages> DecodeMessages(const proto::Snapshot::Range& range,
                                           const SharedBytes& payload) {
  LaneMessages lane{LaneOf(range), {}};
  uint64_t lowest = range.begin();
  for (ByteReader reader(payload.view()); !reader.empty();) {
    StoredMessage& message = lane.messages.emplace_back();
    message.meta.id = reader.Varint();
    message.meta.body_size = reader.Varint();
    message.meta.deadline = WallTime(Duration(static_cast<int64_t>(reader.Varint())));
    message.record = payload.Share(reader.Bytes(reader.Varint()));
    message.meta.record_size = message.record.size();
    if (!reader.ok() || message.meta.id < lowest || message.meta.id >= range.end()) {
      return std::nullopt;
    }
    lowest = message.meta.id + 1;
  }
  return lane;
}

}  // namespace quorate::cluster
