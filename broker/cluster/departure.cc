#include "broker/cluster/departure.h"

#include <atomic>
#include <memory>
#include <utility>

#include "broker/cluster/replica.h"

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

void TryToHandOver(const Crew& crew, Instant deadline, Task done) {
  Loop& loop = crew.front()->context().loop;
  const auto is_pending = std::make_shared<std::atomic<bool>>(false);
  OnEveryLoop(
      crew,
      [is_pending](Worker& worker) {
        worker.ForEachReplica([&](Replica& replica) {
          if (replica.HandOver()) *is_pending = true;
        });
      },
      [&crew, &loop, deadline, is_pending, done = std::move(done)]() mutable {
        if (!*is_pending || loop.Now() >= deadline) {
          done();
          return;
        }
        loop.PostAfter(kPollPeriod, [&crew, deadline, done = std::move(done)]() mutable {
          TryToHandOver(crew, deadline, std::move(done));
        });
      });
}

}  // namespace

void HandOverLeadership(const Crew& crew, Task done) {
  TryToHandOver(crew, crew.front()->context().loop.Now() + kHandOverLimit, std::move(done));
}

void Resign(const Crew& crew, Membership& membership, Task done) {
  Loop& loop = crew.front()->context().loop;
  const bool had_lease = membership.lease().IsHeld();
  membership.lease().Resign();
  Await(
      loop, loop.Now() + kResignLimit,
      [&membership, had_lease] { return !had_lease || membership.lease().HasResigned(); },
      std::move(done));
}

void SaveEverything(const Crew& crew, Task done) {
  Context& context = crew.front()->context();
  const Instant deadline = context.loop.Now() + kSaveLimit;
  const auto unsaved = std::make_shared<std::atomic<int>>(0);
  const auto is_saved = [unsaved] { return *unsaved == 0; };
  Task sync = [&context, deadline, unsaved, is_saved, done = std::move(done)]() mutable {
    ++*unsaved;
    context.site.disk->Write({}, storage::Disk::Sync::kYes, [unsaved] { --*unsaved; });
    Await(context.loop, deadline, is_saved, std::move(done));
  };
  OnEveryLoop(
      crew,
      [unsaved](Worker& worker) {
        worker.ForEachReplica([&](Replica& replica) {
          ++*unsaved;
          replica.Checkpoint([unsaved] { --*unsaved; });
        });
      },
      [&context, deadline, is_saved, sync = std::move(sync)]() mutable {
        Await(context.loop, deadline, is_saved, std::move(sync));
      });
}

}  // namespace quorate::cluster
