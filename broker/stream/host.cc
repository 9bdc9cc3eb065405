#include "broker/stream/host.h"

#include "base/client_log.h"

namespace quorate::stream {

Code CodeOf(const Error& error) {
  switch (error.kind) {
    case Error::Kind::kAccessRefused:
      return Code::kAccessRefused;
    case Error::Kind::kNotFound:
      return Code::kNoStream;
    case Error::Kind::kInternal:
      return Code::kInternalError;
    default:
      return Code::kPreconditionFailed;
  }
}

net::Endpoint Host::advertised() const {
  return options_.advertised.host.empty() ? info().link.local : options_.advertised;
}

FrameWriter Host::Respond(Key key, uint32_t correlation, const Refusal& refusal) {
  if (refusal && refusal->kind != Error::Kind::kNotFound)
    LogOfClient(LogLevel::kWarning, "connection ", info().name(), ": ", refusal->text);
  return Respond(key, correlation, refusal ? CodeOf(*refusal) : Code::kOk);
}

bool Host::IsWhole(const FrameReader& frame) {
  if (!frame.ok())
    Fail(Code::kUnknownFrame, Text("a frame with the key ", static_cast<int>(frame.key()),
                                   " is malformed, or lists more than ", kMostListed, " items"));
  return frame.ok();
}

}  // namespace quorate::stream
