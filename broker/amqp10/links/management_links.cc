#include "broker/amqp10/links/management_links.h"

#include <utility>

namespace quorate::amqp10 {

namespace {

using message::amqp10::Property;
using message::amqp10::Section;

// It has room for the largest table of arguments.
constexpr size_t kLargestRequest = 256 << 10;
// Of one connection's requests under way, and its responses that wait for credit.
constexpr size_t kMostWaitingBytes = 4 * session::kMebibyte;
constexpr size_t kLeastRequestCost = 4096;

std::optional<Fault> CheckPairing(const Attach& attach) {
  if (attach.properties.Find("paired").AsBool() == true && attach.snd_settle_mode == kSettled)
    return std::nullopt;
  return Fault{Fault::kInvalidField,
               "a link at /management needs the property paired, and the mode settled"};
}

std::string PairedProperties() {
  std::string encoded;
  Writer out(encoded);
  out.Compound(Code::kMap32, [&] {
    out.Symbol("paired");
    out.Bool(true);
    return 2;
  });
  return encoded;
}

std::string MessageOf(std::string_view request_id, const ManagementResponse& response) {
  std::string encoded;
  Writer out(encoded);
  out.Begin(Section::kProperties);
  out.Compound(Code::kList32, [&] {
    out.Null();  // message-id
    out.Null();  // user-id
    out.Null();  // to
    out.String(Text(response.status));
    out.Null();  // reply-to
    WriteField(out, Value::Of(request_id));
    return 6;
  });
  out.Begin(Section::kApplicationProperties);
  out.Compound(Code::kMap32, [&] {
    out.String("http:response");
    out.String("1.1");
    return 2;
  });
  out.Begin(Section::kValue);
  WriteField(out, Value::Of(response.body));
  return encoded;
}

}  // namespace

void ManagementResponses::Open() {
  if (std::optional<Fault> fault = CheckPairing(request())) return Fail(*std::move(fault));
  const std::string properties = PairedProperties();
  Attach answer = UsualAnswer();
  answer.properties = Value::Of(properties);
  Answer(answer);
}

void ManagementResponses::Respond(std::string message) {
  bytes_.Add(message.size());
  waiting_bytes_.Add(message.size());
  waiting_.push_back(std::move(message));
  OnCredit();
}

void ManagementResponses::OnCredit() {
  for (; credit() > 0 && !waiting_.empty(); waiting_.pop_front()) {
    bytes_.Remove(waiting_.front().size());
    waiting_bytes_.Remove(waiting_.front().size());
    Send({.tag = ++last_tag_, .rest = waiting_.front()});
  }
}

void ManagementResponses::Describe(proto::SessionReport::Link& report) const {
  OutgoingLink::Describe(report);
  report.set_address(std::string(kManagementAddress));
}

void ManagementRequests::Open() {
  if (std::optional<Fault> fault = CheckPairing(request())) return Fail(*std::move(fault));
  const std::string properties = PairedProperties();
  Attach answer = UsualAnswer();
  answer.properties = Value::Of(properties);
  Accept(answer, kManagementAddress);
}

bool ManagementRequests::AdmitsMessage() {
  if (is_busy()) return false;
  if (host().MayHandleRequests()) return true;
  host().Defer(*this);
  return false;
}

void ManagementRequests::Take(const Message& message) {
  if (message.bytes.size() > kLargestRequest)
    return Fail(
        {Fault::kMessageTooLarge, Text("a request can have ", kLargestRequest, " bytes at most")});
  if (host().management_bytes() > kMostWaitingBytes)
    return Fail(
        {Fault::kLimitExceeded, "too many requests are under way, or responses wait for credit"});
  if (owner_.FindResponses(request().name) == nullptr)
    return Fail({Fault::kPreconditionFailed,
                 "a request needs a receiver at /management with this link's name"});
  ByteReader body(message.sections.body);
  const bool has_value = message::amqp10::ReadSection(body) == Section::kValue;
  const auto text = [&](Property field) {
    return message.sections.property(field).AsText().value_or("");
  };
  request_bytes_.Set(kLeastRequestCost + message.bytes.size());
  host().slice().CountRouting(message.bytes.size());
  HandleManagementRequest(
      host(),
      {text(Property::kSubject), text(Property::kTo), has_value ? Value::Read(body) : Value()},
      lifetime_.Guard(
          [this, id = std::string(message.sections.property(Property::kMessageId).encoded)](
              const ManagementResponse& response) { Conclude(id, response); }));
}

void ManagementRequests::Conclude(const std::string& id, const ManagementResponse& response) {
  request_bytes_.Set(0);
  OnWoken();
  if (!response.forbidden) {
    if (ManagementResponses* responses = owner_.FindResponses(request().name))
      responses->Respond(MessageOf(id, response));
  } else if (response.forbidden->kind == Error::Kind::kAccessRefused) {
    owner_.Fail(Fault::Of(*response.forbidden));
  } else {
    host().Fail({Fault::kUnauthorized, response.forbidden->text});
  }
}

}  // namespace quorate::amqp10
