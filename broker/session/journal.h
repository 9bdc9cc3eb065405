#pragma once

#include <deque>
#include <string_view>

#include "base/lifetime.h"
#include "base/log.h"
#include "broker/auth/admission.h"
#include "proto/topology.pb.h"

namespace quorate::session {

class LoopClients;

// Who did what, on one loop: a line in the log for each act, and the changes among them in the
// catalog's audit trail. The line comes first, and the trail may lack what a node did just before
// it died.
class Journal {
 public:
  enum class Weight {
    // To something that lasts no longer than its clients. It is logged only for debugging.
    kFleeting,
    // It has changed nothing, and so can be repeated at no cost. Only so many are logged.
    kAttempt,
    kChange,
  };

  explicit Journal(LoopClients& clients) : clients_(clients) {}

  // Fills in the time and the node.
  void Note(proto::Act act, Weight weight);
  // Thread-safe.
  static void NoteLogin(std::string_view user, std::string_view from, std::string_view via,
                        const auth::Admission& admission);

  // What was on its way will never be answered.
  void OnSenderEnded() { is_sending_ = false; }

 private:
  void Send();

  LoopClients& clients_;
  // The routine ones, and the others.
  std::deque<proto::Act> routine_;
  std::deque<proto::Act> others_;
  bool is_sending_ = false;
  Lifetime lifetime_;
};

}  // namespace quorate::session
