package remote

import (
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"convene/internal/common"
)

// A connection leads to one daemon, and mends itself.
type connection struct {
	*grpc.ClientConn
	address address
	usesTLS bool
}

func connect(to address, config Config) (*connection, error) {
	c := &connection{address: to}
	authority, security := "localhost", insecure.NewCredentials()
	var err error
	if to.network == "tcp" {
		authority, c.usesTLS = to.text, !config.Insecure
		if security, err = credentialsFor(to, config); err != nil {
			return nil, err
		}
	}
	options := []grpc.DialOption{
		grpc.WithContextDialer(to.dial),
		// By default, reconnecting backs off to two minutes.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 250 * time.Millisecond},
			MinConnectTimeout: attemptLimit - time.Second,
		}),
		// A cut link is noticed within linkCheckTime. gRPC pings no more often than this.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 4 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithMaxHeaderListSize(statusBytes),
		grpc.WithDisableRetry(),
	}
	// The authority is the name that the certificate must have, unless the TLS configuration gives another.
	if !c.usesTLS || config.TLS == nil || config.TLS.ServerName == "" {
		options = append(options, grpc.WithAuthority(authority))
	}
	if c.ClientConn, err = grpc.NewClient("passthrough:///convened", append(options, grpc.WithTransportCredentials(security))...); err != nil {
		return nil, common.Errorf(ErrInvalidArgument, to.text, "%v; check the configuration", err)
	}
	return c, nil
}

// cureFor reads gRPC's words, since it has no codes for these causes. A daemon that refuses a client sends no TLS
// alert: it hangs up.
func (c *connection) cureFor(cause string) string {
	says := func(words string) bool { return strings.Contains(cause, words) }
	hungUp := says("EOF") || says("reset by peer") || says("broken pipe") || says("closed") || says("remote error")
	switch {
	case says("lookup "):
		return "check the host's name"
	case says("deadline exceeded") || says("timeout"):
		return "the daemon is silent: check that it is not stopped or overloaded, and the link to it"
	case c.usesTLS && says("x509"):
		return "the daemon's certificate was refused: give the authority that signed it, use a name that it was " +
			"made for, and check that it has not expired"
	case c.usesTLS && (hungUp || says("handshake")):
		return "the daemon hung up, as it does when it refuses this client's certificate: give a current one from " +
			"the daemon's authority, and see the daemon's log"
	case c.address.network == "tcp" && hungUp:
		return "the daemon hung up, as it does when it wants TLS: set Config.TLSFiles"
	}
	return "start convened, or check the address"
}
