#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <memory>
#include <span>

#include "broker/net/socket.h"
#include "broker/net/transport.h"

namespace quorate::net {

// Naming the executor saves a type-erased call in every operation.
using TcpStream =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

// All the sockets of a loop may share `read_buffer`. The socket has been counted in `sockets`, and
// takes itself off when it closes.
std::unique_ptr<Socket> NewTcpSocket(TcpStream stream, std::unique_ptr<Transport> transport,
                                     std::span<char> read_buffer, std::atomic<size_t>& sockets);

}  // namespace quorate::net
