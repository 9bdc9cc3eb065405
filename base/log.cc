#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "absl/strings/escaping.h"

namespace quorate {
namespace {

std::atomic<LogLevel> lowest_logged = LogLevel::kInfo;

spdlog::logger& Logger() {
  // Never destroyed, because threads may log while the process exits.
  static auto* const logger = [] {
    auto* made = new spdlog::logger("", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_level(spdlog::level::debug);
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return *logger;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  switch (level) {
    case LogLevel::kDebug:
      return spdlog::level::debug;
    case LogLevel::kInfo:
      return spdlog::level::info;
    case LogLevel::kWarning:
      return spdlog::level::warn;
    default:
      return spdlog::level::err;
  }
}

}  // namespace

void SetLogLevel(LogLevel level) { lowest_logged = level; }

bool IsLogged(LogLevel level) { return level >= lowest_logged; }

void WriteLog(LogLevel level, std::string_view text) {
  std::string line;
  for (const char& byte : text) {
    const bool is_control = static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f;
    if (is_control) {
      line += absl::CHexEscape({&byte, 1});
    } else {
      line += byte;
    }
  }
  Logger().log(ToSpdlog(level), spdlog::string_view_t(line));
}

void FailCheck(const char* file, int line, const char* condition) {
  WriteLog(LogLevel::kError, Text("bug: ", file, ":", line, ": check failed: ", condition));
  std::abort();
}

}  // namespace quorate
