#include "raft/grpc/grpc_network.h"

#include <gmock/gmock.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <latch>
#include <map>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "raft/grpc/addresses.h"
#include "raft/grpc/framing.h"
#include "raft/grpc/hub.h"
#include "raft/grpc/mutual_tls.h"

namespace quorate::raft {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Packet PacketOf(std::string header, std::vector<std::string> payloads = {}) {
  Packet packet{SharedBytes(std::move(header))};
  for (std::string& payload : payloads) packet.payloads.emplace_back(std::move(payload));
  return packet;
}

// A network on loopback, and all that it has reported.
class Endpoint : public NetworkListener {
 public:
  explicit Endpoint(GrpcNetworkOptions options = {}, bool start = true) {
    if (options.listen_address.empty()) options.listen_address = "127.0.0.1:0";
    // A test that starts it with a listener of its own can then freeze it whole.
    options.threads = start ? 3 : 1;
    host_ = options.listen_address.substr(0, options.listen_address.rfind(':'));
    network_ = GrpcNetwork::Listen(options).value();
    if (start) network_->Start(*this);
  }
  ~Endpoint() override { network_->Stop(); }

  GrpcNetwork& network() { return *network_; }
  std::string address() const { return Text(host_, ":", network_->port()); }

  void Send(const std::string& to, Packet packet, Traffic traffic = Traffic::kControl,
            uint32_t track = 0) {
    network_->Send(to, {traffic, track}, {std::move(packet)});
  }

  bool AwaitEvent(LinkEvent event, ptrdiff_t count = 1) {
    return Await([&] { return std::ranges::count(events_, event) >= count; });
  }
  std::vector<Packet> AwaitPackets(size_t count) {
    EXPECT_TRUE(Await([&] { return packets_.size() >= count; }));
    const std::lock_guard lock(mutex_);
    return packets_;
  }
  std::vector<LinkEvent> events() {
    const std::lock_guard lock(mutex_);
    return events_;
  }

  void OnPackets(std::vector<Packet> packets) override {
    const std::lock_guard lock(mutex_);
    packets_.insert(packets_.end(), packets.begin(), packets.end());
    changed_.notify_all();
  }
  void OnLinkEvent(const std::string& /*address*/, LinkEvent event) override {
    const std::lock_guard lock(mutex_);
    events_.push_back(event);
    changed_.notify_all();
  }

 private:
  bool Await(const std::function<bool()>& condition) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, 60s, condition);
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Packet> packets_;
  std::vector<LinkEvent> events_;
  std::string host_;
  std::unique_ptr<GrpcNetwork> network_;
};

std::string Flatten(const std::vector<SharedBytes>& pieces) {
  std::string frame;
  for (const SharedBytes& piece : pieces) frame.append(piece.view());
  return frame;
}

TEST(FramingTest, FrameDecodesWhereverItIsCut) {
  const std::vector<Packet> sent = {PacketOf("one", {"", std::string(200, 'a')}), PacketOf("")};
  const std::string frame = Flatten(EncodeFrame(sent));
  const std::string_view whole = frame;
  for (size_t cut = 0; cut <= frame.size(); ++cut) {
    const auto packets = DecodeFrame(std::vector{whole.substr(0, cut), whole.substr(cut)}).value();
    ASSERT_EQ(packets.size(), 2);
    EXPECT_EQ(packets[0].header, sent[0].header);
    EXPECT_EQ(packets[0].payloads, sent[0].payloads);
    EXPECT_TRUE(packets[1].header.empty() && packets[1].payloads.empty());
  }
}

