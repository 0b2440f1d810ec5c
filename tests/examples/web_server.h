// A web server on the loopback interface, which sends whatever bytes a test tells it to.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace reel::testing {

class WebServer {
 public:
  /// `answer` gives the whole reply to the request for a path, after which the connection is closed.
  explicit WebServer(std::function<std::string(const std::string& path)> answer);
  WebServer(const WebServer&) = delete;
  WebServer& operator=(const WebServer&) = delete;
  ~WebServer();

  const std::string& url() const { return url_; }

  /// The paths that have been asked for since the last call.
  std::vector<std::string> take_requests();

 private:
  void serve(const std::function<std::string(const std::string&)>& answer);

  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

/// A reply that states the body's length; and one that does not. Each of the headers ends with "\r\n".
std::string reply(int status, const std::string& body, const std::string& headers = "");
std::string reply_without_length(int status, const std::string& body, const std::string& headers = "");

}  // namespace reel::testing
