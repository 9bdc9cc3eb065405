#include "broker/management/definitions/copying.h"

#include <memory>
#include <utility>

#include "base/heap.h"
#include "broker/cluster/client/gateway.h"

namespace quorate::management {
namespace {

struct Copying {
  cluster::Gateway& gateway;
  Loop& background;
  catalog::TopologyCopier copier;
  absl::AnyInvocable<void(catalog::Topology)> done;
};

// The two threads take turns, so that records never pile up.
void CopySlice(std::unique_ptr<Copying> copying) {
  Loop& loop = copying->gateway.loop();
  loop.Post([&loop, copying = std::move(copying)]() mutable {
    bool has_more = true;
    for (const Instant end = loop.Now() + kSlice; has_more && loop.Now() < end;) {
      has_more = copying->copier.Read(copying->gateway.topology());
    }
    Loop& background = copying->background;
    background.Post([copying = std::move(copying), has_more]() mutable {
      copying->copier.Load();
      if (has_more) return CopySlice(std::move(copying));
      copying->done(std::move(copying->copier).Finish());
    });
  });
}

}  // namespace

void CopyTopology(cluster::Gateway& gateway, Loop& background, CopyScope scope,
                  absl::AnyInvocable<void(catalog::Topology)> done) {
  CopySlice(std::make_unique<Copying>(
      Copying{gateway, background, catalog::TopologyCopier(std::move(scope)), std::move(done)}));
}

void ReturnToSystem(size_t freed_bytes) {
  constexpr size_t kWorthReturning = 16 << 20;
  if (freed_bytes >= kWorthReturning) TrimHeap();
}

}  // namespace quorate::management
