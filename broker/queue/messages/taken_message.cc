#include "broker/queue/messages/taken_message.h"

#include "broker/queue/model/shard_types.h"

namespace quorate::queue {

void SaveMessage(uint64_t tag, const TakenMessage& message, proto::SavedMessages& page) {
  page.add_tag(tag);
  page.add_lane(message.lane);
  page.add_id(message.meta.id);
  page.add_body_size(message.meta.body_size);
  page.add_record_size(message.meta.record_size);
  page.add_deadline(ToMilliseconds(message.meta.deadline));
  page.add_returns(message.returns);
  page.add_failures(message.failures);
  page.add_redelivered(message.redelivered);
}

bool RestoreMessages(const proto::SavedMessages& page,
                     absl::FunctionRef<bool(uint64_t tag, const TakenMessage&)> restore) {
  for (const int size :
       {page.lane_size(), page.id_size(), page.body_size_size(), page.record_size_size(),
        page.deadline_size(), page.returns_size(), page.failures_size(), page.redelivered_size()}) {
    if (size != page.tag_size()) return false;
  }
  for (int i = 0; i < page.tag_size(); ++i) {
    const TakenMessage message{.meta = {page.id(i), page.body_size(i), page.record_size(i),
                                        FromMilliseconds(page.deadline(i))},
                               .lane = page.lane(i),
                               .returns = page.returns(i),
                               .failures = page.failures(i),
                               .redelivered = page.redelivered(i)};
    if (!restore(page.tag(i), message)) return false;
  }
  return true;
}

}  // namespace quorate::queue
