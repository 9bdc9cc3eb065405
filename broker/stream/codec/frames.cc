#include "broker/stream/codec/frames.h"

#include <boost/endian/conversion.hpp>

namespace quorate::stream {

uint32_t FrameReader::Count() {
  const auto count = Fixed<uint32_t>();
  if (count > kMostListed) Fail();
  return ok() ? count : 0;
}

std::vector<std::string_view> FrameReader::Strings() {
  std::vector<std::string_view> strings;
  for (uint32_t left = Count(); left > 0 && ok(); --left) strings.push_back(String());
  return strings;
}

Pairs FrameReader::StringPairs() {
  Pairs pairs;
  for (uint32_t left = Count(); left > 0 && ok(); --left) {
    const std::string_view name = String();
    pairs.emplace_back(name, String());
  }
  return pairs;
}

FrameWriter::FrameWriter(std::string& out, Key key, bool is_response, uint16_t version)
    : out_(&out), start_(out.size()) {
  Put(uint32_t{0})
      .Put(static_cast<uint16_t>(static_cast<uint16_t>(key) | (is_response ? kResponseBit : 0)))
      .Put(version);
}

FrameWriter::~FrameWriter() {
  if (out_ == nullptr) return;
  boost::endian::store_big_u32(
      reinterpret_cast<unsigned char*>(&(*out_)[start_]),
      static_cast<uint32_t>(out_->size() - start_ - sizeof(uint32_t) + following_));
}

FrameWriter& FrameWriter::Put(std::string_view text) {
  text = text.substr(0, INT16_MAX);
  return Put(static_cast<uint16_t>(text.size())).PutRaw(text);
}

FrameWriter& FrameWriter::Put(const Pairs& pairs) {
  PutCount(pairs.size());
  for (const auto& [name, value] : pairs) Put(name).Put(value);
  return *this;
}

}  // namespace quorate::stream
