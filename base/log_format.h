#pragma once

namespace quorate {

// A JSON line is an object with `time`, `level` and `message`.
enum class LogFormat { kText, kJson };

// Call it before other threads log.
void SetLogFormat(LogFormat format);

}  // namespace quorate