TEST(FramingTest, LargePayloadIsNotCopied) {
  const std::vector<Packet> sent = {PacketOf("header", {std::string(100'000, 'a')})};
  EXPECT_EQ(static_cast<const void*>(EncodeFrame(sent).back().view().data()),
            sent[0].payloads[0].view().data());
}

TEST(FramingTest, DamagedFrameIsAnError) {
  std::string frame = Flatten(EncodeFrame(std::vector{PacketOf("header", {"payload"})}));
  for (size_t size = 1; size < frame.size(); ++size) {
    EXPECT_FALSE(DecodeFrame(std::vector{std::string_view(frame).substr(0, size)}).ok());
  }
  frame[4] = 100;
  EXPECT_FALSE(DecodeFrame(std::vector<std::string_view>{frame}).ok());
}

TEST(GrpcNetworkTest, EachSendersPacketsArriveInOrder) {
  constexpr int kEach = 1000;
  Endpoint sender;
  Endpoint receiver;
  const auto send = [&](const std::string& name, Traffic traffic, uint32_t track) {
    for (int i = 0; i < kEach; ++i) {
      sender.Send(receiver.address(), PacketOf(name, {Text(i)}), traffic, track);
    }
  };
  const std::jthread first(send, "a", Traffic::kData, 0);
  const std::jthread second(send, "b", Traffic::kData, 0);
  const std::jthread third(send, "c", Traffic::kData, 1);
  send("d", Traffic::kControl, 0);

  std::map<std::string_view, int> next;
  for (const Packet& packet : receiver.AwaitPackets(size_t{4} * kEach)) {
    ASSERT_EQ(packet.payloads.at(0).view(), Text(next[packet.header.view()]++));
  }
  EXPECT_THAT(sender.events(), ::testing::Each(LinkEvent::kUp));
}

TEST(GrpcNetworkTest, HugePacketPassesAndOneBeyondTheBoundIsDropped) {
  Endpoint sender;
  Endpoint receiver;
  const Packet huge = PacketOf("huge", {std::string(size_t{80} << 20, 'x')});
  sender.network().Send(receiver.address(), {Traffic::kData}, {huge, huge, PacketOf("small")});

  const std::vector<Packet> packets = receiver.AwaitPackets(2);
  ASSERT_EQ(packets.size(), 2);
  EXPECT_TRUE(packets[0].payloads == huge.payloads);
  EXPECT_EQ(packets[1].header.view(), "small");
}

TEST(GrpcNetworkTest, StoppedPeerIsBrokenThenRefusedThenUpAgain) {
  Endpoint sender;
  auto receiver = std::make_unique<Endpoint>();
  const std::string address = receiver->address();
  sender.Send(address, PacketOf("first"));
  ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kUp));

  receiver.reset();
  ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kRefused));
  EXPECT_EQ(sender.events().at(1), LinkEvent::kBroken);

  receiver = std::make_unique<Endpoint>(GrpcNetworkOptions{.listen_address = address});
  sender.Send(address, PacketOf("perhaps lost"));
  ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kUp, 2));
  sender.Send(address, PacketOf("second"));
  EXPECT_FALSE(receiver->AwaitPackets(1).empty());
}

// In the clear on loopback, and with TLS.
class SecretsTest : public ::testing::TestWithParam<bool> {
 protected:
  static GrpcNetworkOptions With(std::vector<std::string> secrets) {
    // 127.1 counts as a name, which other hosts might know, and needs no name server.
    const std::string name =
        Text(GetParam() ? "127.1:" : "127.0.0.1:", Endpoint().network().port());
    return {.listen_address = name, .advertised_address = name, .secrets = std::move(secrets)};
  }
};

INSTANTIATE_TEST_SUITE_P(Encrypted, SecretsTest, ::testing::Bool());

TEST_P(SecretsTest, NothingIsDeliveredFromAPeerWithAnotherSecret) {
  Endpoint stranger(With({"wrong"}));
  Endpoint member(With({"right"}));
  Endpoint receiver(With({"right"}));
  stranger.Send(receiver.address(), PacketOf("stranger"));
  ASSERT_TRUE(stranger.AwaitEvent(LinkEvent::kWrongSecret, 2));

  member.Send(receiver.address(), PacketOf("member"));
  EXPECT_EQ(receiver.AwaitPackets(1).at(0).header.view(), "member");
}

TEST_P(SecretsTest, OneSharedSecretIsEnoughUntilItIsWithdrawn) {
  Endpoint behind(With({"old"}));
  Endpoint ahead(With({"new"}));
  Endpoint between(With({"old", "new"}));
  for (Endpoint* other : {&behind, &ahead}) {
    other->Send(between.address(), PacketOf("in"));
    between.Send(other->address(), PacketOf("out"));
    ASSERT_EQ(other->AwaitPackets(1).size(), 1);
  }
  ASSERT_EQ(between.AwaitPackets(2).size(), 2);

  between.network().SetSecrets({"new"});
  behind.Send(between.address(), PacketOf("refused"));
  ASSERT_TRUE(behind.AwaitEvent(LinkEvent::kWrongSecret));
  ahead.Send(between.address(), PacketOf("accepted"));
  EXPECT_EQ(between.AwaitPackets(3).at(2).header.view(), "accepted");

  between.Send(behind.address(), PacketOf("withheld"));
  ASSERT_TRUE(between.AwaitEvent(LinkEvent::kWrongSecret));
  EXPECT_EQ(behind.AwaitPackets(1).size(), 1);
}

