#include "simulation/amqp10/amqp10_client.h"

#include <utility>

#include "broker/amqp10/connection.h"
#include "broker/auth/grants.h"

namespace quorate::simulation {

using amqp10::Parse;
using amqp10::Value;

void Amqp10Client::Serve(session::LoopClients& clients, std::unique_ptr<net::Socket> socket) {
  const auto grants = std::make_shared<auth::Grants>(auth::Grants::Everything("stranger"));
  amqp10::Connection::AcceptAs({clients.topology(), grants}, clients, {.heartbeat_seconds = 0},
                               std::move(socket), {});
}

void Amqp10Client::OnConnected() {
  frame_max_ = world_.Pick({512, 1 << 20});
  window_end_ = window_ = world_.Pick({1, 3, 1000});
  next_incoming_id_ = 0;
  next_outgoing_id_ = UINT32_MAX - 2;
  output_.append(amqp10::kSaslHeader);
  amqp10::AppendFrame(output_, 0, amqp10::SaslInit{{"ANONYMOUS"}}, amqp10::FrameType::kSasl);
  output_.append(amqp10::kAmqpHeader);
  const std::string hostname = Text("vhost:", kAmqp10Vhost);
  Send(amqp10::Open{"simulated", hostname, frame_max_});
  Send(amqp10::Begin{.next_outgoing_id = next_outgoing_id_,
                     .incoming_window = window_,
                     .outgoing_window = UINT32_MAX});
  SendAttach();
}

// This form of address declares the queue.
void Amqp10Client::SendAttach() {
  constexpr std::string_view kAddress = "/queue/orders";
  const std::string source = amqp10::Encode(amqp10::Source{kAddress});
  const std::string target = amqp10::Encode(amqp10::Target{kAddress});
  Send(amqp10::Attach{.name = "link",
                      .role = role_,
                      .source = Value::Of(source),
                      .target = Value::Of(target),
                      .initial_delivery_count = 0});
}

void Amqp10Client::Reattach() {
  is_open_ = false;
  Send(amqp10::Detach{.closed = true});
  SendAttach();
}

void Amqp10Client::SendFlow(amqp10::Flow flow) {
  flow.next_incoming_id = next_incoming_id_;
  flow.incoming_window = window_;
  flow.next_outgoing_id = next_outgoing_id_;
  window_end_ = next_incoming_id_ + window_;
  Send(flow);
}

void Amqp10Client::SendTransfer(const amqp10::Transfer& transfer, std::string_view payload) {
  const size_t start = amqp10::BeginFrame(output_, 0);
  amqp10::Append(transfer, output_);
  amqp10::EndFrame(output_.append(payload), start);
  ++next_outgoing_id_;
}

void Amqp10Client::OnBytes(std::string_view bytes) {
  if (bytes.starts_with("AMQP")) return;
  const std::optional<amqp10::Frame> frame = amqp10::Frame::Read(bytes);
  if (!frame || bytes.size() > frame_max_)
    world_.Fail("a frame of AMQP 1.0 is malformed or too large");
  const Value& body = frame->performative;
  if (const auto transfer = Parse<amqp10::Transfer>(body)) {
    if (next_incoming_id_++ == window_end_) world_.Fail("a transfer came through a shut window");
    OnTransfer(*transfer, frame->payload);
    if (next_incoming_id_ == window_end_) SendFlow();
  } else if (const auto flow = Parse<amqp10::Flow>(body); flow && flow->handle) {
    OnFlow(*flow);
  } else if (const auto disposition = Parse<amqp10::Disposition>(body)) {
    OnDisposition(*disposition);
  } else if (body.Is(amqp10::Attach::kType)) {
    is_open_ = true;
    OnAttached();
  } else if (body.Is(amqp10::Close::kType)) {
    HangUp();
  } else if (const auto detach = Parse<amqp10::Detach>(body);
             (detach && !detach->error.is_null()) || body.Is(amqp10::End::kType)) {
    const Value error = detach ? detach->error : body.Items<1>()[0];
    world_.Fail("the broker ended a link or a session: ", error.Items<2>()[1].payload);
  }
}

}  // namespace quorate::simulation
