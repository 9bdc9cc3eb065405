#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "base/segment.h"
#include "broker/cluster/context/peer_message.h"

namespace quorate::cluster {

// Consecutive records of a stream, as a replica has sent them.
struct StreamPage {
  struct Record {
    // The offset after its last message.
    uint64_t end = 0;
    WallTime time;
    // As in broker/message/record.h.
    std::string_view encoded;
  };

  // Fills in the payloads of a proto::StreamAnswer. It copies the records below `shared_from`
  // bytes.
  static void Encode(std::span<const StoredMessage> records, size_t shared_from,
                     PeerMessage& answer);
  // Null if it is malformed. `offset` is the one that was asked for.
  static std::shared_ptr<const StreamPage> Decode(const PeerMessage& answer, uint64_t offset);

  uint64_t end() const { return records.back().end; }
  // From the one that holds `offset` on.
  std::span<const Record> From(uint64_t offset) const;

  // The stream has no other message from this offset to end().
  uint64_t begin = 0;
  // Not empty.
  std::vector<Record> records;
  std::vector<SharedBytes> buffers;
  size_t bytes = 0;
  // Where it and the next few pages end.
  std::vector<uint64_t> ends;
  // Of the whole stream, when it was read.
  uint64_t stream_end = 0;
  uint64_t last_chunk = 0;
};

}  // namespace quorate::cluster