// It accepts every stream, and gives the dialler's proof back as its own.
TEST(GrpcNetworkTest, NothingIsSentToAnAnswererWithoutTheSecret) {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", OwnTls().ForListening(), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  void* tag = nullptr;
  bool ok = false;
  {
    Endpoint sender({.advertised_address = "elsewhere:1", .secrets = {"secret"}});
    sender.Send(Text("127.0.0.1:", port), PacketOf("private"));
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter call(&context);
    service.RequestCall(&context, &call, queue.get(), queue.get(), &call);
    ASSERT_TRUE(queue->Next(&tag, &ok) && ok);
    EXPECT_EQ(ValueOf(context.client_metadata(), kOldProofKey), "");
    context.AddInitialMetadata(kProofKey,
                               std::string(ValueOf(context.client_metadata(), kProofKey)));
    const grpc::Slice nothing;
    grpc::ByteBuffer message(&nothing, 1);
    call.Write(message, &call);
    queue->Next(&tag, &ok);
    call.Read(&message, &call);
    EXPECT_TRUE(queue->Next(&tag, &ok) && !ok);
    ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kBroken));
    EXPECT_THAT(sender.events(), ::testing::Each(LinkEvent::kBroken));
  }
  server->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
  queue->Shutdown();
  while (queue->Next(&tag, &ok)) {
  }
}

TEST(GrpcNetworkTest, PeerThatFreezesIsNoticedOnABulkStream) {
  // Its network's thread stays in the first call until the test ends.
  struct Freezing : NetworkListener {
    void OnPackets(std::vector<Packet> /*packets*/) override { thaw.wait(); }
    void OnLinkEvent(const std::string& /*address*/, LinkEvent /*event*/) override {}
    std::latch thaw{1};
  } listener;
  Endpoint frozen({}, /*start=*/false);
  frozen.network().Start(listener);
  Endpoint sender;
  sender.Send(frozen.address(), PacketOf("last"), Traffic::kData);
  EXPECT_TRUE(sender.AwaitEvent(LinkEvent::kBroken));
  listener.thaw.count_down();
}

TEST(GrpcNetworkTest, PeersMustShareAProtocolVersion) {
  Endpoint receiver({.oldest_protocol = 2, .newest_protocol = 3});
  Endpoint too_old({.oldest_protocol = 1, .newest_protocol = 1});
  Endpoint overlapping({.oldest_protocol = 3, .newest_protocol = 4});
  too_old.Send(receiver.address(), PacketOf("too old"));
  ASSERT_TRUE(too_old.AwaitEvent(LinkEvent::kWrongProtocol));

  overlapping.Send(receiver.address(), PacketOf("overlapping"));
  EXPECT_EQ(receiver.AwaitPackets(1).at(0).header.view(), "overlapping");
}

TEST(GrpcNetworkTest, AddressThatCannotBeResolvedIsRetried) {
  Endpoint sender;
  // Without a host, resolution fails before any name server is asked.
  sender.Send(":1", PacketOf("lost"));
  EXPECT_TRUE(sender.AwaitEvent(LinkEvent::kBroken, 3));
}

TEST(GrpcNetworkTest, FirstPacketWaitsForTheNameToResolve) {
  Endpoint sender;
  Endpoint receiver;
  sender.Send(Text("localhost:", receiver.network().port()), PacketOf("first"));
  EXPECT_EQ(receiver.AwaitPackets(1).at(0).header.view(), "first");
}

TEST(GrpcNetworkTest, StreamThatReachesAnotherNodeIsEnded) {
  Endpoint sender;
  const Endpoint other({.advertised_address = "other:1"});
  sender.Send(other.address(), PacketOf("astray"));
  ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kBroken));
  EXPECT_THAT(sender.events(), ElementsAre(LinkEvent::kUp, LinkEvent::kBroken));
}

TEST(WhereaboutsTest, StrongestAndThenNewestLeadOfAnOpenStreamWins) {
  Whereabouts known;
  const std::array<char, 4> streams{};
  known.AddAnswer(&streams.at(0), "a:1", "ipv4:10.0.0.1:1");
  known.AddCaller(&streams.at(1), "a:1", "ipv4:10.0.0.2:40000");
  known.AddCaller(&streams.at(2), "a:1", "ipv6:%5Bfd00::3%5D:40001");
  known.AddHearsay(&streams.at(3), "a:1 ipv4:10.0.0.4:1");
  for (const auto& [stream, target] : {std::pair(0, "ipv4:10.0.0.1:1"),
                                       {2, "ipv6:%5Bfd00::3%5D:1"},
                                       {1, "ipv4:10.0.0.2:1"},
                                       {3, "ipv4:10.0.0.4:1"}}) {
    EXPECT_EQ(known.Find("a:1").value_or(Whereabouts::Lead()).target, target);
    known.Remove(&streams.at(stream));
  }
  EXPECT_EQ(known.Find("a:1"), std::nullopt);
}

