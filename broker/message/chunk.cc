#include "broker/message/chunk.h"

#include <libdeflate.h>

#include <algorithm>

namespace quorate::message {

namespace {

uint32_t CrcOf(std::string_view bytes) { return libdeflate_crc32(0, bytes.data(), bytes.size()); }

}  // namespace

std::optional<Chunk> Chunk::Of(const Record& record) {
  if (record.format != Format::kChunk) return std::nullopt;
  ByteReader reader(record.properties);
  Chunk chunk{.data = record.body};
  chunk.entries = reader.Fixed<uint16_t>();
  chunk.messages = reader.Fixed<uint32_t>();
  chunk.crc = reader.Fixed<uint32_t>();
  chunk.filtering = static_cast<Filtering>(reader.Fixed<uint8_t>());
  chunk.filter_hashes = reader.Bytes(reader.Varint());
  chunk.publisher = reader.Bytes(reader.Fixed<uint8_t>());
  chunk.last_id = reader.Varint();
  chunk.id_steps = reader.rest();
  if (!reader.ok() || chunk.messages == 0 || chunk.filtering > Filtering::kUnknown)
    return std::nullopt;
  return chunk;
}

Record Chunk::ToRecord(std::string& properties) const {
  properties.clear();
  PutFixed(properties, entries);
  PutFixed(properties, messages);
  PutFixed(properties, crc);
  PutFixed(properties, static_cast<uint8_t>(filtering));
  PutVarint(properties, filter_hashes.size());
  properties.append(filter_hashes);
  PutFixed(properties, static_cast<uint8_t>(publisher.size()));
  properties.append(publisher);
  PutVarint(properties, last_id);
  properties.append(id_steps);
  return {.properties = properties, .body = data, .format = Format::kChunk};
}

bool Chunk::IsSound() const {
  ByteReader reader(data);
  uint64_t found = 0;
  for (uint16_t i = 0; i < entries; ++i) found += Entry::Read(reader).messages;
  return reader.ok() && reader.empty() && found == messages && CrcOf(data) == crc;
}

uint32_t CountMessages(const Record& record) {
  return record.format == Format::kChunk ? Chunk::Of(record).value_or(Chunk()).messages : 1;
}

uint32_t HashOfFilterValue(std::string_view value) { return CrcOf(value); }

std::string WithoutDuplicates(const Chunk& chunk, uint64_t highest_id) {
  ByteReader entries(chunk.data);
  ByteReader steps(chunk.id_steps);
  Chunk rest = chunk;
  uint64_t id = steps.Varint();
  for (; rest.entries > 1 && id <= highest_id; id += steps.Varint()) {
    rest.messages -= std::min(rest.messages - 1, Entry::Read(entries).messages);
    --rest.entries;
  }
  std::string later_steps;
  PutVarint(later_steps, id);
  rest.id_steps = later_steps.append(steps.rest());
  rest.data = entries.rest();
  rest.crc = CrcOf(rest.data);

  std::string properties;
  std::string encoded;
  AppendRecord(rest.ToRecord(properties), encoded);
  return encoded;
}

void ChunkBuilder::NoteId(uint64_t id) {
  PutVarint(id_steps_, id - last_id_.value_or(0));
  last_id_ = id;
}

Chunk ChunkBuilder::Finish(std::string_view publisher) {
  const bool all_have_values = hashes_.size() == entries_;
  std::ranges::sort(hashes_);
  hashes_.erase(std::unique(hashes_.begin(), hashes_.end()), hashes_.end());
  for (const uint32_t hash : hashes_) PutFixed(encoded_hashes_, hash);
  return {.data = data_,
          .entries = entries_,
          .messages = messages_,
          .crc = CrcOf(data_),
          .filtering = all_have_values ? Chunk::Filtering::kAllHaveValues
                                       : Chunk::Filtering::kSomeHaveNoValue,
          .filter_hashes = encoded_hashes_,
          .publisher = publisher,
          .id_steps = id_steps_,
          .last_id = last_id_.value_or(0)};
}

void ChunkBuilder::Clear() {
  data_.clear();
  entries_ = 0;
  messages_ = 0;
  hashes_.clear();
  encoded_hashes_.clear();
  id_steps_.clear();
  last_id_.reset();
}

}  // namespace quorate::message
