#include "broker/cluster/client/stream_page.h"

#include <algorithm>

#include "base/coding.h"
#include "broker/message/chunk.h"

namespace quorate::cluster {

void StreamPage::Encode(std::span<const StoredMessage> records, size_t shared_from,
                        PeerMessage& answer) {
  std::string list;
  answer.payloads.resize(1);
  for (const StoredMessage& stored : records) {
    const bool is_large = stored.record.size() >= shared_from;
    PutVarint(list, stored.meta.id);
    PutVarint(list, stored.meta.deadline.time_since_epoch().count());
    PutVarint(list, is_large ? 0 : stored.record.size());
    if (is_large) {
      answer.payloads.push_back(stored.record);
    } else {
      list.append(stored.record.view());
    }
  }
  list.shrink_to_fit();
  answer.payloads.front() = SharedBytes(std::move(list));
}

std::shared_ptr<const StreamPage> StreamPage::Decode(const PeerMessage& answer, uint64_t offset) {
  if (answer.payloads.empty()) return nullptr;
  const proto::StreamBounds& bounds = answer.envelope.stream_answer().bounds();
  auto page = std::make_shared<StreamPage>(StreamPage{
      .buffers = answer.payloads, .stream_end = bounds.next(), .last_chunk = bounds.last_chunk()});
  size_t next_buffer = 1;
  uint64_t end = offset;
  for (ByteReader list(page->buffers.front().view()); !list.empty();) {
    Record record{list.Varint(), WallTime(Duration(static_cast<int64_t>(list.Varint()))),
                  list.Bytes(list.Varint())};
    if (record.encoded.empty() && next_buffer < page->buffers.size())
      record.encoded = page->buffers[next_buffer++].view();
    if (record.encoded.empty() || std::exchange(end, record.end) >= record.end) return nullptr;
    page->records.push_back(record);
    page->bytes += sizeof record + record.encoded.size();
  }
  if (page->records.empty()) return nullptr;

  page->ends = {end};
  std::ranges::copy(answer.envelope.stream_answer().later_ends(), std::back_inserter(page->ends));
  ByteReader first(page->records.front().encoded);
  page->begin = std::min(
      offset, page->records.front().end - message::CountMessages(message::ReadRecord(first)));
  return page;
}

std::span<const StreamPage::Record> StreamPage::From(uint64_t offset) const {
  return {std::ranges::upper_bound(records, offset, {}, &Record::end), records.end()};
}

}  // namespace quorate::cluster
