// Implements base/log.h for the simulator: a line carries the simulated time and the name of the
// node that wrote it, and a failed CHECK fails the seed.

#include "base/log.h"

#include "base/client_log.h"
#include "base/log_format.h"
#include "simulation/world/world.h"

namespace quorate {
namespace {

LogLevel lowest_logged = LogLevel::kOff;

}  // namespace

void SetLogLevel(LogLevel level) { lowest_logged = level; }

bool IsLogged(LogLevel level) { return level >= lowest_logged; }

void WriteLog(LogLevel /*level*/, std::string_view text) {
  simulation::World::current().Print(text);
}

void WriteLog(LogLevel level, std::string_view text, std::span<const LogField> fields) {
  std::string line(text);
  for (const auto& [name, value] : fields) line += value.empty() ? "" : Text(" ", name, "=", value);
  WriteLog(level, line);
}

std::optional<uint64_t> TakeClientLine() { return 0; }

void FailCheck(const char* file, int line, const char* condition) {
  simulation::World::current().Fail(file, ":", line, ": check failed: ", condition);
}

}  // namespace quorate
