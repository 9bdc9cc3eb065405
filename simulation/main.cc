#include <CLI/CLI.hpp>
#include <cstdlib>
#include <random>
#include <string>

#include "base/log.h"
#include "simulation/campaign.h"
#include "simulation/capacity.h"

int main(int argc, char** argv) {
  quorate::simulation::Campaign campaign{.first_seed = std::random_device()()};
  double seconds = 60;
  std::string log;

  CLI::App app(
      "Runs whole Quorate clusters under simulated faults. A seed replays its run exactly.");
  const auto* seed = app.add_option("--seed", campaign.first_seed,
                                    "The first seed, by default a random one; alone, the only one");
  const auto* count = app.add_option("--count", campaign.count, "How many seeds to run")
                          ->check(CLI::PositiveNumber);
  const auto* time = app.add_option("--seconds", seconds, "For how long to run seeds (default 60)")
                         ->check(CLI::PositiveNumber);
  app.add_option("--jobs", campaign.jobs, "How many seeds to run at once")
      ->check(CLI::Range(1, 256));
  app.add_option("--log", log, "Print the faults and the nodes' logs; debug adds what clients do")
      ->check(CLI::IsMember({"info", "debug"}));
  app.add_flag("--twice", campaign.twice, "Check that each seed runs the same way a second time");
  const auto* capacity =
      app.add_flag("--capacity")
          ->description("Instead, count each node's work in clusters of 3 to 15");
  CLI11_PARSE(app, argc, argv);

  if (*time || (!*count && !*seed)) {
    campaign.seconds = seconds;
  } else if (!*count) {
    campaign.count = 1;
  }
  if (!log.empty()) {
    quorate::SetLogLevel(log == "info" ? quorate::LogLevel::kInfo : quorate::LogLevel::kDebug);
  }
  const bool has_passed = *capacity ? quorate::simulation::MeasureCapacity(campaign.first_seed)
                                    : quorate::simulation::RunCampaign(campaign);
  return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
