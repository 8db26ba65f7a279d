package remote_test

import (
	"context"
	"log"
	"time"

	"convene/remote"
)

// Each node prepares itself, and goes on when all are ready. If one dies meanwhile, the others hear which.
func Example() {
	ctx := context.Background()
	security, err := remote.LoadTLS("node.pem", "node.key", "ca.pem")
	if err != nil {
		log.Fatal(err)
	}
	client, err := remote.NewClient(remote.Config{Address: "head.example:7070", TLS: security})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	start, err := client.OpenWaitGroup(ctx, "start", remote.AppearTimeout(5*time.Minute))
	if err != nil {
		log.Fatal(err)
	}
	task, err := start.Claim(ctx, "node 3")
	if err != nil {
		log.Fatal(err)
	}
	// Prepare, and stop if task.Lost() is closed.
	if err := task.Done(); err != nil {
		log.Fatal(err)
	}
	if err := start.Wait(ctx, remote.FailFast()); err != nil {
		log.Fatal(err)
	}
}
