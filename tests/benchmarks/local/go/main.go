// Command go-peer times Go's sync package inside one process, and prints the nanoseconds for one operation.
//
// Usage: go-peer add|round|lock|turns SIZE
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// repeat runs the operation on that many goroutines for the length of a trial.
func repeat(goroutines int, operation func()) float64 {
	var all sync.WaitGroup
	var operations atomic.Int64
	began := time.Now()
	for i := 0; i < goroutines; i++ {
		all.Add(1)
		go func() {
			defer all.Done()
			for batch := 1; time.Since(began) < 100*time.Millisecond; batch += batch/4 + 1 {
				for done := 0; done < batch; done++ {
					operation()
				}
				operations.Add(int64(batch))
			}
		}()
	}
	all.Wait()
	return float64(time.Since(began)) / float64(operations.Load())
}

func rounds(workers int) float64 {
	var gates [2]sync.WaitGroup
	var finished sync.WaitGroup
	gates[0].Add(1)
	for i := 0; i < workers; i++ {
		go func() {
			for gate := 0; ; gate = 1 - gate {
				gates[gate].Wait()
				finished.Done()
			}
		}()
	}
	gate := 0
	return repeat(1, func() {
		finished.Add(workers)
		gates[1-gate].Add(1)
		gates[gate].Done()
		finished.Wait()
		gate = 1 - gate
	})
}

func turns() float64 {
	var mutex sync.Mutex
	conditions := [2]*sync.Cond{sync.NewCond(&mutex), sync.NewCond(&mutex)}
	whose := 0
	play := func(me int) {
		mutex.Lock()
		for whose != me {
			conditions[me].Wait()
		}
		whose = 1 - me
		mutex.Unlock()
		conditions[1-me].Signal()
	}
	go func() {
		for {
			play(1)
		}
	}()
	return repeat(1, func() { play(0) })
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: go-peer add|round|lock|turns SIZE")
	}
	size, err := strconv.Atoi(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	var group sync.WaitGroup
	var mutex sync.Mutex
	counter := 0
	switch os.Args[1] {
	case "add":
		fmt.Println(repeat(size, func() { group.Add(1); group.Done() }))
	case "lock":
		fmt.Println(repeat(size, func() { mutex.Lock(); counter++; mutex.Unlock() }))
	case "round":
		fmt.Println(rounds(size))
	case "turns":
		fmt.Println(turns())
	default:
		log.Fatalf("unknown work %q", os.Args[1])
	}
}
