#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/ids.h"

namespace quorate {

enum class LogLevel { kDebug, kInfo, kWarning, kError, kOff };

void SetLogLevel(LogLevel level);
bool IsLogged(LogLevel level);

// Writes one line to standard error. Control characters are escaped, so that a name chosen by a
// client cannot forge a line.
void WriteLog(LogLevel level, std::string_view text);

[[noreturn]] void FailCheck(const char* file, int line, const char* condition);

namespace internal {
template <typename T>
const T& TextPiece(const T& piece) {
  return piece;
}
inline absl::string_view TextPiece(std::string_view piece) { return ToAbsl(piece); }
template <typename Tag>
uint64_t TextPiece(Number<Tag> piece) {
  return piece.value();
}
}  // namespace internal

// absl::StrCat, for std::string_view and ids too.
template <typename... Pieces>
std::string Text(const Pieces&... pieces) {
  return absl::StrCat(internal::TextPiece(pieces)...);
}

template <typename... Pieces>
void Log(LogLevel level, const Pieces&... pieces) {
  if (IsLogged(level)) WriteLog(level, Text(pieces...));
}
template <typename... Pieces>
void LogDebug(const Pieces&... pieces) {
  Log(LogLevel::kDebug, pieces...);
}
template <typename... Pieces>
void LogInfo(const Pieces&... pieces) {
  Log(LogLevel::kInfo, pieces...);
}
template <typename... Pieces>
void LogWarning(const Pieces&... pieces) {
  Log(LogLevel::kWarning, pieces...);
}
template <typename... Pieces>
void LogError(const Pieces&... pieces) {
  Log(LogLevel::kError, pieces...);
}

}  // namespace quorate

// For our own bugs, in every build. Bad input from a client, a peer or a disk is a Status.
#define CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::quorate::FailCheck(__FILE__, __LINE__, #condition))
