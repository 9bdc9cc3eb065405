#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "base/log.h"

namespace quorate {

// A JSON line is an object with `time`, `level` and `message`.
enum class LogFormat { kText, kJson };

// Call it before other threads log.
void SetLogFormat(LogFormat format);

// Writes a line with named values, leaving out the empty ones. In JSON they are members, and
// otherwise name="value", quoted as JSON does.
using LogField = std::pair<std::string_view, std::string_view>;
void WriteLog(LogLevel level, std::string_view text, std::span<const LogField> fields);

// From now on `tap` gets each line too, on the thread that logs it. Call it once at most.
void TapLog(std::function<void(LogLevel, std::string_view)> tap);

}  // namespace quorate
