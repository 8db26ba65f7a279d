package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"convene/internal/common"
)

const socketName = ".convened.sock"

// An address is where one daemon listens.
type address struct {
	network string // "tcp" or "unix"
	text    string // HOST:PORT, or the socket's path
	// Anybody could have made the default directory, and would then pose as this user's daemon.
	inDefaultDirectory bool
}

func parseAddresses(list string) ([]address, error) {
	if list == "" {
		list = os.Getenv("CONVENE_SERVER")
	}
	if list == "" {
		directory := os.Getenv("CONVENE_DIR")
		isDefault := directory == ""
		if isDefault {
			directory = fmt.Sprint("/dev/shm/convene-", os.Geteuid())
		}
		only, err := parsePath(directory, true)
		only.inDefaultDirectory = isDefault
		return []address{only}, err
	}
	var all []address
	for _, item := range strings.Split(list, ",") {
		parsed, err := parseAddress(strings.TrimSpace(item))
		if err != nil {
			return nil, err
		}
		all = append(all, parsed)
	}
	return all, nil
}

func parseAddress(text string) (address, error) {
	switch {
	case text == "" || text == "unix:":
		return address{}, refuseAddress(text, "an entry of the address is empty")
	case strings.HasPrefix(text, "unix:"):
		return parsePath(strings.TrimPrefix(text, "unix:"), false)
	case strings.Contains(text, "://"):
		return address{}, refuseAddress(text, "the address is a URL")
	case strings.Contains(text, "/"):
		return parsePath(text, !strings.HasSuffix(text, ".sock"))
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || host == "" || strings.ContainsAny(host, " ?#") {
		return address{}, refuseAddress(text, "the address lacks a valid host or a port")
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return address{}, refuseAddress(text, "the address has no port from 1 to 65535")
	}
	return address{network: "tcp", text: text}, nil
}

func parsePath(given string, missingIsDirectory bool) (address, error) {
	path, err := filepath.Abs(given)
	if err != nil || strings.Contains(path, "\x00") {
		return address{}, refuseAddress(given, "the address is no path")
	}
	if found, err := os.Stat(path); err == nil && found.IsDir() || errors.Is(err, fs.ErrNotExist) && missingIsDirectory {
		path = filepath.Join(path, socketName)
	}
	if len(path) >= len(syscall.RawSockaddrUnix{}.Path) {
		return address{}, refuseAddress(path, "this is longer than the 107 bytes that a socket's path may have")
	}
	return address{network: "unix", text: path}, nil
}

func refuseAddress(text, cause string) error {
	return common.Errorf(ErrInvalidArgument, text, "%s; give HOST:PORT, [IPV6]:PORT, or the path of a daemon's socket", cause)
}

// checkPermission returns an error that trying again would not mend.
func (a address) checkPermission() error {
	if a.inDefaultDirectory {
		var directory syscall.Stat_t
		if syscall.Lstat(filepath.Dir(a.text), &directory) == nil && int(directory.Uid) != os.Geteuid() {
			return common.Errorf(ErrPermissionDenied, filepath.Dir(a.text),
				"the default directory belongs to uid %d; have it removed, or set CONVENE_DIR", directory.Uid)
		}
	}
	const mayWrite = 2
	if a.network == "unix" && syscall.Access(a.text, mayWrite) == syscall.EACCES {
		return common.Errorf(ErrPermissionDenied, a.text,
			"this user may not use the daemon's socket; join the group that may write its directory")
	}
	return nil
}

// dial looks a host's name up anew each time, and uses no proxy.
func (a address) dial(ctx context.Context, _ string) (net.Conn, error) {
	if err := a.checkPermission(); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, a.network, a.text)
}
