#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/coding.h"
#include "broker/message/record.h"

namespace quorate::message {

// One message, or a batch of them that its publisher may have compressed, as the stream protocol
// has it. It views the bytes that it was read from.
struct Entry {
  // Takes one from `reader`, which fails if there is none.
  static Entry Read(ByteReader& reader) {
    constexpr uint8_t kBatchBit = 0x80;
    const std::string_view start = reader.rest();
    Entry entry;
    if (!start.empty() && (start.front() & kBatchBit) != 0) {
      entry.codec = (reader.Fixed<uint8_t>() >> 4) & 7;
      entry.messages = reader.Fixed<uint16_t>();
      entry.plain_size = reader.Fixed<uint32_t>();
    }
    entry.payload = reader.Bytes(reader.Fixed<uint32_t>());
    entry.encoded = start.substr(0, start.size() - reader.rest().size());
    return entry;
  }

  bool is_batch() const { return codec.has_value(); }

  std::string_view encoded;
  std::string_view payload;
  uint32_t messages = 1;
  // These two are for a batch.
  std::optional<uint8_t> codec;
  uint32_t plain_size = 0;
};

// Entries of a stream in the form that its clients read, so that they are sent as they are stored.
// A record has them as its body, and the rest of this as its properties. It views that record.
struct Chunk {
  // The numbers are saved.
  enum class Filtering : uint8_t {
    kSomeHaveNoValue = 0,
    kAllHaveValues = 1,
    // It was copied from a broker that does not tell.
    kUnknown = 2,
  };

  // Nothing if the record is no chunk. It does not look at the entries.
  static std::optional<Chunk> Of(const Record& record);
  // The result views `properties`, which is written over.
  Record ToRecord(std::string& properties) const;

  // Whether the entries agree with the counts and the CRC.
  bool IsSound() const;

  std::string_view data;
  uint16_t entries = 0;
  uint32_t messages = 0;
  // Zlib's CRC-32, of `data`.
  uint32_t crc = 0;
  Filtering filtering = Filtering::kSomeHaveNoValue;
  // HashOfFilterValue() of the distinct values, four bytes each.
  std::string_view filter_hashes;

  // Empty if the publisher wants no deduplication.
  std::string_view publisher;
  // With a publisher: its id for each entry, as a varint of the step from the one before, or from
  // zero. They rise.
  std::string_view id_steps;
  uint64_t last_id = 0;
};

// How many offsets the record takes in a stream. Zero for a malformed chunk.
uint32_t CountMessages(const Record& record);

uint32_t HashOfFilterValue(std::string_view value);

// Encodes the record of a chunk without the entries whose ids are at most `highest_id`.
std::string WithoutDuplicates(const Chunk& chunk, uint64_t highest_id);

// Collects entries into a chunk. Reuse one to spare allocations.
class ChunkBuilder {
 public:
  // A slow reader's connection holds up to one chunk, and a credit buys one.
  static constexpr size_t kUsualBytes = 64 << 10;
  static constexpr uint16_t kMostEntries = 8192;

  bool empty() const { return entries_ == 0; }

  // Some clients can read a batch only in a chunk of its own.
  bool HasRoomFor(const Entry& entry) const {
    return empty() || (!has_batch_ && !entry.is_batch() && entries_ < kMostEntries &&
                       data_.size() + entry.encoded.size() <= kUsualBytes);
  }

  void Add(const Entry& entry) {
    data_.append(entry.encoded);
    ++entries_;
    messages_ += entry.messages;
    has_batch_ = entry.is_batch();
  }

  // These two describe the entry that was added last. An id must be above last_id().
  void NoteFilterValue(std::string_view value) { hashes_.push_back(HashOfFilterValue(value)); }
  void NoteId(uint64_t id);
  std::optional<uint64_t> last_id() const { return last_id_; }

  // It lasts until Clear(). With a publisher, every entry needs an id.
  Chunk Finish(std::string_view publisher = "");
  void Clear();
  // Frees the memory that it is not using.
  void Shrink() { data_.shrink_to_fit(); }

 private:
  std::string data_;
  uint16_t entries_ = 0;
  uint32_t messages_ = 0;
  bool has_batch_ = false;
  std::vector<uint32_t> hashes_;
  std::string encoded_hashes_;
  std::string id_steps_;
  std::optional<uint64_t> last_id_;
};

}  // namespace quorate::message
