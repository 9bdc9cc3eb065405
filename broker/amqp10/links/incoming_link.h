#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fifo.h"
#include "broker/amqp10/links/link.h"
#include "broker/message/amqp10/sections.h"

namespace quorate::amqp10 {

// A link on which the client sends. It joins the frames of each message, and renews the credit.
//
// While a message must wait, its frames and all behind them are parked here. So during an alarm the
// rest of the connection goes on, and its consumers can free what the alarm is about.
class IncomingLink : public Link {
 public:
  IncomingLink(LinkHost& owner, std::string_view attach);

  void OnFlow(const Flow& flow) final;
  void OnTransfer(const Transfer& transfer, std::string_view payload) final;
  void Describe(proto::SessionReport::Link& report) const override;

 protected:
  // A whole and sound message. It lasts for the call.
  struct Message {
    uint32_t id = 0;
    bool is_settled = false;
    std::string_view bytes;
    const message::amqp10::Sections& sections;
  };

  // Is asked once for each message that may begin. If it says no, it must see to a later Advance().
  virtual bool AdmitsMessage() = 0;
  virtual bool takes_sections_in_any_order() const { return false; }
  virtual void Take(const Message& message) = 0;

  // Answers the attach, and gives credit.
  void Accept(Attach answer, std::string_view address);
  bool is_idle() const override { return parked_.empty(); }

 private:
  // What matters of a transfer.
  struct Piece {
    std::optional<uint32_t> id;
    bool is_settled = false;
    bool more = false;
    bool is_aborted = false;
  };
  struct Parked {
    Piece piece;
    std::string payload;
  };

  void Step() final;
  void Release(bool was_detached) final;
  bool MayTake() { return attached() && !work_.waiting() && (unfinished_ || AdmitsMessage()); }
  void TakePiece(const Piece& piece, std::string_view payload);
  void Finish(const Piece& whole, std::string_view bytes);
  void CountParked(size_t added, size_t removed);
  void SendCredit();

  std::string address_;
  uint32_t delivery_count_;
  uint32_t credit_ = 0;
  // The message that has begun, and its bytes so far.
  std::optional<Piece> unfinished_;
  std::string joined_;
  Fifo<Parked> parked_;
  size_t parked_bytes_ = 0;
};

}  // namespace quorate::amqp10
