#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "base/error.h"

namespace quorate::stomp {

enum class Version : uint8_t { k10, k11, k12 };

// "1.2"
std::string_view NameOf(Version version);

// Of one frame. With these its properties fit a frame of AMQP 0-9-1.
inline constexpr size_t kMostHeaders = 256;
inline constexpr size_t kLargestHead = 64 << 10;

struct Header {
  std::string_view name;
  std::string_view value;
};

// A frame that has been read. It views the bytes that it was read from.
class Frame {
 public:
  // `head` has the command, the headers and the empty line. Without a version it is that of a
  // CONNECT or a STOMP. The headers that are well formed can be found even after a refusal.
  Frame(std::string_view head, std::string_view body, std::optional<Version> version);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  const Refusal& refusal() const { return refusal_; }
  std::string_view command() const { return command_; }
  // Only the first of each name.
  std::span<const Header> headers() const { return {headers_.data(), headers_.size()}; }
  std::string_view body() const { return body_; }
  std::optional<std::string_view> Find(std::string_view name) const;

 private:
  // Keeps an undefined escape as it is, and then refuses the frame if `is_strict`.
  std::string_view Unescape(std::string_view text, size_t head_size, bool is_strict);
  void Refuse(std::string_view reason);

  std::string_view command_;
  absl::InlinedVector<Header, 16> headers_;
  std::string_view body_;
  std::string unescaped_;
  Refusal refusal_;
};

// Appends one frame to `out`.
class FrameWriter {
 public:
  FrameWriter(std::string& out, std::string_view command, Version version);

  // Leaves out a header that the version cannot express: any with a NUL, and in 1.0 one with a line
  // end, or with a colon in its name.
  FrameWriter& Add(std::string_view name, std::string_view value);
  // One of these comes last.
  void End();
  void End(std::string_view body);

 private:
  void AppendEscaped(std::string_view text);

  std::string& out_;
  const Version version_;
};

// Of the whole frame, with the newline that follows it, or the heart-beat with which a connection's
// output begins.
size_t SizeOfWrittenFrame(std::string_view output);

}  // namespace quorate::stomp
