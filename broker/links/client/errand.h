#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "broker/amqp091/codec/methods.h"
#include "broker/amqp091/codec/reply_code.h"

namespace quorate::links {

// What a broker says to a declaration, a binding or a deletion.
struct Answer {
  bool ok() const { return code == amqp091::ReplyCode::kSuccess; }
  // RabbitMQ uses the same code for a queue whose node is down.
  bool is_missing() const {
    return code == amqp091::ReplyCode::kNotFound && text.starts_with("NOT_FOUND - no ");
  }

  amqp091::ReplyCode code = amqp091::ReplyCode::kSuccess;
  std::string text;
  // Of a queue.
  uint32_t messages = 0;
  uint32_t consumers = 0;
};

// Requests that a Client makes one after another. Those that an answer leads to come before the
// rest.
class Errand {
 public:
  static constexpr uint16_t kChannel = 1;

  using Then = absl::AnyInvocable<void(Errand&, const Answer&)>;

  // One that owns its bytes, to be made later.
  struct Request {
    template <typename Method>
    Request(const Method& method) {  // NOLINT(google-explicit-constructor)
      amqp091::AppendMethod(frame, kChannel, method);
    }

    std::string frame;
  };

  void Ask(Request request, Then then) {
    added_.push_back({std::move(request.frame), std::move(then)});
  }
  // A refusal ends the errand.
  void Require(Request request) {
    Ask(std::move(request), [](Errand& errand, const Answer& answer) { errand.Check(answer); });
  }
  // Declares a queue or an exchange only if it is missing, so that its settings need not agree.
  template <typename Declaration>
  void Ensure(Declaration declaration) {
    Request create(declaration);
    declaration.passive = true;
    Ask(declaration, [create = std::move(create)](Errand& errand, const Answer& answer) {
      if (answer.code == amqp091::ReplyCode::kNotFound) return errand.Require(create);
      errand.Check(answer);
    });
  }
  // Ends the errand, and returns false, if it is a refusal.
  bool Check(const Answer& answer) {
    if (!answer.ok()) outcome_ = answer;
    return answer.ok();
  }

  // --- For the client.

  // Null once it has ended.
  const std::string* NextFrame();
  void OnAnswer(const Answer& answer);
  const Answer& outcome() const { return outcome_; }

 private:
  struct Step {
    std::string frame;
    Then then;
  };

  std::deque<Step> steps_;
  std::vector<Step> added_;
  Answer outcome_;
};

}  // namespace quorate::links
