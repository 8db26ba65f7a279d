// Waiter waits up to an hour for a group, and says who failed.
package main

import (
	"context"
	"errors"
	"os"
	"time"

	"convene/client"
	pb "convene/v1"
)

func main() {
	if len(os.Args) != 2 {
		client.Check(errors.New("usage: waiter GROUP"))
	}
	groups := client.Connect()
	// The request id makes a repeat resume the same wait.
	wait := &pb.WaitRequest{Name: os.Args[1], RequestId: client.RequestID()}
	client.Check(client.Retry(time.Now().Add(time.Hour), func(ctx context.Context) error {
		_, err := groups.Wait(ctx, wait)
		return err
	}))
}
