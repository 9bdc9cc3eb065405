#include "simulation/streams/stream_writer.h"

#include "broker/message/conversion.h"
#include "broker/message/properties.h"

namespace quorate::simulation {

using stream::Key;

void StreamWriter::OnOpened() {
  Request(Key::kDeclarePublisher)
      .Put(uint8_t{0})
      .Put(is_named() ? "writer" : "")
      .Put(ledger_.name());
  if (is_named()) Request(Key::kQuerySequence).Put("writer").Put(ledger_.name());
}

void StreamWriter::OnResponse(stream::FrameReader& frame) {
  if (frame.key() != (is_named() ? Key::kQuerySequence : Key::kDeclarePublisher)) return;
  is_declared_ = true;
  if (!is_named()) return;
  const auto sequence = frame.Fixed<uint64_t>();
  if (sequence < last_confirmed_ || sequence > last_sent_)
    world_.Fail(ledger_.name(), " gives the sequence ", sequence, ", though it has confirmed ",
                last_confirmed_, " of ", last_sent_);
  if (unconfirmed_.contains(sequence)) world_.Count("duplicates sent to streams");
  PublishFrom(0);
}

void StreamWriter::OnStep() {
  constexpr size_t kWindow = 30;
  if (!is_declared_ || (is_stopped_ && last_confirmed_ > 0) || unconfirmed_.size() > kWindow)
    return;
  const uint64_t first = last_sent_ + 1;
  for (int count = world_.Pick({0, 0, 1, 5}); count > 0; --count) {
    ++last_sent_;
    unconfirmed_[last_sent_] = ledger_.NewBody(letter_, last_sent_);
  }
  PublishFrom(first);
}

void StreamWriter::PublishFrom(uint64_t number) {
  const auto first = unconfirmed_.lower_bound(number);
  if (first == unconfirmed_.end()) return;
  stream::FrameWriter frame = Send(Key::kPublish);
  frame.Put(uint8_t{0}).PutCount(static_cast<size_t>(std::distance(first, unconfirmed_.end())));
  for (const auto& [id, body] : std::ranges::subrange(first, unconfirmed_.end())) {
    std::string sections;
    message::AppendAsAmqp10({.properties = message::kNoProperties, .body = body}, sections);
    frame.Put(id).PutCount(sections.size()).PutRaw(sections);
  }
}

void StreamWriter::OnFrame(stream::FrameReader& frame) {
  if (frame.key() == Key::kPublishError || frame.key() == Key::kMetadataUpdate)
    world_.Fail("a writer of ", ledger_.name(), " was refused, with key ",
                static_cast<int>(frame.key()));
  if (frame.key() != Key::kPublishConfirm) return;
  frame.Fixed<uint8_t>();
  for (auto left = frame.Fixed<uint32_t>(); left > 0; --left) {
    last_confirmed_ = frame.Fixed<uint64_t>();
    if (unconfirmed_.empty() || unconfirmed_.begin()->first != last_confirmed_)
      world_.Fail(ledger_.name(), " has confirmed ", last_confirmed_, " out of turn");
    ledger_.Confirm(unconfirmed_.extract(last_confirmed_).mapped());
  }
}

void StreamWriter::OnClosed() {
  is_declared_ = false;
  if (!is_named()) unconfirmed_.clear();
}

}  // namespace quorate::simulation
