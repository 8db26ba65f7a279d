// Worker claims a unit of a group and runs a command as that task.
package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/golang/protobuf/ptypes"

	"convene/client"
	pb "convene/v1"
)

// renew returns once the lease is lost, by the daemon's word or our clock.
func renew(groups pb.WaitGroupServiceClient, lease string, ttl time.Duration, confirmed time.Time) {
	for {
		time.Sleep(time.Until(confirmed.Add(ttl / 3)))
		var renewed *pb.RenewResponse
		err := client.Retry(confirmed.Add(ttl), func(ctx context.Context) (err error) {
			confirmed = time.Now()
			renewed, err = groups.Renew(ctx, &pb.RenewRequest{Leases: []string{lease}})
			return err
		})
		if err != nil || len(renewed.Expired) > 0 {
			return
		}
	}
}

func main() {
	if len(os.Args) < 4 {
		client.Check(errors.New("usage: worker GROUP LABEL COMMAND..."))
	}
	ttl := 10 * time.Second
	if seconds := os.Getenv("LEASE_SECONDS"); seconds != "" {
		var err error
		ttl, err = time.ParseDuration(seconds + "s")
		client.Check(err)
	}
	groups := client.Connect()

	// The request id makes a repeat return the same lease.
	claim := &pb.ClaimRequest{
		Name: os.Args[1], Label: os.Args[2], Ttl: ptypes.DurationProto(ttl), RequestId: client.RequestID(),
	}
	var task *pb.ClaimResponse
	asked := time.Now()
	client.Check(client.Retry(asked.Add(ttl), func(ctx context.Context) (err error) {
		task, err = groups.Claim(ctx, claim)
		return err
	}))

	held, lose := context.WithCancel(context.Background())
	go func() {
		defer lose()
		renew(groups, task.Lease, ttl, asked)
	}()
	work := exec.CommandContext(held, os.Args[3], os.Args[4:]...)
	work.Stdin, work.Stdout, work.Stderr = os.Stdin, os.Stdout, os.Stderr
	failure := work.Run()
	if held.Err() != nil {
		client.Check(errors.New("the lease was lost"))
	}

	finish := &pb.FinishRequest{Lease: task.Lease}
	if failure != nil {
		finish.Error = failure.Error()
	}
	client.Check(client.Retry(time.Now().Add(ttl), func(ctx context.Context) error {
		_, err := groups.Finish(ctx, finish)
		return err
	}))
	client.Check(failure)
}
