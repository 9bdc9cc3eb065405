#include "broker/cluster/clean_stop.h"

#include <atomic>
#include <memory>
#include <utility>

#include "broker/cluster/replication/replica.h"

namespace quorate::cluster {
namespace {

constexpr Duration kPollPeriod{5};
constexpr Duration kHandOverLimit{500};
constexpr Duration kResignLimit{700};
constexpr Duration kSaveLimit{1300};

void Await(Loop& loop, Instant deadline, absl::AnyInvocable<bool()> condition, Task done) {
  if (condition() || loop.Now() >= deadline) {
    done();
    return;
  }
  loop.PostAfter(kPollPeriod, [&loop, deadline, condition = std::move(condition),
                               done = std::move(done)]() mutable {
    Await(loop, deadline, std::move(condition), std::move(done));
  });
}

void TryToHandOver(const LoopHosts& hosts, Instant deadline, Task done) {
  Loop& loop = hosts.front()->context().loop;
  const auto is_pending = std::make_shared<std::atomic<bool>>(false);
  OnEveryLoop(
      hosts,
      [is_pending](LoopHost& host) {
        host.ForEachReplica([&](Replica& replica) {
          if (replica.HandOver()) *is_pending = true;
        });
      },
      [&hosts, &loop, deadline, is_pending, done = std::move(done)]() mutable {
        if (!*is_pending || loop.Now() >= deadline) {
          done();
          return;
        }
        loop.PostAfter(kPollPeriod, [&hosts, deadline, done = std::move(done)]() mutable {
          TryToHandOver(hosts, deadline, std::move(done));
        });
      });
}

}  // namespace

void HandOverLeadership(const LoopHosts& hosts, Task done) {
  TryToHandOver(hosts, hosts.front()->context().loop.Now() + kHandOverLimit, std::move(done));
}

void Resign(const LoopHosts& hosts, Membership& membership, Task done) {
  Loop& loop = hosts.front()->context().loop;
  const bool had_lease = membership.lease().IsHeld();
  membership.lease().Resign();
  Await(
      loop, loop.Now() + kResignLimit,
      [&membership, had_lease] { return !had_lease || membership.lease().HasResigned(); },
      std::move(done));
}

void SaveEverything(const LoopHosts& hosts, Task done) {
  LoopContext& context = hosts.front()->context();
  const Instant deadline = context.loop.Now() + kSaveLimit;
  const auto unsaved = std::make_shared<std::atomic<int>>(0);
  const auto is_saved = [unsaved] { return *unsaved == 0; };
  Task sync = [&context, deadline, unsaved, is_saved, done = std::move(done)]() mutable {
    ++*unsaved;
    context.node.disk->Write({}, storage::Disk::Sync::kYes, [unsaved] { --*unsaved; });
    Await(context.loop, deadline, is_saved, std::move(done));
  };
  OnEveryLoop(
      hosts,
      [unsaved](LoopHost& host) {
        host.ForEachReplica([&](Replica& replica) {
          ++*unsaved;
          replica.Checkpoint([unsaved] { --*unsaved; });
        });
      },
      [&context, deadline, is_saved, sync = std::move(sync)]() mutable {
        Await(context.loop, deadline, is_saved, std::move(sync));
      });
}

}  // namespace quorate::cluster
