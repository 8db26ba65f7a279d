#include "client/remote/address.hpp"

#include <sys/un.h>

#include <convene/status.hpp>
#include <cstdlib>
#include <filesystem>

#include "proto/address.hpp"
#include "shm/base/directory_location.hpp"

namespace convene::remote {
namespace {

constexpr std::string_view address_cure = "give HOST:PORT, [IPV6]:PORT, or the path of a daemon's socket";

[[noreturn]] void refuse(std::string_view address, std::string_view cause) {
  wire::refuse_address(address, cause, address_cure);
}

Address unix_address(const std::filesystem::path& given, bool missing_is_directory = false) {
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(given, error).lexically_normal();
  if (error || given.native().find('\0') != std::string::npos) refuse(given.native(), "is no path");
  const std::filesystem::file_status found = std::filesystem::status(path, error);
  const bool missing = found.type() == std::filesystem::file_type::not_found;
  if (missing ? missing_is_directory : is_directory(found)) path /= wire::socket_name;
  if (path.native().size() >= sizeof(sockaddr_un::sun_path)) {
    refuse(path.native(), "is longer than the 107 bytes that a socket's path may have");
  }
  return {printable(path.native()), path};
}

Address parse_address(std::string_view text) {
  if (text.starts_with("unix:")) return unix_address(text.substr(text.find(':') + 1));
  const bool is_path = text.find('/') != std::string_view::npos && text.find("://") == std::string_view::npos;
  if (is_path) return unix_address(text, !text.ends_with(".sock"));
  return {.text = printable(text),
          .tcp = wire::parse_host_port(text, wire::AddressUse::connect, address_cure)};
}

}  // namespace

std::vector<Address> parse_addresses(std::string_view list) {
  if (const char* configured = secure_getenv("CONVENE_SERVER"); list.empty() && configured != nullptr) {
    list = configured;
  }
  if (list.empty())
    return {unix_address(std::filesystem::path(shm::locate_directory({}).path) / wire::socket_name)};
  std::vector<Address> addresses;
  for (std::size_t begin = 0; begin < list.size();) {
    const std::size_t end = std::min(list.find(',', begin), list.size());
    std::string_view item = list.substr(begin, end - begin);
    while (item.starts_with(' ')) item.remove_prefix(1);
    while (item.ends_with(' ')) item.remove_suffix(1);
    if (item.empty()) refuse(list, "has an empty entry");
    addresses.push_back(parse_address(item));
    begin = end + 1;
  }
  return addresses;
}

}  // namespace convene::remote
