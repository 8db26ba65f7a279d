package convene_test

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"convene"
	. "convene/internal/testkit"
)

type totals struct{ Files, Bytes int64 }

func TestMain(m *testing.M) {
	ctx := context.Background()
	Main(m, map[string]func(){
		"claim":   func() { Must(Must(convene.OpenWaitGroup(ctx, "group")).Claim(ctx, "db")) },
		"join":    func() { Must(Must(convene.OpenBarrier(ctx, "step")).Join("victim")) },
		"acquire": func() { Must(Must(convene.OpenSemaphore(ctx, "gpus")).Acquire(ctx, "victim")) },
		"take":    func() { Must(Must(convene.OpenQueue(ctx, "jobs")).Take(ctx, "victim")) },
		"lock":    func() { Check(Must(convene.OpenMutex(ctx, "mutex")).Lock(ctx)) },
		"update": func() {
			shared := Must(convene.OpenShared[totals](ctx, "totals"))
			Check(shared.Update(ctx, func(value *totals) error { value.Files = 1; return nil }))
			Must(shared.Lock(ctx)).Value.Files = 2
		},
		"limits": func() {
			group := Must(convene.CreateWaitGroup(""))
			for _, limit := range []string{"first", "own"} {
				Must(group.Exec(ctx, convene.Command{Args: []string{"sh", "-c", "ulimit -Sn >convene-" + limit}}))
				Check(group.Wait(ctx))
				Check(exec.Command("sh", "-c", "ulimit -Sn >exec-"+limit).Run())
				Check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 400, Max: 500}))
			}
			os.Exit(0)
		},
		"once": func() {
			running := make(chan error)
			go convene.Once(ctx, "migrate", func(context.Context) error { running <- nil; return <-make(chan error) })
			<-running
		},
		"notify": func() { Must(convene.NotifyReady()) },
		"panic": func() {
			Check(Must(convene.OpenWaitGroup(ctx, "group")).Go(ctx, "bug", func(context.Context) error { panic("oops") }))
		},
	})
}

func awaitWaiters(t *testing.T, name string, count int) {
	t.Helper()
	Eventually(t, func() bool { return Must(convene.StatusOf(name)).Waiters == count })
}
