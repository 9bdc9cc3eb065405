#include "simulation/streams/stream_reader.h"

#include "broker/message/conversion.h"
#include "broker/stream/codec/deliver.h"

namespace quorate::simulation {

using stream::Key;
using stream::OffsetKind;

void StreamReader::OnOpened() {
  if (stored_) {
    is_asking_ = true;
    Request(Key::kQueryOffset).Put(name_).Put(ledger_.name());
  }
  Subscribe();
}

void StreamReader::Subscribe() {
  is_starting_ = true;
  if (habit_ == Habit::kJumps) {
    next_ = world_.Below(ledger_.end() + 1);
    sought_ = world_.OneIn(2) ? ledger_.TimeAt(next_) : std::nullopt;
  }
  stream::FrameWriter frame = Request(Key::kSubscribe);
  frame.Put(uint8_t{0}).Put(ledger_.name());
  frame.Put(static_cast<uint16_t>(sought_ ? OffsetKind::kTime : OffsetKind::kOffset));
  frame.Put(sought_ ? static_cast<uint64_t>(sought_->time_since_epoch().count()) : next_);
  frame.Put(static_cast<uint16_t>(world_.Pick({1, 10})));
  if (habit_ == Habit::kTakesTurns)
    frame.Put(stream::Pairs{{"single-active-consumer", "true"}, {"name", name_}});
}

void StreamReader::OnStep() {
  if (habit_ == Habit::kJumps && world_.OneIn(15)) HangUp();
  if (habit_ != Habit::kFollows || !world_.OneIn(10) || std::exchange(is_asking_, true)) return;
  storing_ = next_;
  Send(Key::kStoreOffset).Put(name_).Put(ledger_.name()).Put(next_);
  Request(Key::kQueryOffset).Put(name_).Put(ledger_.name());
}

void StreamReader::OnResponse(stream::FrameReader& frame) {
  if (frame.key() != Key::kQueryOffset) return;
  is_asking_ = false;
  const auto offset = frame.Fixed<uint64_t>();
  storing_.reset();
  const bool has_come_late = offset < stored_ && in_doubt_.erase(offset) > 0;
  if ((offset < stored_ && !has_come_late) || offset > next_)
    world_.Fail(ledger_.name(), " gives the stored offset ", offset, " after ",
                stored_.value_or(0));
  stored_ = offset;
  world_.Count("offsets stored in streams");
}

void StreamReader::OnClosed() {
  has_turn_ = is_asking_ = false;
  if (const std::optional<uint64_t> offset = std::exchange(storing_, std::nullopt))
    in_doubt_.insert(*offset);
}

void StreamReader::OnRefused(Key key, stream::Code code) {
  if (key == Key::kQueryOffset && code == stream::Code::kNoOffset)
    world_.Fail(ledger_.name(), " has lost a stored offset");
}

void StreamReader::OnFrame(stream::FrameReader& frame) {
  if (frame.key() == Key::kMetadataUpdate)
    world_.Fail("a reader was told that ", ledger_.name(), " has gone");
  if (frame.key() == Key::kDeliver) Read(frame);
  if (frame.key() == Key::kConsumerUpdate) ChangeTurn(frame);
}

void StreamReader::ChangeTurn(stream::FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  frame.Fixed<uint8_t>();
  has_turn_ = frame.Fixed<uint8_t>() != 0;
  is_starting_ = true;
  world_.Count("turns in groups of readers");
  Send(Key::kConsumerUpdate, /*is_response=*/true)
      .Put(correlation)
      .Put(stream::Code::kOk)
      .Put(static_cast<uint16_t>(OffsetKind::kOffset))
      .Put(next_);
}

void StreamReader::Read(stream::FrameReader& frame) {
  frame.Fixed<uint8_t>();
  const auto [chunk, place] = stream::ReadDeliveredChunk(frame);
  if (!frame.ok()) world_.Fail("a chunk of ", ledger_.name(), " is not sound");
  if (habit_ == Habit::kTakesTurns && !has_turn_) world_.Fail("a reader was served out of turn");
  const bool is_first = std::exchange(is_starting_, false);
  const bool repeats = (is_first ? place.offset + chunk.messages - 1 : place.offset) < next_;
  if (!sought_ && (repeats || (place.offset > next_ && !ledger_.forgets())))
    world_.Fail("a reader of ", ledger_.name(), " got ", place.offset, " in place of ", next_);
  if (place.offset > next_ && !sought_) world_.Count("readers overtaken by retention");

  next_ = place.offset;
  message::ConversionScratch scratch;
  for (ByteReader entries(chunk.data); !entries.empty(); ++next_)
    ledger_.See(next_, place.time,
                message::FromAmqp10(message::Entry::Read(entries).payload, "", scratch).body);
  if (sought_) ledger_.CheckSeek(*std::exchange(sought_, std::nullopt), place.offset);
  Send(Key::kCredit).Put(uint8_t{0}).Put(uint16_t{1});
}

}  // namespace quorate::simulation
