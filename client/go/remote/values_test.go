package remote_test

import (
	"errors"
	"testing"
	"time"

	. "convene/internal/testkit"
	"convene/remote"
)

type config struct {
	Epoch int32
	Rate  float64
}

func TestUpdatersLoseNothingAndAWaiterSeesTheLastValue(t *testing.T) {
	ctx, client, _ := setup(t)
	shared := Must(remote.OpenOrCreateShared(ctx, client, "config", config{Rate: 0.5}))
	updated := make(chan error)
	for i := 0; i < 20; i++ {
		go func() {
			_, err := shared.Update(ctx, func(value *config) error { value.Epoch++; return nil })
			updated <- err
		}()
	}
	opened := Must(remote.OpenShared[config](ctx, client, "config"))
	Equal(t, Must(opened.Wait(ctx, func(value config) bool { return value.Epoch >= 20 })), config{20, 0.5})
	for i := 0; i < 20; i++ {
		Check(<-updated)
	}
	_, err := opened.Wait(Within(t, 20*time.Millisecond), func(value config) bool { return value.Epoch != 20 })
	Is(t, err, remote.ErrTimedOut)
}

func TestARefusedUpdateOrLayoutChangesNothing(t *testing.T) {
	ctx, client, _ := setup(t)
	shared := Must(remote.CreateShared(ctx, client, "total", int64(5)))
	mine := errors.New("mine")
	_, err := shared.Update(ctx, func(value *int64) error { *value = 0; return mine })
	Equal(t, errors.Is(err, mine), true)
	_, err = remote.OpenShared[[8]byte](ctx, client, "total")
	Is(t, err, remote.ErrWrongKind)
	_, err = remote.CreateShared(ctx, client, "text", "a pointer")
	Is(t, err, remote.ErrInvalidArgument)
	Equal(t, Must(shared.Load(ctx)), int64(5))
}

func TestAnUpdateThatNoDaemonAnswersIsUnavailable(t *testing.T) {
	ctx, client, daemon := setup(t)
	shared := Must(remote.CreateShared(ctx, client, "total", int64(5)))
	_, err := shared.Update(Within(t, 0), func(*int64) error { return daemon.Process.Kill() })
	Is(t, err, remote.ErrUnavailable)
}

func TestASignalWakesOneWaiterAndABroadcastAll(t *testing.T) {
	ctx, client, _ := setup(t)
	cond := Must(client.OpenOrCreateCond(ctx, "changed"))
	Is(t, cond.Wait(Within(t, 0)), remote.ErrTimedOut)
	woken := make(chan error)
	for i := 0; i < 3; i++ {
		go func() { woken <- cond.Wait(ctx) }()
	}
	awaitWaiters(t, client, "changed", 3)
	Check(Must(client.OpenCond(ctx, "changed")).Signal(ctx))
	Check(<-woken)
	awaitWaiters(t, client, "changed", 2)
	Check(cond.Broadcast(ctx))
	Check(<-woken)
	Check(<-woken)
}
