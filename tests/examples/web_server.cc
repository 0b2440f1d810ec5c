#include "tests/examples/web_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <utility>

namespace reel::testing {

WebServer::WebServer(std::function<std::string(const std::string&)> answer)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  REQUIRE(bind(socket_, reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  REQUIRE(listen(socket_, 8) == 0);
  url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  thread_ = std::thread([this, answer = std::move(answer)] { serve(answer); });
}

WebServer::~WebServer() {
  shutdown(socket_, SHUT_RDWR);  // It ends the wait in accept.
  thread_.join();
  close(socket_);
}

std::vector<std::string> WebServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void WebServer::serve(const std::function<std::string(const std::string&)>& answer) {
  for (int client = 0; (client = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0; close(client)) {
    std::string request;
    for (char byte = 0; !request.ends_with("\r\n\r\n") && read(client, &byte, 1) == 1;) request += byte;
    const size_t start = request.find(' ') + 1;
    const std::string path = request.substr(start, request.find(' ', start) - start);
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(path);
    }
    const std::string bytes = answer(path);
    send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    shutdown(client, SHUT_WR);
  }
}

std::string reply(int status, const std::string& body, const std::string& headers) {
  return reply_without_length(status, body, headers + "Content-Length: " + std::to_string(body.size()) + "\r\n");
}

std::string reply_without_length(int status, const std::string& body, const std::string& headers) {
  return "HTTP/1.1 " + std::to_string(status) + " Reply\r\nConnection: close\r\n" + headers + "\r\n" + body;
}

}  // namespace reel::testing
