#pragma once

namespace quorate::storage {

// The version of all that is stored, which docs/formats.md describes.
inline constexpr int kDataFormat = 1;

}  // namespace quorate::storage
