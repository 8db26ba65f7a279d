// Package testkit holds what the tests of both packages need: checks, and worker processes to kill.
package testkit

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"convene/report"
)

// Patience bounds every wait that is expected to end. It is long, because the machine may be badly overloaded.
const Patience = 40 * time.Second

// Main runs the tests, or the role of a process that StartWorker started. That process says "ready" when its role
// returns, and stays until it is killed.
func Main(m *testing.M, roles map[string]func()) {
	if role := os.Getenv("CONVENE_TEST_ROLE"); role != "" {
		roles[role]()
		fmt.Println("ready")
		time.Sleep(10 * Patience)
		os.Exit(1)
	}
	// Examples have no directory of their own.
	directory := Must(os.MkdirTemp("/dev/shm", "convene-test."))
	Check(os.Setenv("CONVENE_DIR", directory))
	Check(os.Unsetenv("CONVENE_SERVER"))
	code := m.Run()
	Check(os.RemoveAll(directory))
	os.Exit(code)
}

// Setup gives the test its own $CONVENE_DIR, and returns a context that bounds it.
func Setup(t *testing.T) context.Context {
	t.Setenv("CONVENE_DIR", Must(os.MkdirTemp(os.Getenv("CONVENE_DIR"), "")))
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(2*Patience, cancel)
	t.Cleanup(func() { timer.Stop(); cancel() })
	return ctx
}

// Within returns a context with that timeout.
func Within(t *testing.T, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	t.Cleanup(cancel)
	return ctx
}

// Start starts a program, which is killed when the test or its process ends.
func Start(t *testing.T, program *exec.Cmd) {
	program.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Check(program.Start())
	t.Cleanup(func() { Kill(program) })
}

// Kill sends SIGKILL, and reaps the program.
func Kill(program *exec.Cmd) {
	_ = program.Process.Kill()
	_ = program.Wait()
}

// StartWorker returns once another process has played the role.
func StartWorker(t *testing.T, role string) *exec.Cmd {
	t.Helper()
	worker := exec.Command(os.Args[0])
	worker.Env, worker.Stderr = append(os.Environ(), "CONVENE_TEST_ROLE="+role), os.Stderr
	output := Must(worker.StdoutPipe())
	Start(t, worker)
	line, _ := bufio.NewReader(output).ReadString('\n')
	Equal(t, line, "ready\n")
	return worker
}

// Check panics at an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns the value, or panics at an error.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// ErrorOf drops the value.
func ErrorOf[T any](_ T, err error) error { return err }

// Took returns what a Try method says, or panics at an error.
func Took[T any](_ T, ok bool, err error) bool { return Must(ok, err) }

// Equal fails the test unless the values are deeply equal.
func Equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// Is fails the test unless err matches want, is a *report.Error, and mentions all the words.
func Is(t *testing.T, err, want error, words ...string) {
	t.Helper()
	var ours *report.Error
	if !errors.Is(err, want) || !errors.As(err, &ours) {
		t.Fatalf("got %v, want %v", err, want)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("no mention of %q in: %v", word, err)
		}
	}
}

// Report returns the *report.TaskFailedError in err.
func Report(t *testing.T, err error) *report.TaskFailedError {
	t.Helper()
	Is(t, err, report.ErrTaskFailed)
	var failed *report.TaskFailedError
	if !errors.As(err, &failed) {
		t.Fatalf("%v has no report", err)
	}
	return failed
}

// Eventually polls until holds is true.
func Eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > Patience {
			t.Fatal("it never happened")
		}
	}
}

// Async runs the function in a goroutine.
func Async(function func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- function() }()
	return result
}

// Await returns when the channel is closed.
func Await(t *testing.T, channel <-chan struct{}) {
	t.Helper()
	select {
	case <-channel:
	case <-time.After(Patience):
		t.Fatal("the channel was never closed")
	}
}