TEST(WhereaboutsTest, HearsayIsNotPassedOn) {
  Whereabouts witness;
  witness.AddCaller(this, "a:1", "ipv4:10.0.0.1:40000");
  witness.AddCaller(this, "b:2", "ipv4:10.0.0.2:40000");
  Whereabouts listener;
  listener.AddHearsay(this, witness.Report());
  EXPECT_EQ(listener.Find("a:1"), Whereabouts::Lead{"ipv4:10.0.0.1:1"});
  EXPECT_EQ(listener.Find("b:2"), Whereabouts::Lead{"ipv4:10.0.0.2:2"});
  EXPECT_EQ(listener.Report(), "");
}

TEST(WhereaboutsTest, OnlyANameIsReplacedAndOnlyByAnIpAddress) {
  Whereabouts known;
  known.AddHearsay(this, "a:1 unix:/socket\n\na:1\n10.0.0.9:1 ipv4:10.0.0.1:1");
  EXPECT_EQ(known.Find("a:1"), std::nullopt);
  for (const char* address : {"10.0.0.9:1", "[fd00::9]:1", ""}) {
    known.AddCaller(this, address, "ipv4:10.0.0.1:40000");
    EXPECT_EQ(known.Find(address), std::nullopt);
  }
}

TEST(GrpcNetworkTest, TwoNodesWhoseNamesFailFindEachOtherThroughAThird) {
  // Takes a free port. Without a host, a name fails before any name server is asked. TLS
  // needs a host, though.
  const auto nameless = [] {
    const uint16_t port = Endpoint().network().port();
    return GrpcNetworkOptions{.listen_address = Text("127.0.0.1:", port),
                              .advertised_address = Text(":", port),
                              .encryption = Encryption::kOff};
  };
  Endpoint third;
  const GrpcNetworkOptions first_options = nameless();
  Endpoint first(first_options);
  const GrpcNetworkOptions second_options = nameless();
  Endpoint second(second_options);
  for (Endpoint* each : {&first, &second}) {
    each->Send(third.address(), PacketOf("hello"));
    ASSERT_TRUE(each->AwaitEvent(LinkEvent::kUp));
  }

  second.Send(first_options.advertised_address, PacketOf("lost"));
  ASSERT_TRUE(second.AwaitEvent(LinkEvent::kUp, 2));
  first.Send(second_options.advertised_address, PacketOf("lost"));
  ASSERT_TRUE(first.AwaitEvent(LinkEvent::kUp, 2));

  // Further streams go straight there.
  first.Send(second_options.advertised_address, PacketOf("bulk"), Traffic::kSnapshot);
  EXPECT_EQ(second.AwaitPackets(1).at(0).header.view(), "bulk");
}

TEST(GrpcNetworkTest, DialThatGetsNoAnswerIsGivenUpAndRepeated) {
  Endpoint sender;
  Endpoint frozen({}, /*start=*/false);
  sender.Send(frozen.address(), PacketOf("lost"));
  ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kBroken));

  frozen.network().Start(frozen);
  sender.Send(frozen.address(), PacketOf("after"));
  EXPECT_EQ(frozen.AwaitPackets(1).at(0).header.view(), "after");
}

TEST(GrpcNetworkTest, PacketSentJustBeforeStopArrives) {
  Endpoint sender;
  Endpoint receiver;
  sender.Send(receiver.address(), PacketOf("hello"));
  ASSERT_TRUE(sender.AwaitEvent(LinkEvent::kUp));

  sender.Send(receiver.address(), PacketOf("goodbye"));
  sender.network().Stop();
  sender.Send(receiver.address(), PacketOf("ignored"));

  EXPECT_EQ(receiver.AwaitPackets(2).back().header.view(), "goodbye");
  EXPECT_THAT(sender.events(), ElementsAre(LinkEvent::kUp));
}

TEST(GrpcNetworkTest, BadListenAddressIsExplained) {
  const Endpoint holder({}, /*start=*/false);
  const auto error_for = [](const std::string& address) {
    return std::string(GrpcNetwork::Listen({.listen_address = address}).status().message());
  };
  EXPECT_THAT(error_for(holder.address()), HasSubstr("Address already in use"));
  EXPECT_THAT(error_for("127.0.0.1"), HasSubstr("expected HOST:PORT"));
  EXPECT_THAT(error_for("127.0.0.1:70000"), HasSubstr("expected HOST:PORT"));
}

}  // namespace
}  // namespace quorate::raft
