#include "broker/stomp/codec/frame.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "broker/stomp/codec/scanner.h"

namespace quorate::stomp {

namespace {

using std::string_literals::operator""s;
using testing::HasSubstr;

constexpr size_t kLimit = 1 << 20;

// The body, or why the frame is refused.
std::string ScanInPieces(std::string_view bytes, size_t piece, size_t limit = kLimit) {
  Scanner scanner;
  for (size_t end = piece; end < bytes.size() + piece; end += piece) {
    if (scanner.Scan(bytes.substr(0, end), limit)) return std::string(scanner.BodyIn(bytes));
    if (scanner.refusal()) return "refused: " + scanner.refusal()->text;
  }
  return "incomplete";
}

TEST(ScannerTest, FindsTheSameEndInPiecesOfAnySize) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"SEND\n\nbody\0next"s, "body"},
      {"SEND\r\na:b\r\n\r\n\r\n\n\0"s, "\r\n\n"},
      {"SEND\ncontent-length:3\ncontent-length:1\n\na\0b\0"s, "a\0b"s},
      {"SEND\ncontent-length: 0\r\n\n\0"s, ""},
      {"SEND\nx-content-length:9\n\nab\0"s, "ab"},
      {"SEND\ncontent-length:3\n\na\0b"s, "incomplete"},
      {"SEND\na:b\n", "incomplete"}};
  for (const auto& [bytes, body] : cases) {
    for (size_t piece = 1; piece <= bytes.size(); ++piece)
      EXPECT_EQ(ScanInPieces(bytes, piece), body) << bytes << " in pieces of " << piece;
  }
}

TEST(ScannerTest, RefusesAsSoonAsItCanTell) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"DISCONNECT\n\0"s, "ends before the empty line"},
      {"SEND\ncontent-length:-1\n\n", "not a number"},
      {"SEND\ncontent-length:1\n\nab", "longer than its content-length"},
      {"SEND\ncontent-length:18446744073709551615\n\n", "larger than the limit"},
      {"SEND\n\n" + std::string(kLimit, 'x'), "larger than the limit"},
      {"SEND\na:" + std::string(kLargestHead, 'x'), "headers of a frame are larger"}};
  for (const auto& [bytes, reason] : cases) {
    for (const size_t piece : {size_t{7}, bytes.size()})
      EXPECT_THAT(ScanInPieces(bytes, piece), HasSubstr(reason));
  }
}

TEST(ScannerTest, TakesAFrameOfExactlyTheLimit) {
  for (const std::string& bytes :
       {"SEND\n\nab\0"s, "SEND\ncontent-length:2\n\nab\0"s, "SEND\n\n\0"s}) {
    EXPECT_THAT(ScanInPieces(bytes, 1, bytes.size()), testing::AnyOf("ab", ""));
    for (size_t limit = 1; limit < bytes.size(); ++limit)
      EXPECT_THAT(ScanInPieces(bytes, 1, limit), HasSubstr("larger than the limit"));
  }
}

TEST(ScannerTest, NeverLooksAgainAtWhatItHasSeen) {
  for (const std::string_view start : {"SEND\na:xx", "SEND\n\nxx"}) {
    Scanner scanner;
    std::string bytes(start);
    ASSERT_FALSE(scanner.Scan(bytes, kLimit));
    // A second look would end or refuse the frame here.
    bytes.back() = '\0';
    EXPECT_FALSE(scanner.Scan(bytes += "y", kLimit));
    EXPECT_FALSE(scanner.refusal());
  }
}

TEST(FrameTest, UndoesEscapesOnlyWhereTheVersionHasThem) {
  const std::string head = "SEND\na\\cb: x\\n\\\\y:z\r\n\n";
  EXPECT_EQ(Frame(head, "", Version::k12).Find("a:b"), " x\n\\y:z");
  EXPECT_EQ(Frame(head, "", Version::k11).Find("a:b"), " x\n\\y:z");
  EXPECT_EQ(Frame(head, "", Version::k10).Find("a\\cb"), "x\\n\\\\y:z");
  EXPECT_EQ(Frame("CONNECT\npasscode: a\\c\n\n", "", std::nullopt).Find("passcode"), " a\\c");
  const Frame stomp("STOMP\npasscode:a\\c\\q\n\n", "", std::nullopt);
  EXPECT_EQ(stomp.Find("passcode"), "a:\\q");
  EXPECT_FALSE(stomp.refusal());
}

TEST(FrameTest, KeepsTheFirstOfRepeatedHeaders) {
  const Frame frame("SEND\na:1\nb:\na:2\n\n", "", Version::k12);
  EXPECT_EQ(frame.headers().size(), 2);
  EXPECT_EQ(frame.Find("a"), "1");
  EXPECT_EQ(frame.Find("b"), "");
}

TEST(FrameTest, HasTheReceiptOfAMalformedFrame) {
  for (const std::string line : {"no colon", ":no name", "a:\\t", "a:\\"}) {
    const std::string head = "SEND\n" + line + "\nreceipt:7\n\n";
    const Frame frame(head, "", Version::k12);
    EXPECT_TRUE(frame.refusal()) << line;
    EXPECT_EQ(frame.Find("receipt"), "7");
  }
}

TEST(FrameTest, LimitsItsHeaders) {
  std::string head = "SEND\n";
  for (size_t i = 0; i < kMostHeaders; ++i) head += std::to_string(i) + ":\\c\n";
  EXPECT_FALSE(Frame(head, "", Version::k12).refusal());
  EXPECT_EQ(Frame(head, "", Version::k12).Find("0"), ":");
  EXPECT_TRUE(Frame(head += "a:b\n", "", Version::k12).refusal());
}

std::string WriteAwkwardHeaders(Version version) {
  std::string out;
  FrameWriter(out, "X", version)
      .Add("time", "1:2\\")
      .Add("a:b", "c")
      .Add("lines", "1\n2")
      .Add("return", "1\r2")
      .Add("nul", "\0"s)
      .Add("", "no name")
      .End();
  return out;
}

TEST(FrameWriterTest, EscapesOrLeavesOutAsTheVersionRequires) {
  EXPECT_EQ(WriteAwkwardHeaders(Version::k10), "X\ntime:1:2\\\n\n\0\n"s);
  EXPECT_EQ(WriteAwkwardHeaders(Version::k11),
            "X\ntime:1\\c2\\\\\na\\cb:c\nlines:1\\n2\nreturn:1\r2\n\n\0\n"s);
  EXPECT_EQ(WriteAwkwardHeaders(Version::k12),
            "X\ntime:1\\c2\\\\\na\\cb:c\nlines:1\\n2\nreturn:1\\r2\n\n\0\n"s);
}

TEST(FrameWriterTest, OutputCanBeCutIntoItsFrames) {
  std::vector<std::string> parts(5, "");
  parts[0] = parts[3] = "\n";
  FrameWriter(parts[1], "RECEIPT", Version::k12).Add("receipt-id", "content-length:9").End();
  FrameWriter(parts[2], "MESSAGE", Version::k12).End("\0\n\ncontent-length:1\n\n\0"s);
  FrameWriter(parts[4], "MESSAGE", Version::k10).Add("a", "b").End("");
  std::string output;
  for (const std::string& part : parts) output += part;
  for (const std::string& part : parts) {
    ASSERT_EQ(SizeOfWrittenFrame(output), part.size());
    output.erase(0, part.size());
  }
}

}  // namespace

}  // namespace quorate::stomp
