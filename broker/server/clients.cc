#include "broker/server/clients.h"

#include <atomic>
#include <chrono>
#include <random>
#include <span>
#include <utility>

#include "base/log.h"
#include "broker/cluster/node.h"
#include "broker/server/census.h"
#include "broker/server/connection_set.h"

namespace quorate::server {
namespace {

using Sets = std::span<const std::unique_ptr<ConnectionSet>>;

constexpr Duration kCensusLimit = std::chrono::seconds(1);

// Takes `value` to each loop in turn for `step`, and then gives it to `done`.
template <typename Value, typename Step, typename Done>
void Tour(Sets sets, Value value, Step step, Done done) {
  if (sets.empty()) return done(std::move(value));
  sets.front()->loop().Post(
      [sets, value = std::move(value), step = std::move(step), done = std::move(done)]() mutable {
        step(*sets.front(), value);
        Tour(sets.subspan(1), std::move(value), std::move(step), std::move(done));
      });
}

std::unique_ptr<Census> JoinCensus(cluster::Node& node) {
  std::random_device entropy;
  auto census = std::make_unique<Census>(
      std::uniform_int_distribution<uint64_t>()(entropy), [&node](std::string question, auto done) {
        node.Ask(std::move(question), kCensusLimit, std::move(done), cluster::Subject::kCensus);
      });
  node.SetResponder([&here = *census](const SharedBytes& question,
                                      auto answer) { answer(here.Answer(question.view())); },
                    cluster::Subject::kCensus);
  return census;
}

}  // namespace

Clients::Clients(cluster::Node& node, size_t loops, auth::Authenticator& authenticator,
                 Options options)
    : options_(options), census_(JoinCensus(node)) {
  CHECK(options.max_message_size <= Options::kLargestMessageSize);
  for (size_t loop = 0; loop < loops; ++loop) {
    sets_.push_back(
        std::make_unique<ConnectionSet>(node.gateway(loop), authenticator, *census_, options_));
  }
}

Clients::~Clients() = default;

void Clients::Report(proto::ClientsQuery query,
                     absl::AnyInvocable<void(proto::ClientsReport)> done) {
  struct Findings {
    Tallies tallies;
    proto::ClientsReport report;
  };
  Tour(
      sets_, Findings(),
      [query = std::move(query)](ConnectionSet& set, Findings& findings) {
        findings.tallies.Add(set.tallies());
        set.DescribeConnections(query, findings.report);
      },
      [done = std::move(done)](Findings findings) mutable {
        findings.tallies.Describe(findings.report);
        done(std::move(findings.report));
      });
}

void Clients::Close(proto::ConnectionFilter filter, std::string reason,
                    absl::AnyInvocable<void(size_t)> done) {
  Tour(
      sets_, size_t{0},
      [filter = std::move(filter), reason = std::move(reason)](ConnectionSet& set, size_t& count) {
        count += set.Close(filter, reason);
      },
      std::move(done));
}

void Clients::Shutdown(Task done) {
  struct Countdown {
    std::atomic<size_t> left;
    Task done;
  };
  const auto countdown = std::make_shared<Countdown>();
  countdown->left = sets_.size();
  countdown->done = std::move(done);
  for (const std::unique_ptr<ConnectionSet>& set : sets_) {
    set->loop().Post([&target = *set, countdown] {
      target.Shutdown([countdown] {
        if (--countdown->left == 0) countdown->done();
      });
    });
  }
}

}  // namespace quorate::server
