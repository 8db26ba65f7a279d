package remote_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "convene/internal/testkit"
	"convene/remote"
)

func TestCallsWhoseAnswersAreLostTakeEffectOnce(t *testing.T) {
	ctx, direct, _ := setup(t)
	link := newLink(t)
	group := Must(newClient(t, remote.Config{Address: link.address}).CreateWaitGroup(ctx, "group"))
	count := func() int { return Must(direct.StatusOf(ctx, "group")).Count }
	var task *remote.Task
	for _, step := range []struct {
		call  func() error
		count int
	}{
		{func() error { return group.Add(ctx, 5) }, 5},
		{func() (err error) { task, err = group.Start(ctx, ""); return err }, 6},
		{func() error { return task.Done() }, 5},
	} {
		link.deaf.Store(true)
		result := Async(step.call)
		Eventually(t, func() bool { return count() == step.count })
		link.cut()
		Check(<-result)
		Equal(t, count(), step.count)
	}
}

func TestACancellationThatCrossesAGrantGivesThePermitBack(t *testing.T) {
	ctx, direct, _ := setup(t)
	link := newLink(t)
	gpus := Must(newClient(t, remote.Config{Address: link.address}).CreateSemaphore(ctx, "gpus", 1))
	short, cancel := context.WithCancel(ctx)
	link.deaf.Store(true)
	acquired := Async(func() error { return ErrorOf(gpus.Acquire(short, "")) })
	Eventually(t, func() bool { return len(Must(direct.StatusOf(ctx, "gpus")).Holders) == 1 })
	cancel()
	link.cut()
	Is(t, <-acquired, context.Canceled)
	Equal(t, Must(direct.StatusOf(ctx, "gpus")).Count, 0)
}

func TestAWaitWhoseAnswerIsLostLearnsThatItsRoundEnded(t *testing.T) {
	ctx, direct, _ := setup(t)
	link := newLink(t)
	group := Must(direct.CreateWaitGroup(ctx, "group", remote.Count(1)))
	same := Must(newClient(t, remote.Config{Address: link.address}).OpenWaitGroup(ctx, "group"))
	waited := Async(func() error { return same.Wait(ctx) })
	awaitWaiters(t, direct, "group", 1)
	link.deaf.Store(true)
	Check(group.Done(ctx))
	Check(group.Add(ctx, 1))
	link.cut()
	Check(<-waited)
}

func TestTasksAndWaitsCarryOnThroughARestart(t *testing.T) {
	ctx, _, daemon := setup(t)
	client := newClient(t, remote.Config{TTL: time.Minute})
	group := Must(client.CreateWaitGroup(ctx, "group"))
	task := Must(group.Start(ctx, ""))
	waited := Async(func() error { return group.Wait(ctx) })
	awaitWaiters(t, client, "group", 1)
	Kill(daemon.Cmd)
	finished := Async(task.Done)
	startDaemon(t)
	Check(<-finished)
	Check(<-waited)
}

func TestAFrozenDaemonHangsNeitherAHolderNorATimedWait(t *testing.T) {
	ctx, _, daemon := setup(t)
	group := Must(newClient(t, remote.Config{TTL: shortTTL}).CreateWaitGroup(ctx, "group"))
	task := Must(group.Start(ctx, "cut off"))
	Check(daemon.Process.Signal(syscall.SIGSTOP))
	Is(t, group.Wait(Within(t, time.Millisecond)), context.DeadlineExceeded)
	Await(t, task.Lost())
	Check(daemon.Process.Signal(syscall.SIGCONT))
	Is(t, task.Done(), remote.ErrLeaseExpired)
	Equal(t, Report(t, group.Wait(ctx)).Failures[0].Lost, true)
}

func TestAListOfDaemonsSkipsTheAbsentAndTheSilent(t *testing.T) {
	ctx, _, _ := setup(t)
	directory := os.Getenv("CONVENE_DIR")
	silent := Must(net.Listen("unix", filepath.Join(directory, ".silent.sock")))
	defer silent.Close()
	list := directory + "/absent.sock, unix:" + silent.Addr().String() + "," + directory
	Must(newClient(t, remote.Config{Address: list, RetryFor: remote.NoRetry}).CreateWaitGroup(ctx, "group"))
}

