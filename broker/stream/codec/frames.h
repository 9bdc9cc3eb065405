#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/coding.h"

namespace quorate::stream {

// A frame is four bytes of size, two of key and two of version, and then its fields.
enum class Key : uint16_t {
  kDeclarePublisher = 1,
  kPublish = 2,
  kPublishConfirm = 3,
  kPublishError = 4,
  kQuerySequence = 5,
  kDeletePublisher = 6,
  kSubscribe = 7,
  kDeliver = 8,
  kCredit = 9,
  kStoreOffset = 10,
  kQueryOffset = 11,
  kUnsubscribe = 12,
  kCreate = 13,
  kDelete = 14,
  kMetadata = 15,
  kMetadataUpdate = 16,
  kPeerProperties = 17,
  kSaslHandshake = 18,
  kSaslAuthenticate = 19,
  kTune = 20,
  kOpen = 21,
  kClose = 22,
  kHeartbeat = 23,
  kRoute = 24,
  kPartitions = 25,
  kConsumerUpdate = 26,
  kCommandVersions = 27,
  kStreamStats = 28,
  kCreateSuperStream = 29,
  kDeleteSuperStream = 30,
};

inline constexpr uint16_t kResponseBit = 0x8000;

enum class Code : uint16_t {
  kOk = 1,
  kNoStream = 2,
  kSubscriptionExists = 3,
  kNoSubscription = 4,
  kStreamExists = 5,
  kStreamNotAvailable = 6,
  kMechanismNotSupported = 7,
  kAuthenticationFailure = 8,
  kVhostAccessFailure = 12,
  kUnknownFrame = 13,
  kFrameTooLarge = 14,
  kInternalError = 15,
  kAccessRefused = 16,
  kPreconditionFailed = 17,
  kNoPublisher = 18,
  kNoOffset = 19,
  kCannotChangeMechanism = 20,
  kCannotChangeUsername = 21,
};

// How a subscription says where it begins.
enum class OffsetKind : uint16_t {
  kUnchanged = 0,
  kFirst = 1,
  kLast = 2,
  kNext = 3,
  kOffset = 4,
  kTime = 5
};

// What the broker offers in its Tune.
inline constexpr uint32_t kOfferedFrameSize = 1 << 20;
// Of a list of names or pairs in a request.
inline constexpr uint32_t kMostListed = 16384;

using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;

// The whole size of the frame at the start of `bytes`, or four while that is not known.
inline size_t SizeOfFrame(std::string_view bytes) {
  return sizeof(uint32_t) + size_t{ByteReader(bytes).Fixed<uint32_t>()};
}

// Takes the fields of one frame. As with a ByteReader, read them all and then check ok().
class FrameReader : public ByteReader {
 public:
  explicit FrameReader(std::string_view frame) : ByteReader(frame) {
    Fixed<uint32_t>();
    const auto bits = Fixed<uint16_t>();
    key_ = static_cast<Key>(bits & ~kResponseBit);
    is_response_ = (bits & kResponseBit) != 0;
    version_ = Fixed<uint16_t>();
  }

  Key key() const { return key_; }
  bool is_response() const { return is_response_; }
  uint16_t version() const { return version_; }

  // A negative length stands for none.
  std::optional<std::string_view> OptionalString() {
    const auto size = static_cast<int16_t>(Fixed<uint16_t>());
    return size < 0 ? std::nullopt : std::optional(Bytes(static_cast<uint64_t>(size)));
  }
  std::string_view String() { return OptionalString().value_or(""); }
  std::string_view Sized() {
    return Bytes(static_cast<uint64_t>(std::max(static_cast<int32_t>(Fixed<uint32_t>()), 0)));
  }

  std::vector<std::string_view> Strings();
  Pairs StringPairs();

 private:
  uint32_t Count();

  Key key_;
  bool is_response_;
  uint16_t version_;
};

// Appends one frame, whose size it fills in when it is destroyed.
class FrameWriter {
 public:
  FrameWriter(std::string& out, Key key, bool is_response = false, uint16_t version = 1);
  FrameWriter(FrameWriter&& other) noexcept
      : out_(std::exchange(other.out_, nullptr)),
        start_(other.start_),
        following_(other.following_) {}
  ~FrameWriter();

  template <std::unsigned_integral T>
  FrameWriter& Put(T number) {
    PutFixed(*out_, number);
    return *this;
  }
  FrameWriter& Put(Code code) { return Put(static_cast<uint16_t>(code)); }
  // Cuts one that is too long.
  FrameWriter& Put(std::string_view text);
  FrameWriter& Put(const Pairs& pairs);
  FrameWriter& PutCount(size_t count) { return Put(static_cast<uint32_t>(count)); }
  FrameWriter& PutRaw(std::string_view bytes) {
    out_->append(bytes);
    return *this;
  }

  // The frame ends with so many bytes that are sent from elsewhere.
  void Announce(size_t bytes) { following_ = bytes; }

 private:
  std::string* out_;
  size_t start_;
  size_t following_ = 0;
};

}  // namespace quorate::stream
