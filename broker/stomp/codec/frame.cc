#include "broker/stomp/codec/frame.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/log.h"
#include "broker/fields/strings.h"

namespace quorate::stomp {

namespace {

constexpr std::string_view kFrameEnd("\0\n", 2);
// Each of the first is written as a backslash and the one of the second.
constexpr std::string_view kSpecials = "\\\n:\r";
constexpr std::string_view kEscapes = "\\ncr";

std::string_view TakeLine(std::string_view& rest) {
  std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

bool HasByte(std::string_view text, char byte) { return text.find(byte) != std::string_view::npos; }

}  // namespace

std::string_view NameOf(Version version) {
  return std::to_array<std::string_view>({"1.0", "1.1", "1.2"})[static_cast<size_t>(version)];
}

Frame::Frame(std::string_view head, std::string_view body, std::optional<Version> version)
    : body_(body) {
  std::string_view rest = head;
  command_ = TakeLine(rest);
  // Libraries disagree on whether a STOMP frame has escapes.
  const bool has_escapes = version ? version != Version::k10 : command_ == "STOMP";
  size_t count = 0;
  for (std::string_view line = TakeLine(rest); !line.empty(); line = TakeLine(rest)) {
    if (++count > kMostHeaders) {
      Refuse(Text("a frame has more than ", kMostHeaders, " headers"));
      return;
    }
    const size_t colon = line.find(':');
    if (colon == 0 || colon == std::string_view::npos) {
      Refuse(Text("the line '", fields::FitShortString(line), "' is not a header"));
      continue;
    }
    Header header{line.substr(0, colon), line.substr(colon + 1)};
    if (has_escapes) {
      header = {Unescape(header.name, head.size(), version.has_value()),
                Unescape(header.value, head.size(), version.has_value())};
    } else if (version) {
      // The examples in the specification of 1.0 pad their values.
      while (header.value.starts_with(' ')) header.value.remove_prefix(1);
    }
    if (!Find(header.name)) headers_.push_back(header);
  }
}

std::optional<std::string_view> Frame::Find(std::string_view name) const {
  const auto* found = std::ranges::find(headers_, name, &Header::name);
  return found == headers_.end() ? std::nullopt : std::optional(found->value);
}

std::string_view Frame::Unescape(std::string_view text, size_t head_size, bool is_strict) {
  if (!HasByte(text, '\\')) return text;
  // Earlier headers view it, so it must never move.
  unescaped_.reserve(head_size);
  const size_t start = unescaped_.size();
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t escape =
        text[i] == '\\' && i + 1 < text.size() ? kEscapes.find(text[i + 1]) : kEscapes.size();
    if (escape < kEscapes.size()) {
      unescaped_.push_back(kSpecials[escape]);
      ++i;
      continue;
    }
    if (text[i] == '\\' && is_strict && !refusal_)
      Refuse(Text("'", fields::FitShortString(text), "' in a header has an undefined escape"));
    unescaped_.push_back(text[i]);
  }
  return std::string_view(unescaped_).substr(start);
}

void Frame::Refuse(std::string_view reason) {
  if (!refusal_) refusal_ = PreconditionFailed(reason);
}

FrameWriter::FrameWriter(std::string& out, std::string_view command, Version version)
    : out_(out), version_(version) {
  out_.append(command).push_back('\n');
}

FrameWriter& FrameWriter::Add(std::string_view name, std::string_view value) {
  const auto either_has = [&](char byte) { return HasByte(name, byte) || HasByte(value, byte); };
  if (name.empty() || either_has('\0') ||
      (version_ == Version::k10 && (HasByte(name, ':') || either_has('\n') || either_has('\r'))))
    return *this;
  AppendEscaped(name);
  out_.push_back(':');
  AppendEscaped(value);
  out_.push_back('\n');
  return *this;
}

void FrameWriter::AppendEscaped(std::string_view text) {
  const auto is_special = [&](char byte) {
    return version_ != Version::k10 && (byte == '\\' || byte == '\n' || byte == ':' ||
                                        (byte == '\r' && version_ == Version::k12));
  };
  while (true) {
    const size_t plain = std::ranges::find_if(text, is_special) - text.begin();
    out_.append(text.substr(0, plain));
    if (plain == text.size()) return;
    out_.append({'\\', kEscapes[kSpecials.find(text[plain])]});
    text.remove_prefix(plain + 1);
  }
}

void FrameWriter::End() { out_.append("\n").append(kFrameEnd); }

void FrameWriter::End(std::string_view body) {
  out_.append("content-length:").append(std::to_string(body.size())).append("\n\n");
  // Otherwise the last two bytes would double the room for a large body.
  out_.reserve(out_.size() + body.size() + kFrameEnd.size());
  out_.append(body).append(kFrameEnd);
}

size_t SizeOfWrittenFrame(std::string_view output) {
  constexpr std::string_view kLength = "\ncontent-length:";
  if (output.starts_with('\n')) return 1;
  const std::string_view head = output.substr(0, output.find("\n\n"));
  size_t body_size = 0;
  if (const size_t place = head.rfind(kLength); place != std::string_view::npos)
    std::from_chars(head.begin() + place + kLength.size(), head.end(), body_size);
  return std::min(output.size(), head.size() + 2 + body_size + kFrameEnd.size());
}

}  // namespace quorate::stomp
