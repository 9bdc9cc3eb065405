// A self-checking load generator for the stream protocol: one thread and raw sockets.

#include <algorithm>
#include <cstdio>
#include <exception>

#include "run.h"

namespace streamload {
namespace {

bool run_workload(const Options& o) {
  Connection locator(o.locator, o);
  locator.call(kCreate, Writer().string(o.name).u32(0), "creating the stream");
  Run run(o);
  const Address leader = find_members(locator, o).leader;
  Address source = leader;
  Connection publisher(leader, o);
  run.publish(publisher);
  if (run.all_confirmed()) {
    publisher.close();
    const Members members = find_members(locator, o);  // By now the replicas have started.
    source = o.read_from == "replica" && !members.replicas.empty() ? members.replicas[0]
                                                                   : members.leader;
    run.consume(source);
  }
  std::puts(run.report(leader, source).c_str());
  if (run.gave_up()) {
    std::fprintf(stderr, "streamload: no progress for %u s\n", o.timeout);
    return false;
  }
  if (!o.keep) locator.call(kDelete, Writer().string(o.name), "deleting the stream");
  locator.close();
  return run.verified();
}

}  // namespace
}  // namespace streamload

int main(int argc, char** argv) {
  if (std::find(argv + 1, argv + argc, std::string_view("--help")) != argv + argc) {
    std::fputs(streamload::kUsage, stdout);
    return 0;
  }
  try {
    return streamload::run_workload(streamload::parse_options(argc, argv)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "streamload: %s\n", error.what());
    return 2;
  }
}
