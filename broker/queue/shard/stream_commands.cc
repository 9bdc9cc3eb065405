#include "broker/queue/shard/entry_runner.h"

namespace quorate::queue {

void EntryRunner::DescribeStream(const Stream& stream, const Command::InspectQueue& request,
                                 proto::ShardReply& reply) {
  *reply.mutable_bounds() = stream.bounds();
  if (request.lists_bookmarks()) {
    for (const auto kind : {proto::Bookmark::OFFSET, proto::Bookmark::SEQUENCE})
      stream.bookmarks(kind).List(*reply.mutable_bookmarks());
  } else if (request.has_bookmark()) {
    const proto::Bookmark& wanted = request.bookmark();
    if (const auto value = stream.bookmarks(wanted.kind()).Find(wanted.name()))
      reply.add_bookmarks()->set_value(*value);
  }
}

void EntryRunner::SetBookmark(const Command& command) {
  Queue* queue = FindQueueOrRefuse(command, command.set_bookmark().queue());
  if (queue == nullptr) return;
  const proto::Bookmark& bookmark = command.set_bookmark().bookmark();
  if (queue->stream() != nullptr && queue->transit() == nullptr)
    queue->stream()->SetBookmark(bookmark.kind(), bookmark.name(), bookmark.value());
  Reply(command);
}

void EntryRunner::StepDown(const Command::StepDown& step_down) {
  Consumer* consumer = FindConsumerToChange(step_down.consumer());
  if (consumer != nullptr && consumer->member)
    consumer->queue->stream()->groups().StepDown(*consumer);
}

}  // namespace quorate::queue
