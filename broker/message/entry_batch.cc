#include "broker/message/entry_batch.h"

#include <libdeflate.h>
#include <lz4frame.h>
#include <snappy.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

namespace quorate::message {

namespace {

// Each of these returns whether `packed` has filled `plain` exactly.

bool Copy(std::string_view packed, std::span<char> plain) {
  return packed.size() == plain.size() && packed.copy(plain.data(), plain.size()) == plain.size();
}

bool Gunzip(std::string_view packed, std::span<char> plain) {
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return libdeflate_gzip_decompress(state.get(), packed.data(), packed.size(), plain.data(),
                                    plain.size(), nullptr) == LIBDEFLATE_SUCCESS;
}

// Clients use Snappy's framing, which its library lacks: a type, three bytes of length, and for
// data a checksum first.
bool Unsnap(std::string_view packed, std::span<char> plain) {
  constexpr uint8_t kCompressed = 0;
  constexpr uint8_t kStored = 1;
  ByteReader reader(packed);
  while (!reader.empty()) {
    const uint32_t head = boost::endian::endian_reverse(reader.Fixed<uint32_t>());
    const auto type = static_cast<uint8_t>(head);
    ByteReader frame(reader.Bytes(head >> 8));
    if (type > kStored) continue;
    frame.Fixed<uint32_t>();
    const std::string_view data = frame.rest();
    size_t size = data.size();
    if (type == kCompressed && !snappy::GetUncompressedLength(data.data(), data.size(), &size))
      return false;
    if (size > plain.size()) return false;
    if (type == kStored ? !Copy(data, plain.first(size))
                        : !snappy::RawUncompress(data.data(), data.size(), plain.data()))
      return false;
    plain = plain.subspan(size);
  }
  return plain.empty();
}

bool UnpackLz4(std::string_view packed, std::span<char> plain) {
  LZ4F_dctx* made = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&made, LZ4F_VERSION)) != 0) return false;
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> state(
      made, LZ4F_freeDecompressionContext);
  size_t written = plain.size();
  size_t read = packed.size();
  return LZ4F_decompress(made, plain.data(), &written, packed.data(), &read, nullptr) == 0 &&
         written == plain.size();
}

bool UnpackZstd(std::string_view packed, std::span<char> plain) {
  return ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) == plain.size();
}

// By the protocol's number.
constexpr std::array kCodecs{Copy, Gunzip, Unsnap, UnpackLz4, UnpackZstd};

}  // namespace

std::optional<std::string> UnpackBatch(const Entry& batch) {
  const size_t codec = batch.codec.value_or(kCodecs.size());
  if (codec >= kCodecs.size() || batch.plain_size > kLargestUnpackedBatch) return std::nullopt;
  std::string plain(batch.plain_size, '\0');
  if (!kCodecs[codec](batch.payload, plain)) return std::nullopt;
  ByteReader reader(plain);
  for (uint32_t i = 0; i < batch.messages; ++i) reader.Bytes(reader.Fixed<uint32_t>());
  if (!reader.ok() || !reader.empty()) return std::nullopt;
  return plain;
}

}  // namespace quorate::message
