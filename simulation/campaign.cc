#include "simulation/campaign.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "base/coding.h"
#include "simulation/run.h"

namespace quorate::simulation {
namespace {

// Ends a seed that hangs. The heaviest need a few seconds, and forty times as long under ASan.
#ifdef __SANITIZE_ADDRESS__
constexpr rlim_t kCpuSecondsPerSeed = 1200;
#else
constexpr rlim_t kCpuSecondsPerSeed = 120;
#endif

struct Child {
  uint64_t seed = 0;
  // Its tally arrives here, and is small enough to wait in the pipe until it has exited.
  int pipe = -1;
};

[[noreturn]] void GiveUp(const char* call) {
  std::perror(call);
  std::_Exit(2);
}

[[noreturn]] void RunChild(uint64_t seed, bool twice, int pipe) {
  const rlimit limit{kCpuSecondsPerSeed, kCpuSecondsPerSeed + 1};
  setrlimit(RLIMIT_CPU, &limit);
  const Outcome outcome = RunSeed(seed);
  if (twice && RunSeed(seed).fingerprint != outcome.fingerprint) {
    World(seed).Fail("a second run differed from the first");
  }
  std::string encoded;
  for (const auto& [what, times] : outcome.tally) {
    PutVarint(encoded, what.size());
    encoded += what;
    PutVarint(encoded, times);
  }
  if (write(pipe, encoded.data(), encoded.size()) < 0) GiveUp("write");
  std::_Exit(EXIT_SUCCESS);
}

void AddTally(int pipe, Tally& total) {
  std::array<char, 16'384> buffer{};
  const ssize_t size = read(pipe, buffer.data(), buffer.size());
  if (size < 0) GiveUp("read");
  for (ByteReader reader({buffer.data(), static_cast<size_t>(size)}); !reader.empty();) {
    const std::string what(reader.Bytes(reader.Varint()));
    total[what] += reader.Varint();
  }
}

}  // namespace

bool RunCampaign(const Campaign& campaign) {
  // Nothing may be waiting in the buffer when a child is forked or crashes.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [start] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  std::map<pid_t, Child> children;
  std::vector<uint64_t> failed;
  Tally total;
  uint64_t started = 0;
  for (;;) {
    while (children.size() < campaign.jobs && started < campaign.count &&
           (!campaign.seconds || elapsed() < *campaign.seconds)) {
      const uint64_t seed = campaign.first_seed + started++;
      std::array<int, 2> ends{};
      if (pipe(ends.data()) != 0) GiveUp("pipe");
      const pid_t child = fork();
      if (child < 0) GiveUp("fork");
      if (child == 0) RunChild(seed, campaign.twice, ends[1]);
      close(ends[1]);
      children[child] = {seed, ends[0]};
    }
    if (children.empty()) break;

    int status = 0;
    const pid_t ended = wait(&status);
    if (ended < 0) GiveUp("wait");
    const Child child = children.extract(ended).mapped();
    if (WIFSIGNALED(status)) {
      std::printf("seed %" PRIu64 " failed: %s\n", child.seed, strsignal(WTERMSIG(status)));
    }
    if (status != 0) failed.push_back(child.seed);
    AddTally(child.pipe, total);
    close(child.pipe);
  }

  for (const auto& [what, times] : total) std::printf("%12" PRIu64 " %s\n", times, what.c_str());
  std::printf("%" PRIu64 " seeds from %" PRIu64 " in %.0f s: %zu failed\n", started,
              campaign.first_seed, elapsed(), failed.size());
  if (!failed.empty()) {
    std::printf("replay one with: ./dev simulate --seed %" PRIu64 " --log info\n", failed.front());
  }
  return failed.empty();
}

}  // namespace quorate::simulation
