#pragma once

#include <optional>
#include <string>

#include "broker/message/chunk.h"

namespace quorate::message {

// A few compressed bytes must not cost a reader's loop more than a large message does.
inline constexpr size_t kLargestUnpackedBatch = size_t{16} << 20;

// The messages of a batch, each behind four bytes of length. Nothing if the batch is too large, is
// not what it says of itself, or has a codec other than none, gzip, Snappy, LZ4 and Zstandard.
std::optional<std::string> UnpackBatch(const Entry& batch);

}  // namespace quorate::message
