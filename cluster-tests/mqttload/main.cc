// A self-checking load generator for MQTT: one thread and raw sockets.

#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <exception>

#include "ingest.h"
#include "subscribers.h"

namespace mqttload {
namespace {

void allow_all_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) fail_errno("setrlimit");
}

bool run_workload(const Options& o) {
  allow_all_files();
  Fleet fleet(o);
  Judge judge(o);
  Json json;
  switch (o.mode) {
    case Mode::kIdle:
      run_idle(fleet, o, judge, json);
      break;
    case Mode::kFanout:
      run_fanout(fleet, o, judge, json);
      break;
    case Mode::kIngest:
      run_ingest(fleet, o, judge, json);
      break;
    case Mode::kReconnect:
      run_reconnect(fleet, o, judge, json);
      break;
  }
  judge.describe(json);
  std::puts(json.text().c_str());
  return judge.is_content();
}

}  // namespace
}  // namespace mqttload

int main(int argc, char** argv) {
  if (std::find(argv + 1, argv + argc, std::string_view("--help")) != argv + argc) {
    std::fputs(mqttload::kUsage, stdout);
    return 0;
  }
  try {
    return mqttload::run_workload(mqttload::parse_options(argc, argv)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mqttload: %s\n", error.what());
    return 2;
  }
}
