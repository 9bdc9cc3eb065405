#include "broker/session/stream_cursor.h"

#include <algorithm>

#include "broker/cluster/client/gateway.h"
#include "broker/cluster/client/stream_page.h"
#include "broker/message/chunk.h"
#include "broker/session/clients.h"

namespace quorate::session {

void StreamCursor::Start(const StreamStart& start, const proto::StreamBounds& bounds) {
  using Kind = StreamStart::Kind;
  Stop();
  known_end_ = bounds.next();
  offset_ = bounds.next();
  if (start.kind == Kind::kFirst) offset_ = bounds.first();
  if (start.kind == Kind::kLast) offset_ = bounds.last_chunk();
  if (start.kind == Kind::kOffset) offset_ = std::min(start.offset, bounds.next());
  if (start.kind == Kind::kExactOffset) offset_ = start.offset;
  is_waiting_ = start.kind == Kind::kTime;
  is_placed_ = !is_waiting_;
  if (is_placed_) return;
  clients_.gateway().FindStreamTime(stream_, start.time, bounds.next(), lifetime_,
                                    [this](uint64_t offset) {
                                      offset_ = offset;
                                      is_waiting_ = false;
                                      is_placed_ = true;
                                      on_readable_();
                                    });
}

void StreamCursor::Stop() {
  lifetime_.Reset();
  is_waiting_ = true;
  Rest();
}

std::optional<StreamCursor::Item> StreamCursor::Peek() {
  // Readers that wait for different offsets beyond the end would each need a request of their own.
  while (!is_waiting_ && (page_ == nullptr || offset_ >= page_->end())) {
    Hold(clients_.gateway().ReadStream(stream_, {std::min(offset_, known_end_), known_end_},
                                       lifetime_,
                                       [this](std::shared_ptr<const cluster::StreamPage> page) {
                                         Hold(std::move(page));
                                         on_readable_();
                                       }));
  }
  return PeekAt(offset_);
}

void StreamCursor::Hold(std::shared_ptr<const cluster::StreamPage> page) {
  page_ = std::move(page);
  is_waiting_ = page_ == nullptr;
  if (is_waiting_) return;
  known_end_ = std::max({known_end_, page_->stream_end, page_->end()});
  last_chunk_ = page_->last_chunk;
}

std::optional<StreamCursor::Item> StreamCursor::PeekAt(uint64_t offset) const {
  if (page_ == nullptr || offset >= page_->end()) return std::nullopt;
  const cluster::StreamPage::Record& found = page_->From(offset).front();
  ByteReader reader(found.encoded);
  const message::Record record = message::ReadRecord(reader);
  return Item{{found.end - message::CountMessages(record), found.end}, found.time, record};
}

}  // namespace quorate::session
