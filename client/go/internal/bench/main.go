// Command bench_go times the package convene beside what cgo itself costs, and prints Markdown tables.
package main

// #cgo pkg-config: convene
// #include <convene/convene.h>
//
// static void nothing(void) {}
//
// static int add_and_done(int64_t times) {
//   convene_group* group;
//   int code = convene_group_create(NULL, 0, NULL, &group);
//   while (code == 0 && times-- > 0) code = convene_group_add(group, 1) | convene_group_done(group);
//   return code | convene_group_close(group);
// }
import "C"

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"sort"
	"sync"
	"time"

	"convene"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// A row repeats an operation that many times in each trial.
type row struct {
	name    string
	times   int
	run     func(times int)
	samples []float64
}

func repeated(name string, times int, call func()) *row {
	return &row{name: name, times: times, run: func(times int) {
		for i := 0; i < times; i++ {
			call()
		}
	}}
}

func (r *row) median() float64 {
	sort.Float64s(r.samples)
	return r.samples[len(r.samples)/2]
}

func timeCalls(trials int) {
	group := must(convene.CreateWaitGroup(""))
	mutex := must(convene.CreateMutex(""))
	step := must(convene.CreateBarrier("", 2))
	first, second := must(step.Join("")), must(step.Join(""))
	permits, taken := must(convene.CreateSemaphore("", 1)), must(convene.CreateSemaphore("", 1))
	defer must(taken.Acquire(ctx, "")).Release()
	turn, changed := must(convene.CreateShared("", int64(0))), must(convene.CreateCond(""))
	rows := []*row{
		{name: "Add + Done", times: 500_000, run: func(times int) {
			for i := 0; i < times; i++ {
				check(group.Add(1))
				check(group.Done())
			}
		}},
		{name: "Two empty cgo calls", times: 500_000, run: func(times int) {
			for i := 0; i < times; i++ {
				C.nothing()
				C.nothing()
			}
		}},
		{name: "add + done, in a loop inside C", times: 2_000_000, run: func(times int) {
			if C.add_and_done(C.int64_t(times)) != 0 {
				log.Panic("the loop in C failed")
			}
		}},
		{name: "Start + Done", times: 100_000, run: func(times int) {
			for i := 0; i < times; i++ {
				check(must(group.Start(ctx, "")).Done())
			}
		}},
		{name: "Lock + Unlock", times: 100_000, run: func(times int) {
			for i := 0; i < times; i++ {
				check(mutex.Lock(ctx))
				check(mutex.Unlock())
			}
		}},
		repeated("Add + Claim + Done", 20_000, func() {
			check(group.Add(1))
			check(must(group.Claim(ctx, "label")).Done())
		}),
		repeated("Wait, at zero", 5000, func() { check(group.Wait(ctx)) }),
		repeated("Go + Wait", 1000, func() {
			check(group.Go(ctx, "", func(context.Context) error { return nil }))
			check(group.Wait(ctx))
		}),
		repeated("Status", 5000, func() { must(group.Status()) }),
		repeated("Acquire + Release", 20_000, func() { check(must(permits.Acquire(ctx, "")).Release()) }),
		repeated("TryAcquire, in vain", 5000, func() {
			_, _, err := taken.TryAcquire("")
			check(err)
		}),
		repeated("Update of a Shared", 20_000, func() { check(turn.Update(ctx, func(*int64) error { return nil })) }),
		repeated("Signal, nobody waits", 20_000, func() { check(changed.Signal()) }),
		repeated("Create + Close", 200, func() { check(must(convene.CreateWaitGroup("")).Close()) }),
		{name: "Lock + Unlock, 8 goroutines", times: 8000, run: func(times int) {
			together(8, func(int) {
				for i := 0; i < times/8; i++ {
					check(mutex.Lock(ctx))
					check(mutex.Unlock())
				}
			})()
		}},
		{name: "Cond turns, 2 goroutines", times: 500, run: func(times int) {
			together(2, func(index int) {
				for i := 0; i < times; i++ {
					guard := must(turn.Lock(ctx))
					check(changed.WaitUntil(ctx, guard, func() bool { return guard.Value%2 == int64(index) }))
					guard.Value++
					check(guard.Commit())
					check(changed.Signal())
				}
			})()
		}},
		{name: "A phase of a barrier, 2 goroutines", times: 1000, run: func(times int) {
			together(2, func(index int) {
				for i := 0; i < times; i++ {
					must([]*convene.Member{first, second}[index].ArriveAndWait(ctx))
				}
			})()
		}},
	}
	for trial := 0; trial < trials; trial++ {
		for _, r := range rows {
			began := time.Now()
			r.run(r.times)
			r.samples = append(r.samples, float64(time.Since(began))/float64(r.times))
		}
	}
	fmt.Print("\n| Go | Time |\n| --- | --- |\n")
	for _, r := range rows {
		fmt.Printf("| %s | %.1f ns |\n", r.name, r.median())
	}
	ratio := rows[0].median() / (rows[1].median() + rows[2].median())
	fmt.Printf("| Add + Done, against the two cgo calls and C's own cost | %.2fx |\n", ratio)
}

// together starts that many goroutines, and returns a function that waits for them.
func together(count int, run func(index int)) (wait func()) {
	var all sync.WaitGroup
	all.Add(count)
	for i := 0; i < count; i++ {
		go func(index int) {
			defer all.Done()
			run(index)
		}(i)
	}
	return all.Wait
}

func countThreads() {
	const goroutines = 10_000
	group := must(convene.CreateWaitGroup("", convene.Count(1)))
	released := together(goroutines, func(int) { check(group.Wait(ctx)) })
	for began := time.Now(); must(group.Status()).Waiters < goroutines; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			log.Panic("the goroutines never blocked")
		}
	}
	threads := len(must(os.ReadDir("/proc/self/task")))
	began := time.Now()
	check(group.Done())
	released()
	fmt.Print("\n| Waiting goroutines | Threads | Time to release all |\n| --- | --- | --- |\n")
	fmt.Printf("| %d | %d | %v |\n", goroutines, threads, time.Since(began).Round(100*time.Microsecond))
}

func main() {
	trials := flag.Uint("trials", 9, "how often each row is timed")
	if flag.Parse(); *trials == 0 {
		log.Fatal("give at least one trial")
	}
	directory := must(os.MkdirTemp("/dev/shm", "convene-bench."))
	defer os.RemoveAll(directory)
	check(os.Setenv("CONVENE_DIR", directory))
	timeCalls(int(*trials))
	countThreads()
}
