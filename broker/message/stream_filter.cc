#include "broker/message/stream_filter.h"

#include <algorithm>

#include "broker/message/chunk.h"
#include "broker/message/properties.h"

namespace quorate::message {

void StreamFilter::Want(std::string_view value) {
  const uint32_t hash = HashOfFilterValue(value);
  hashes_.insert(std::ranges::lower_bound(hashes_, hash), hash);
}

bool StreamFilter::Matches(const Record& record) const {
  if (const std::optional<Chunk> chunk = Chunk::Of(record)) {
    for (ByteReader reader(chunk->filter_hashes); !reader.empty();) {
      if (std::ranges::binary_search(hashes_, reader.Fixed<uint32_t>())) return true;
    }
    return chunk->filtering == Chunk::Filtering::kUnknown ||
           (wants_unfiltered_ && chunk->filtering == Chunk::Filtering::kSomeHaveNoValue);
  }
  const Properties properties = Properties::Parse(record.properties).value_or(Properties());
  const auto value =
      properties.FindHeader(kFilterValueHeader).value_or(fields::FieldView()).AsString();
  return value ? std::ranges::binary_search(hashes_, HashOfFilterValue(*value)) : wants_unfiltered_;
}

}  // namespace quorate::message
