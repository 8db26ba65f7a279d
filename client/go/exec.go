package convene

// #include <convene/convene.h>
import "C"

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"convene/internal/common"
)

// A Command is a program for WaitGroup.Exec.
type Command struct {
	Args  []string // The program, which is found through $PATH, and its arguments.
	Label string   // Names the task. Empty means the program, as it was given.
	Env   []string // Each "NAME=value" is added to this process's variables, or replaces one.
	Dir   string   // The working directory. Empty means this process's.
	// With UntilReady the task succeeds when the program says that it is ready, and the program runs on. Ending
	// first, even with 0, is a failure. It says so with NotifyReady, or systemd's READY=1.
	UntilReady bool
	// Restarts is how often the program is started again after it has failed, as the same task and after a growing
	// pause. $CONVENE_ATTEMPT counts from 1.
	Restarts int
	// Then, with UntilReady, names a second group in the same directory. The program is a task of that group from the
	// moment it is ready, so its end is reported there.
	Then string
}

// Exec runs a program as a task, and returns its pid. Exit code 0 is success. A program that cannot start is an
// error, and changes nothing. The context ends only a wait for room, and does not stop the program.
//
// A thread watches and reaps each running program. If this process ends first, the task is lost and the program is
// killed, unless it was started UntilReady and without Then.
func (g *WaitGroup) Exec(ctx context.Context, command Command) (int, error) {
	if err := common.ContextError(ctx, g.name); err != nil {
		return 0, err
	}
	// The wait for room is inside C, so goroutines take turns, and hold one thread between them.
	g.makeExecTurn.Do(func() { g.execTurn = make(chan struct{}, 1) })
	select {
	case g.execTurn <- struct{}{}:
		defer func() { <-g.execTurn }()
	case <-ctx.Done():
		return 0, common.ContextError(ctx, g.name)
	}

	var memory arena
	defer memory.free()
	args := memory.strings(command.Args)
	options := C.convene_exec_options{
		size:              C.size_t(unsafe.Sizeof(C.convene_exec_options{})),
		label:             memory.string(common.Text(command.Label)),
		environment:       memory.strings(command.Env),
		working_directory: memory.string(command.Dir),
		until_ready:       C.int64_t(boolToC(command.UntilReady)),
		timeout_ns:        C.CONVENE_FOREVER,
		max_open_files:    C.uint64_t(fileLimitForPrograms()),
		restarts:          C.int64_t(command.Restarts),
		then:              memory.string(command.Then),
	}
	var forget func()
	options.cancelled, options.cancelled_argument, forget = askContext(ctx)
	defer forget()
	if memory.err != nil {
		return 0, memory.err
	}
	var pid C.pid_t
	err := withStop(ctx, func(stop *C.convene_stop) error {
		options.stop = stop
		return g.call(func() C.int { return C.convene_group_exec(g.c(), args, &options, &pid) })
	})
	if errors.Is(err, ErrCancelled) {
		err = common.ContextError(ctx, g.name)
	}
	return int(pid), err
}

// Terminate sends SIGTERM to the programs that this process has started in the group, and SIGKILL to those left after
// grace. It returns when all are gone. If ctx ends first, they are stopped all the same.
func (g *WaitGroup) Terminate(ctx context.Context, grace time.Duration) error {
	if err := common.RequireContext(ctx, g.name); err != nil {
		return err
	}
	if err := g.enter(); err != nil {
		return err
	}
	defer g.leave()
	gone, err := open[WaitGroup](groupKind, "", nil, func(_ *request, place unsafe.Pointer) C.int {
		return C.convene_group_begin_terminate(g.c(), C.int64_t(grace), (**C.convene_group)(place))
	})
	if err != nil {
		return err
	}
	defer gone.Close()
	return gone.Wait(ctx)
}

// NotifyReady tells whoever started this program with UntilReady, or systemd, that it is ready. It returns false if
// nobody listens.
func NotifyReady() (bool, error) {
	var heard C.int
	err := call(func() C.int { return C.convene_notify_ready(&heard) })
	return heard != 0, err
}
