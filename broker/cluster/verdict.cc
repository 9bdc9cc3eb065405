#include "broker/cluster/verdict.h"

#include <string>
#include <utility>

#include "broker/cluster/stored_state.h"
#include "proto/witness.pb.h"
#include "storage/node_records.h"

namespace quorate::cluster {
namespace {

constexpr std::string_view kVerdictRecord = "verdict";

}  // namespace

void Condemn(Context& context, std::string_view reason) {
  const Site& site = context.site;
  if (site.is_condemned.exchange(true)) return;
  proto::StoredVerdict verdict;
  verdict.set_cluster(site.cluster);
  verdict.set_reason(std::string(reason));
  storage::DiskBatch batch;
  storage::PutNodeRecord(kVerdictRecord, verdict.SerializeAsString(), batch);
  site.disk->Write(std::move(batch), storage::Disk::Sync::kYes, [&context, verdict] {
    context.loop.Post(
        [&context, verdict] { context.site.on_exit(absl::AbortedError(verdict.reason())); });
  });
}

absl::Status ReadVerdict(const storage::DiskView& view, uint64_t cluster) {
  proto::StoredVerdict verdict;
  if (absl::Status read = ReadNodeRecord(view, kVerdictRecord, verdict); !read.ok()) return read;
  return cluster != 0 && verdict.cluster() == cluster ? absl::AbortedError(verdict.reason())
                                                      : absl::OkStatus();
}

}  // namespace quorate::cluster
