#include "broker/amqp091/output.h"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <string>

#include "broker/amqp091/codec/frame.h"
#include "broker/amqp091/testing/rig.h"

namespace quorate::amqp091::testing {
namespace {

TEST(OutputTest, SharedBodiesAreWrittenAsCopiedOnesWouldBe) {
  std::mt19937_64 random(1);
  std::string noise(700'000, 0);
  for (char& byte : noise) byte = static_cast<char>(random());
  const SharedBytes source(noise);

  Wire wire;
  FakeSocket socket(wire);
  Output output;
  std::string expected;
  for (int step = 0; step < 300; ++step) {
    const size_t frame_max = random() % 2 == 0 ? 4096 : 131072;
    const size_t whole_frames = random() % 3 * (frame_max - kFrameOverhead);
    const std::string_view bytes =
        source.view().substr(0, random() % 2 == 0 ? whole_frames : random() % noise.size());
    if (random() % 2 == 0) {
      output.AppendBody(7, source.Share(bytes), frame_max);
      AppendBody(expected, 7, bytes, frame_max);
    } else {
      output.buffer().append(bytes);
      expected.append(bytes);
    }
    const size_t room = wire.room = random() % 600'000;
    const size_t waiting = output.size();
    ASSERT_EQ(output.WriteTo(socket), std::min(room, waiting));
    ASSERT_EQ(output.size(), expected.size() - wire.written.size());
  }
  wire.room = SIZE_MAX;
  output.WriteTo(socket);
  EXPECT_TRUE(wire.written == expected);
}

TEST(OutputTest, BodyIsKeptOnlyUntilItIsWritten) {
  const auto body = std::make_shared<std::string>(1 << 20, 'x');
  Wire wire;
  FakeSocket socket(wire);
  Output output;
  output.AppendBody(1, SharedBytes(body, *body), 131072);
  EXPECT_EQ(body.use_count(), 2);
  output.WriteTo(socket);
  EXPECT_EQ(body.use_count(), 1);
}

}  // namespace
}  // namespace quorate::amqp091::testing