func TestOpenWaitsForTheDaemonAndTheName(t *testing.T) {
	ctx := Setup(t)
	client := newClient(t, remote.Config{RetryFor: 10 * time.Millisecond})
	opened := Async(func() error { return ErrorOf(client.OpenSemaphore(ctx, "late", remote.AppearTimeout(Patience))) })
	Is(t, ErrorOf(client.OpenSemaphore(ctx, "late")), remote.ErrUnavailable, ".convened.sock", "start convened")
	daemon := startDaemon(t)
	late := Must(newClient(t, remote.Config{RetryFor: time.Second}).CreateSemaphore(ctx, "late", 1))
	Check(<-opened)

	Kill(daemon.Cmd)
	_, _, err := late.TryAcquire(ctx, "")
	Is(t, err, remote.ErrUnavailable) // A missing daemon is not a lack of room.
}

func TestClosingAClientEndsItsCallsAndLeases(t *testing.T) {
	ctx, client, _ := setup(t)
	group := Must(client.CreateWaitGroup(ctx, "group"))
	task := Must(group.Start(ctx, ""))
	waited := Async(func() error { return group.Wait(ctx) })
	awaitWaiters(t, client, "group", 1)
	Check(client.Close())
	Is(t, task.Check(), remote.ErrLeaseExpired)
	Is(t, <-waited, remote.ErrUnavailable, "closed")
	Is(t, group.Add(ctx, 1), remote.ErrUnavailable, "closed")
}

func TestTLSChecksBothSides(t *testing.T) {
	ctx := Setup(t)
	certificate, key, authority := makeCertificates(t)
	otherCertificate, otherKey, otherAuthority := makeCertificates(t)
	address := startDaemon(t, "--listen", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key, "--tls-ca", authority).tcpAddress

	client := newClient(t, remote.Config{Address: address, TLS: Must(remote.LoadTLS(certificate, key, authority))})
	group := Must(client.CreateWaitGroup(ctx, "group"))
	Check(Must(group.Start(ctx, "worker")).Fail("why"))
	Is(t, group.Wait(ctx), remote.ErrTaskFailed, `"worker" (127.0.0.1`)

	for cure, config := range map[string]remote.Config{
		"the daemon's certificate was refused": {TLS: Must(remote.LoadTLS(certificate, key, otherAuthority))},
		"refuses this client's certificate":    {TLS: Must(remote.LoadTLS(otherCertificate, otherKey, authority))},
		"wants TLS":                            {Insecure: true},
	} {
		config.Address, config.RetryFor = address, 10*time.Millisecond
		Is(t, ErrorOf(newClient(t, config).StatusOf(ctx, "group")), remote.ErrUnavailable, cure)
	}
	Is(t, ErrorOf(remote.LoadTLS(certificate, key, key)), remote.ErrInvalidArgument, "no certificate")
}

func TestAHolderWhoseHostWasSuspendedKnowsThatItsLeaseIsLost(t *testing.T) {
	ctx, _, daemon := setup(t)
	gpus := Must(newClient(t, remote.Config{TTL: time.Hour}).CreateSemaphore(ctx, "gpus", 2))
	checked, watched := Must(gpus.Acquire(ctx, "")), Must(gpus.Acquire(ctx, ""))
	Kill(daemon.Cmd)
	remote.Suspend(2 * time.Hour)
	defer remote.Suspend(-2 * time.Hour)
	Is(t, checked.Check(), remote.ErrLeaseExpired)
	Await(t, watched.Lost())
}

func TestATimedWaitKeepsTheValuesOfItsContext(t *testing.T) {
	type key struct{}
	later, cancel := remote.WithGrace(context.WithValue(Within(t, time.Hour), key{}, "trace"))
	defer cancel()
	Equal(t, later.Value(key{}), any("trace"))
}

var started = time.Now()

func TestTheProcessIsALittleOlderThanItsVariables(t *testing.T) {
	since := time.Since(started)
	age := Must(remote.AgeFor("never joined"))
	Equal(t, age >= since && age < since+Patience, true)
}
