// A self-checking load generator for AMQP 0-9-1 and 1.0: one thread and raw sockets. Linux only.
//
//     g++ -std=c++20 -O3 -o amqpload main.cc -lssl -lcrypto

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "options.h"
#include "report.h"
#include "run.h"
#include "speaker091.h"
#include "speaker10.h"

namespace amqpload {
namespace {

template <typename Speaker>
bool run_over(const Options& o, Json& json) {
  Topology topology(o);
  const Nanos start = read_clock();
  if (!o.existing && o.mode != Mode::kConsume) topology.declare();
  if (o.mode == Mode::kDeclare) {
    const Nanos end = read_clock();
    json.add("rate", o.queues / to_seconds(end - start));
    json.add("measured_from", to_seconds(start)).add("measured_until", to_seconds(end));
    topology.close();
    return true;
  }
  Run<Speaker> run(o);
  run.execute();
  const bool verified = run.report(json);
  if (run.stalled()) {
    std::fprintf(stderr, "amqpload: no progress for %g s\n", o.timeout);
    return false;
  }
  // Messages that reappear once the consumers have gone are acks the broker did not honour.
  json.add("left_in_queues", o.drains() ? std::optional(topology.count_messages()) : std::nullopt);
  if (o.drains() && !o.keep) topology.remove();
  topology.close();
  return verified;
}

bool run_workload(const Options& o, Json& json) {
  return o.protocol == Protocol::kAmqp10 ? run_over<Speaker10>(o, json)
                                         : run_over<Speaker091>(o, json);
}

}  // namespace
}  // namespace amqpload

int main(int argc, char** argv) {
  if (std::find(argv + 1, argv + argc, std::string_view("--help")) != argv + argc) {
    std::fputs(amqpload::kUsage, stdout);
    return 0;
  }
  std::signal(SIGPIPE, SIG_IGN);
  prctl(PR_SET_TIMERSLACK, 1UL);  // The default would add 50 us to every paced message.
  try {
    amqpload::Json json;
    const bool verified = amqpload::run_workload(amqpload::parse_options(argc, argv), json);
    std::puts(json.raw("ok", verified ? "true" : "false").text().c_str());
    return verified ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "amqpload: %s\n", error.what());
    return 2;
  }
}
