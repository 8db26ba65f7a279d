// Package client connects and retries, for the worker and the waiter.
package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	pb "convene/v1"
)

// Check ends the program with the error's message, if there is one.
func Check(err error) {
	if err != nil {
		log.SetFlags(0)
		log.Fatal(status.Convert(err).Message())
	}
}

// Connect dials $CONVENE_SERVER: unix:PATH, or HOST:PORT with mutual TLS.
func Connect() pb.WaitGroupServiceClient {
	target := os.Getenv("CONVENE_SERVER")
	security := grpc.WithInsecure()
	if !strings.HasPrefix(target, "unix:") {
		pair, err := tls.LoadX509KeyPair(os.Getenv("CONVENE_TLS_CERT"), os.Getenv("CONVENE_TLS_KEY"))
		Check(err)
		authority, err := os.ReadFile(os.Getenv("CONVENE_TLS_CA"))
		Check(err)
		config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(authority)
		security = grpc.WithTransportCredentials(credentials.NewTLS(config))
	}
	connection, err := grpc.Dial(target, security,
		grpc.WithBackoffMaxDelay(time.Second),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}))
	Check(err)
	return pb.NewWaitGroupServiceClient(connection)
}

// Retry repeats a call while the daemon is unavailable, until the deadline.
func Retry(deadline time.Time, call func(context.Context) error) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	for {
		if err := call(ctx); status.Code(err) != codes.Unavailable || ctx.Err() != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// RequestID returns a random UUID, which the daemon remembers even if the group is made again.
func RequestID() string {
	return uuid.New().String()
}
