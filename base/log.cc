#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "base/client_log.h"
#include "base/log_format.h"

namespace quorate {
namespace {

std::atomic<LogLevel> lowest_logged = LogLevel::kInfo;
std::atomic<LogFormat> log_format = LogFormat::kText;
std::atomic<std::function<void(LogLevel, std::string_view)>*> log_tap = nullptr;

void SetPattern(spdlog::logger& logger, LogFormat format) {
  logger.set_pattern(format == LogFormat::kJson
                         ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})"
                         : "%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                     spdlog::pattern_time_type::utc);
}

spdlog::logger& Logger() {
  // Never destroyed, because threads may log while the process exits.
  static auto* const logger = [] {
    auto* made = new spdlog::logger("", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_level(spdlog::level::debug);
    SetPattern(*made, LogFormat::kText);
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

std::string AsPlainText(std::string_view text) {
  std::string line;
  for (const char& byte : text) {
    const bool is_control = static_cast<unsigned char>(byte) < 0x20 || byte == 0x7f;
    if (is_control) {
      line += absl::CHexEscape({&byte, 1});
    } else {
      line += byte;
    }
  }
  return line;
}

std::string AsJsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false,
                                   nlohmann::json::error_handler_t::replace);
}

}  // namespace

void SetLogLevel(LogLevel level) { lowest_logged = level; }

void SetLogFormat(LogFormat format) {
  log_format = format;
  SetPattern(Logger(), format);
}

bool IsLogged(LogLevel level) { return level >= lowest_logged; }

void WriteLog(LogLevel level, std::string_view text) { WriteLog(level, text, {}); }

void WriteLog(LogLevel level, std::string_view text, std::span<const LogField> fields) {
  std::string plain = AsPlainText(text);
  const bool is_json = log_format == LogFormat::kJson;
  std::string json = is_json ? AsJsonString(text) : "";
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    const std::string quoted = AsJsonString(value);
    plain += Text(" ", name, "=", AsPlainText(quoted));
    if (is_json) json += Text(",\"", name, "\":", quoted);
  }
  Logger().log(ToSpdlog(level), spdlog::string_view_t(is_json ? json : plain));
  if (const auto* tap = log_tap.load()) (*tap)(level, plain);
}

void TapLog(std::function<void(LogLevel, std::string_view)> tap) {
  // Never destroyed, like the logger.
  log_tap = new std::function<void(LogLevel, std::string_view)>(std::move(tap));
}

std::optional<uint64_t> TakeClientLine() {
  static std::mutex mutex;
  static LineAllowance allowance;
  const std::scoped_lock lock(mutex);
  return allowance.Take(std::chrono::floor<Duration>(std::chrono::steady_clock::now()));
}

void FailCheck(const char* file, int line, const char* condition) {
  WriteLog(LogLevel::kError, Text("bug: ", file, ":", line, ": check failed: ", condition));
  std::abort();
}

}  // namespace quorate
